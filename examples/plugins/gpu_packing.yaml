# bayplan compare -f examples/plugins/cluster.yaml --plugin examples/plugins/gpu_packing.py \
#   default examples/plugins/gpu_packing.yaml
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        enabled:
          - {name: GpuPacking, weight: 10}
