"""The built-in plugins. The configuration decides which of them run, and in what order."""

from __future__ import annotations

from bayplan.framework import Plugin
from bayplan.plugins.balanced_allocation import NodeResourcesBalancedAllocation
from bayplan.plugins.coscheduling import Coscheduling
from bayplan.plugins.default_binder import DefaultBinder
from bayplan.plugins.default_preemption import DefaultPreemption
from bayplan.plugins.dynamic_resources import DynamicResources
from bayplan.plugins.image_locality import ImageLocality
from bayplan.plugins.inter_pod_affinity import InterPodAffinity
from bayplan.plugins.node_affinity import NodeAffinity
from bayplan.plugins.node_name import NodeName
from bayplan.plugins.node_ports import NodePorts
from bayplan.plugins.node_resources_fit import NodeResourcesFit
from bayplan.plugins.node_unschedulable import NodeUnschedulable
from bayplan.plugins.pod_topology_spread import PodTopologySpread
from bayplan.plugins.priority_sort import PrioritySort
from bayplan.plugins.scheduling_gates import SchedulingGates
from bayplan.plugins.taint_toleration import TaintToleration
from bayplan.plugins.volumes import NodeVolumeLimits, VolumeBinding, VolumeRestrictions, VolumeZone

BUILT_IN: tuple[type[Plugin], ...] = (
    SchedulingGates,
    PrioritySort,
    NodeUnschedulable,
    NodeName,
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    DynamicResources,
    DefaultPreemption,
    NodeResourcesBalancedAllocation,
    ImageLocality,
    DefaultBinder,
    Coscheduling,
)
