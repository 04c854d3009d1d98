"""Coscheduling: a PodGroup's `minMember` pods are placed together or not at all.

It uses nothing but `bayplan.framework`, so whatever it does a user's plugin can do.
"""

from bayplan.plugins.coscheduling.plugin import Coscheduling
from bayplan.plugins.coscheduling.pod_group import GROUP_LABEL, PodGroup

__all__ = ["GROUP_LABEL", "Coscheduling", "PodGroup"]
