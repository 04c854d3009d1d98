"""InterPodAffinity: draw a pod towards other pods, or keep it from them, by its terms and by theirs."""

from bayplan.plugins.inter_pod_affinity.plugin import InterPodAffinity

__all__ = ["InterPodAffinity"]
