"""Fill GPU nodes that are already in use before starting on another, so that whole nodes stay free for large jobs."""

import numpy as np

from bayplan.framework import Args, Depends, Plugin


class GpuPackingArgs(Args):
    resource: str = "nvidia.com/gpu"


class GpuPacking(Plugin):
    name = "GpuPacking"
    args: GpuPackingArgs
    depends_on = Depends.NODE_RESOURCES

    def cache_key(self, shape):
        return shape.requests.get(self.args.resource, 0)

    def score(self, pod, nodes, state):
        gpu = self.args.resource
        # A pod that wants no GPU breaks a whole node too, by taking its cpu and memory.
        breaks_a_whole_node = (nodes.requested(gpu) == 0) & (nodes.allocatable(gpu) > pod.requests.get(gpu, 0))
        return np.where(breaks_a_whole_node, 0, 100)
