"""`Nodes` hands out the cluster's own columns, uncopied. A user's `used += request` must fail, not corrupt them."""

from __future__ import annotations

from bayplan.cluster.arrays import ArrayT
from bayplan.framework import Ints, Mask, Nodes


def read_only(array: ArrayT) -> ArrayT:
    view = array.view()
    view.setflags(write=False)
    return view


class ReadOnlyNodes(Nodes):
    __slots__ = ()

    @property
    def rows(self) -> Ints:
        return read_only(super().rows)

    @property
    def unschedulable(self) -> Mask:
        return read_only(super().unschedulable)

    def allocatable(self, resource: str) -> Ints:
        return read_only(super().allocatable(resource))

    def requested(self, resource: str) -> Ints:
        return read_only(super().requested(resource))

    def free(self, resource: str) -> Ints:
        return read_only(super().free(resource))

    def requested_for_scoring(self, resource: str) -> Ints:
        return read_only(super().requested_for_scoring(resource))

    def domains(self, key: str) -> Ints:
        return read_only(super().domains(key))
