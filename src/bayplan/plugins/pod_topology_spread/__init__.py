"""PodTopologySpread: keep the numbers of matching pods level across the domains of a label."""

from bayplan.plugins.pod_topology_spread.plugin import PodTopologySpread

__all__ = ["PodTopologySpread"]
