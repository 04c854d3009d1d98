# bayplan simulate -f examples/plugins/cluster.yaml --plugin examples/plugins/load_aware.py \
#   --config examples/plugins/load_aware.yaml
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        enabled:
          - {name: LoadAware, weight: 10}
    pluginConfig:
      - name: LoadAware
        args: {source: examples/plugins/node-metrics.json}
