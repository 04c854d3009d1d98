apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  resourceNamespace: bayplan
  resourceName: bayplan
profiles:
  - schedulerName: bayplan
