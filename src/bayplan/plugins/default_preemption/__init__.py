"""DefaultPreemption: make room for a pod by evicting pods of lower priority from one node."""

from bayplan.plugins.default_preemption.plugin import DefaultPreemption, Preemption

__all__ = ["DefaultPreemption", "Preemption"]
