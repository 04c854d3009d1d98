# With TaintToleration off, only PodTopologySpread's own hint can wake the pod.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        disabled: [{name: TaintToleration}]
