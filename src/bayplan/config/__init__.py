"""KubeSchedulerConfiguration and feature gates."""
