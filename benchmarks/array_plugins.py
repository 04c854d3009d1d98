"""One score in array form, with and without the declarations that let its answers be kept."""

from bayplan.framework import Depends, Plugin


class Undeclared(Plugin):
    name = "Undeclared"

    def score(self, pod, nodes, state):
        return nodes.free("memory") * 100 // nodes.allocatable("memory")


class Declared(Undeclared):
    name = "Declared"
    depends_on = Depends.NODE_RESOURCES

    def cache_key(self, shape):
        return None
