"""The extension points."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from msgspec.structs import replace

from bayplan.api.devices import Allocation, DeviceClass, ResourceClaim, ResourceSlice, claim_name
from bayplan.api.node import Node
from bayplan.api.pod import Pod, PodResourceClaim
from bayplan.api.selectors import NodeSelector
from bayplan.config.plugin_args import DynamicResourcesArgs
from bayplan.framework import (
    SKIP,
    Change,
    Event,
    Failure,
    Handle,
    Hint,
    Ints,
    Nodes,
    OwnPod,
    Plugin,
    PluginError,
    PodInfo,
    Rejection,
    Remedy,
    Requests,
    Skip,
    Unschedulable,
)
from bayplan.plugins.dynamic_resources import reasons, writes
from bayplan.plugins.dynamic_resources.allocation import allocation_of
from bayplan.plugins.dynamic_resources.allocator import Allocator, Allocators, Verdict
from bayplan.plugins.dynamic_resources.budget import STEPS_PER_ATTEMPT, Budget, OutOfStepsError, steps_per_node
from bayplan.plugins.dynamic_resources.claims import Assumption, Claims, held_devices
from bayplan.plugins.dynamic_resources.demand import unsupported
from bayplan.plugins.dynamic_resources.search import SearchError

_NO_DEVICES = "cannot allocate all claims"
_TIMED_OUT = "timed out trying to allocate devices"
_ELSEWHERE = "resourceclaim not available on the node"


@dataclass(slots=True)
class _Attempt:
    claims: list[ResourceClaim]
    unallocated: list[ResourceClaim]
    classes: dict[str, DeviceClass]
    budget: Budget
    # By key: allocated claims that kept the pod off a node which it otherwise fitted; and what `reserve` assumed.
    in_the_way: set[str] = field(default_factory=set)
    assumed: dict[str, Assumption] = field(default_factory=dict)


class DynamicResources(Plugin):
    name = "DynamicResources"
    reads_other_pods = False
    kinds = (DeviceClass, ResourceSlice, ResourceClaim)

    def __init__(self, args: DynamicResourcesArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._claims = self.cluster.index(Claims)
        self._allocators = Allocators(self._claims.pools, steps_per_node(args.filter_timeout))

    def hints(self) -> Sequence[Hint]:
        return (
            Hint(Node, Change.ADD | Change.LABELS),
            Hint(DeviceClass, Change.ADD | Change.UPDATE),
            # Losing a slice helps a request for all devices, and uncovers an older generation.
            Hint(ResourceSlice, Change.ANY),
            Hint(ResourceClaim, Change.ANY, _claim_helps),
            Hint(OwnPod, Change.CLAIMS),
        )

    def pre_enqueue(self, pod: PodInfo) -> str | None:
        if not pod.spec.resource_claims:
            return None
        claims = self._claims_of(pod.object)
        return claims if isinstance(claims, str) else None

    def pre_filter(self, pod: PodInfo) -> _Attempt | Skip | Unschedulable:
        if not pod.spec.resource_claims or not (claims := self._claims_of(pod.object)):
            return SKIP
        if isinstance(claims, str):
            return Unschedulable(claims)
        unallocated, classes = [claim for claim in claims if claim.status.allocation is None], {}
        for claim in unallocated:
            if claim.key in self._claims.assumed:
                return Unschedulable(f"resource claim {claim.key} is in the process of being allocated")
            for request, class_name in _class_names(claim):
                if (device_class := self.cluster.get(DeviceClass, class_name)) is None:
                    return Unschedulable(f"request {request}: device class {class_name} does not exist")
                classes[class_name] = device_class
        return _Attempt(claims, unallocated, classes, Budget(STEPS_PER_ATTEMPT))

    def filter(self, pod: PodInfo, nodes: Nodes, state: _Attempt) -> Sequence[Rejection]:
        rejections = self._lacking_devices(nodes, state) if state.unallocated and len(nodes) else []
        lacking = [rejection.nodes for rejection in rejections]
        for claim in state.claims:
            if (allocation := claim.status.allocation) and allocation.node_selector:
                rejection = _out_of_reach(claim, allocation.node_selector, nodes)
                if reduce(lambda left, lacks: left & ~lacks, lacking, rejection.nodes).any():
                    state.in_the_way.add(claim.key)
                rejections.append(rejection)
        return rejections

    def post_filter(self, pod: PodInfo, failure: Failure) -> Remedy:
        state = failure.state(self.name)
        if not isinstance(state, _Attempt):
            return Remedy()
        for claim in state.claims:
            consumers = {each.uid for each in claim.status.reserved_for}
            if claim.key in state.in_the_way and consumers <= {pod.object.metadata.uid}:
                return Remedy("deallocation of ResourceClaim completed", writes=(writes.deallocate_claim(claim),))
        return Remedy()

    def reserve(self, pod: PodInfo, node: str, state: Any) -> _Attempt | Skip | Unschedulable:
        if not isinstance(state, _Attempt):
            return SKIP
        # An extender may have kept the attempt waiting while the cluster changed.
        attempt, info = self.pre_filter(pod), self.cluster.node(node)
        if not isinstance(attempt, _Attempt):
            return attempt
        if info is None or not all(_is_available(claim, info.object) for claim in attempt.claims):
            return Unschedulable(_ELSEWHERE)
        allocations = self._allocate(info.row, attempt) if attempt.unallocated else []
        if allocations is None:
            return Unschedulable(_NO_DEVICES)
        for claim, allocation in zip(attempt.unallocated, allocations, strict=True):
            assumption = attempt.assumed[claim.key] = Assumption(claim, allocation, self._announce_release)
            self._claims.assume(assumption)
        return attempt

    def unreserve(self, pod: PodInfo, node: str, state: Any) -> None:
        if not isinstance(state, _Attempt):
            return
        for claim in state.claims:
            if assumption := state.assumed.get(claim.key):
                self._claims.let_go(assumption)
            self.handle.start(writes.unreserve_claim(self._claims, claim.key, pod.object, assumption))

    def pre_bind(self, pod: PodInfo, node: str, state: Any) -> Requests | None:
        return self._reserve_claims(pod.object, state) if isinstance(state, _Attempt) else None

    def _reserve_claims(self, pod: Pod, attempt: _Attempt) -> Requests:
        for claim in attempt.claims:
            yield from writes.reserve_claim(self._claims, claim, pod, attempt.assumed.get(claim.key))

    def _claims_of(self, pod: Pod) -> list[ResourceClaim] | str:
        """The pod's claims, or why one of them cannot be used yet."""
        claims = {}
        for entry in pod.spec.resource_claims:
            name = claim_name(pod, entry)
            if name is None:
                return f'pod "{pod.key}": ResourceClaim not created yet'
            if not name:
                continue
            key = f"{pod.metadata.namespace}/{name}"
            claim = self.cluster.get(ResourceClaim, key)
            if claim is None:
                return f'could not find ResourceClaim "{key}"'
            if fault := _unusable(claim, entry, pod):
                return fault
            claims[key] = claim
        return list(claims.values())

    def _allocator(self, attempt: _Attempt) -> Allocator:
        gates = self.handle.gates
        for claim in attempt.unallocated:
            if fault := unsupported(claim.spec.devices, gates):
                raise PluginError(f"claim {claim.key}, {fault}")
        return self._allocators.get([claim.spec.devices for claim in attempt.unallocated], attempt.classes)

    def _lacking_devices(self, nodes: Nodes, attempt: _Attempt) -> list[Rejection]:
        allocator = self._allocator(attempt)
        verdicts = allocator.verdicts(nodes, attempt.budget)
        worst = int(verdicts.argmax())
        if verdicts[worst] == Verdict.ERROR:
            self._allocate(nodes[worst].row, attempt)  # raises it, in words

        def shortage(position: int) -> str:
            offer = allocator.supply(nodes[position].row, Budget.unlimited()).offer
            return reasons.shortage(allocator.demand, offer, attempt.unallocated)

        def summary(positions: Ints) -> str:
            best = int(positions[allocator.best_stocked(nodes.at(positions))])
            return f"{'at best, ' * (len(positions) > 1)}on {nodes[best].name}: {shortage(best)}"

        lacking = verdicts == Verdict.NO_DEVICES
        undecided = ~lacking & (verdicts != Verdict.FITS)
        return [
            Rejection(lacking, _NO_DEVICES, True, shortage, summary),
            Rejection(undecided, _TIMED_OUT, True, lambda _: "the search gave up; simplify the claim's requests"),
        ]

    def _allocate(self, row: int, attempt: _Attempt) -> list[Allocation] | None:
        allocator, claims = self._allocator(attempt), attempt.unallocated
        try:
            supply = allocator.supply(row, attempt.budget)
            picks = allocator.solve(supply.offer)
        except SearchError as error:
            raise PluginError(reasons.error_text(error, allocator.demand, supply, claims)) from None
        except OutOfStepsError:
            return None
        if picks is None:
            return None
        return [
            allocation_of(claim.spec.devices, [pick for pick in picks if pick[0].claim == i], supply, attempt.classes)
            for i, claim in enumerate(claims)
        ]

    def _announce_release(self, assumption: Assumption) -> None:
        claim = assumption.claim
        allocated = replace(claim, status=replace(claim.status, allocation=assumption.allocation))
        self.handle.announce(Event(ResourceClaim, Change.UPDATE, allocated, claim))


