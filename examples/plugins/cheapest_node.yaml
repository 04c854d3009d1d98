# bayplan simulate -f examples/plugins/cluster.yaml --plugin examples/plugins/cheapest_node.py \
#   --config examples/plugins/cheapest_node.yaml
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        enabled:
          - {name: CheapestNode, weight: 10}
