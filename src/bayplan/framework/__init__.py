"""What a plugin implements and may use. The built-in plugins get nothing that a user's cannot have."""

from bayplan.cluster.arrays import Floats, Ints, Mask
from bayplan.cluster.cache import Depends
from bayplan.cluster.counts import NodeCounts, PodQuery
from bayplan.cluster.node_table import NodeInfo
from bayplan.cluster.nodes import Nodes
from bayplan.cluster.selector_index import SelectorIndex
from bayplan.cluster.shapes import PodInfo, Shape
from bayplan.cluster.state import Cluster, Index
from bayplan.framework.events import Change, Event, Hint, OwnPod
from bayplan.framework.handle import Failure, Handle, unavailable_message
from bayplan.framework.plugin import Plugin
from bayplan.framework.requests import Bind, Patch, Requests, WaitUntil, WriteError
from bayplan.framework.results import (
    MAX_SCORE,
    SKIP,
    OnlyNodes,
    PluginError,
    Rejection,
    Remedy,
    Skip,
    Unschedulable,
    Wait,
)

__all__ = [
    "MAX_SCORE",
    "SKIP",
    "Bind",
    "Change",
    "Cluster",
    "Depends",
    "Event",
    "Failure",
    "Floats",
    "Handle",
    "Hint",
    "Index",
    "Ints",
    "Mask",
    "NodeCounts",
    "NodeInfo",
    "Nodes",
    "OnlyNodes",
    "OwnPod",
    "Patch",
    "Plugin",
    "PluginError",
    "PodInfo",
    "PodQuery",
    "Rejection",
    "Remedy",
    "Requests",
    "SelectorIndex",
    "Shape",
    "Skip",
    "Unschedulable",
    "Wait",
    "WaitUntil",
    "WriteError",
    "unavailable_message",
]