def _claim_helps(pod: PodInfo, event: Event[ResourceClaim]) -> bool:
    """One of the pod's own claims changed, or any claim gave a device back."""
    claim = event.subject
    names = (claim_name(pod.object, entry) for entry in pod.spec.resource_claims)
    if claim.metadata.namespace == pod.namespace and claim.metadata.name in names:
        return True
    before, after = (held_devices(side.status.allocation) if side else [] for side in (event.old, event.new))
    return not set(before) <= set(after)


def _unusable(claim: ResourceClaim, entry: PodResourceClaim, pod: Pod) -> str | None:
    if claim.metadata.deletion_timestamp:
        return f'resourceclaim "{claim.metadata.name}" is being deleted'
    if not entry.resource_claim_name and not claim.is_controlled_by(pod):
        return f"ResourceClaim {claim.key} was not created for Pod {pod.key} (Pod is not owner)"
    return None


def _class_names(claim: ResourceClaim) -> Iterator[tuple[str, str]]:
    for request in claim.spec.devices.requests:
        for name, alternative in request.alternatives.items():
            yield name, alternative.device_class_name


def _out_of_reach(claim: ResourceClaim, selector: NodeSelector, nodes: Nodes) -> Rejection:
    def detail(_: int) -> str:
        return f"claim {claim.metadata.name} is already allocated, on nodes with {selector}"

    return Rejection(~nodes.matching_any(selector), _ELSEWHERE, True, detail)


def _is_available(claim: ResourceClaim, node: Node) -> bool:
    selector = claim.status.allocation and claim.status.allocation.node_selector
    return not selector or selector.matches(node.metadata.name, node.metadata.labels)
