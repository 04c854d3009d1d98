"""Fill GPU nodes that are already in use before starting on another, so that whole nodes stay free for large jobs."""

from bayplan.framework import Args, Depends, Plugin


class GpuPackingArgs(Args):
    resource: str = "nvidia.com/gpu"


class GpuPacking(Plugin):
    name = "GpuPacking"
    args: GpuPackingArgs
    depends_on = Depends.NODE_AND_ITS_PODS

    def cache_key(self, shape):
        return shape.requests.get(self.args.resource, 0)

    def score(self, pod, nodes, state):
        gpu = self.args.resource
        left_over = (nodes.free(gpu) - pod.requests.get(gpu, 0)).clip(0)
        breaks_a_whole_node = (nodes.requested(gpu) == 0) & (left_over > 0)
        # A pod that wants no GPU is steered the same way: to where it strands none.
        return 50 * ~breaks_a_whole_node + 50 // (1 + left_over)
