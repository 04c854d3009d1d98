"""The plugin: when the rules apply, the score, and the hints."""

from __future__ import annotations

from functools import lru_cache, partial

import numpy as np

from bayplan.api.node import Node
from bayplan.api.pod import Pod
from bayplan.api.policy import Namespace
from bayplan.api.selectors import Selector
from bayplan.cluster.classes import ClassFilter, ClassScore, NoClassesError, Traits
from bayplan.config.plugin_args import InterPodAffinityArgs
from bayplan.framework import (
    MAX_SCORE,
    SKIP,
    Change,
    Event,
    Handle,
    Hint,
    Ints,
    NodeCounts,
    Nodes,
    OwnPod,
    PodInfo,
    PodQuery,
    Rejection,
    Shape,
    Skip,
)
from bayplan.framework.runs import RunPlugin
from bayplan.plugins.inter_pod_affinity.by_class import Neighbours, avoiding, pull_score
from bayplan.plugins.inter_pod_affinity.required import Queries, RequiredRules
from bayplan.plugins.inter_pod_affinity.terms import Rule, Term, TermIndex, all_of, terms_of
from bayplan.plugins.scoring import extremes

_MAX_TABLE = 1024


class InterPodAffinity(RunPlugin):
    name = "InterPodAffinity"
    kinds = (Namespace,)
    args: InterPodAffinityArgs

    def __init__(self, args: InterPodAffinityArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._index = self.cluster.index(TermIndex)

    def concerns(self, shape: Shape) -> bool:
        if any(shape.parsed(terms_of)):
            return True
        return bool(self._index.carriers and (self._index.repelling(shape) or self._index.scoring(shape)))

    def pre_filter(self, pod: PodInfo) -> RequiredRules | Skip:
        own, repelling = self._queries(pod.shape), self._index.repelling(pod.shape)
        if not (own.affinity or own.anti_affinity or repelling):
            return SKIP
        rules = RequiredRules(self._index, pod, own, repelling)
        return SKIP if rules.is_idle else rules

    def filter(self, pod: PodInfo, nodes: Nodes, state: RequiredRules) -> list[Rejection]:
        return state.rejections(nodes)

    def pre_score(self, pod: PodInfo, nodes: Nodes, state: object) -> dict[str, Ints] | Skip:
        """For each topology key, the pull of each of its domains."""
        preferences = self._queries(pod.shape).preferences
        if self.args.ignore_preferred_terms_of_existing_pods and not preferences:
            return SKIP
        pulls: dict[str, Ints] = {}
        for term, query in preferences:
            self._add_pull(pulls, term.key, term.weight, self.cluster.pods_matching(query, pod))
        for term in self._index.scoring(pod.shape):
            self._add_pull(pulls, term.key, self._weight(term), self._index.carriers[term])
        return pulls or SKIP

    def _add_pull(self, pulls: dict[str, Ints], key: str, weight: int, pods: NodeCounts) -> None:
        if weight and pods:
            pull = pods.by_domain(self.cluster.topology(key))
            if weight != 1:
                pull *= weight
            if key in pulls:
                pull += pulls[key]
            pulls[key] = pull

    def score(self, pod: PodInfo, nodes: Nodes, state: dict[str, Ints]) -> Ints:
        first, *others = (pull.take(nodes.domains(key)) for key, pull in state.items())
        return sum(others, first)

    def normalize(self, scores: Ints) -> Ints | int:
        least, most = extremes(scores)
        if most == least:
            return 0
        above = scores - least if least else scores
        return _shares_up_to(most - least).take(above) if most - least <= _MAX_TABLE else _shares(above, most - least)

    def filter_by_class(self, pod: PodInfo, traits: Traits) -> ClassFilter | None:
        own, carried = self._queries(pod.shape), pod.shape.parsed(terms_of).anti_affinity
        if own.affinity:
            raise NoClassesError
        avoided = [self._matched(pod, key, query, 1) for key, query in own.anti_affinity]
        for term in self._index.repelling(pod.shape):
            avoided.append(Neighbours(term.key, self._index.carriers[term], carried.count(term)))
        return avoiding(self.cluster, avoided, traits) if avoided else None

    def score_by_class(self, pod: PodInfo, traits: Traits) -> ClassScore | None:
        preferences, terms = self._queries(pod.shape).preferences, pod.shape.parsed(terms_of)
        if self.args.ignore_preferred_terms_of_existing_pods and not preferences:
            return None
        pulling = [self._matched(pod, term.key, query, term.weight) for term, query in preferences]
        for term in self._index.scoring(pod.shape):
            carried = (terms.affinity + terms.preferences).count(term)
            pulling.append(Neighbours(term.key, self._index.carriers[term], carried, self._weight(term)))
        return pull_score(self.cluster, pulling, traits, self.normalize)

    def _matched(self, pod: PodInfo, key: str, query: PodQuery, weight: int) -> Neighbours:
        return Neighbours(key, self.cluster.pods_matching(query, pod), query.counts(pod.shape), weight)

    def _weight(self, term: Term) -> int:
        """Of a term that a placed pod carries."""
        return term.weight if term.rule is Rule.PREFERENCE else self.args.hard_pod_affinity_weight

    def _queries(self, shape: Shape) -> Queries:
        queries, index = shape.parsed(_unresolved), self._index
        if queries.namespaces_version != index.namespaces_version:
            terms = shape.parsed(terms_of)
            queries.namespaces_version = index.namespaces_version
            if terms.affinity:
                company = all_of([index.query(term) for term in terms.affinity])
                queries.affinity = [(term.key, company) for term in terms.affinity]
            queries.anti_affinity = [(term.key, index.query(term)) for term in terms.anti_affinity]
            queries.preferences = [(term, index.query(term)) for term in terms.preferences]
        return queries

    def hints(self) -> list[Hint]:
        return [
            Hint(Pod, Change.ADD | Change.DELETE | Change.LABELS | Change.SPEC, self._neighbour_changed),
            Hint(Node, Change.ADD | Change.DELETE | Change.LABELS, self._domains_changed),
            Hint(Namespace, Change.ADD | Change.DELETE | Change.LABELS, _scope_may_change),
            Hint(OwnPod, Change.LABELS | Change.SPEC, _own_rules_changed),
        ]

    def _neighbour_changed(self, pod: PodInfo, event: Event[PodInfo]) -> bool:
        own = self._queries(pod.shape)

        def obstacles(other: PodInfo | None) -> set[object]:
            if other is None:
                return set()
            avoided = [term for term in own.anti_affinity if term[1].selects(other.shape)]
            return {*avoided, *self._index.aimed_at(pod.shape, other.shape)}

        if own.affinity:
            company = own.affinity[0][1]
            # When the last of its company goes, a pod that matches its own terms may start the group afresh.
            test = event.flipped if company.selects(pod.shape) else event.gained
            if test(lambda other: company.selects(other.shape)):
                return True
        return event.old is not None and bool(obstacles(event.old) - obstacles(event.new))

    def _domains_changed(self, pod: PodInfo, event: Event[Node]) -> bool:
        own = self._queries(pod.shape)
        if event.old is None and not own.affinity:
            return True
        row = self.cluster.node_table.by_name.get(event.subject.metadata.name)
        if event.new is None and not (row and row.placed):
            return False
        keys = {key for key, _ in own.affinity + own.anti_affinity}
        nominated = (
            t for other in self.cluster.nominated.values() for t in self._index.aimed_at(pod.shape, other.shape)
        )
        keys.update(term.key for term in (*self._index.repelling(pod.shape), *nominated))
        before, after = (node.metadata.labels if node else {} for node in (event.old, event.new))
        return any(before.get(key) != after.get(key) for key in keys)


def _shares(scores: Ints, span: int) -> Ints:
    # Upstream divides first, in doubles, so 29 of 100 scores 28.
    shares = scores.astype(np.float64)
    shares /= float(span)
    shares *= float(MAX_SCORE)
    return shares.astype(np.int64)


@lru_cache(maxsize=64)
def _shares_up_to(span: int) -> Ints:
    """Looking a share up is quicker than dividing, and replicas meet the same spans."""
    return _shares(np.arange(span + 1), span)


def _unresolved(_: Shape) -> Queries:
    return Queries()


def _scope_may_change(pod: PodInfo, event: Event[Namespace]) -> bool:
    if event.subject.key == pod.namespace:
        return True
    terms = pod.shape.parsed(terms_of)
    selectors = [term.namespace_selector for term in terms.affinity + terms.anti_affinity if term.namespace_selector]
    return any(event.flipped(partial(_selects, selector)) for selector in selectors)


def _selects(selector: Selector, namespace: Namespace) -> bool:
    return selector.matches(namespace.metadata.labels)


def _own_rules_changed(_: PodInfo, event: Event[PodInfo]) -> bool:
    return event.altered(lambda pod: (pod.labels, terms_of(pod.shape)[:2]))
