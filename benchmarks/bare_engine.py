"""The engine with the least driver that will do: bindings succeed at once, and nothing is remembered."""

from msgspec.structs import replace

from bayplan.api.kinds import KINDS, from_dict
from bayplan.config.gates import FeatureGates
from bayplan.config.load import parse_configuration
from bayplan.engine.actions import Bind
from bayplan.engine.engine import Engine


def as_object(document):
    if document["kind"] == "Node":  # as an API server would default it
        document = document | {"status": {"allocatable": document["status"]["capacity"], **document["status"]}}
    return from_dict(KINDS[document["kind"]], document)


class BareEngine:
    def __init__(self, documents):
        gates = FeatureGates()
        self.engine = Engine(parse_configuration(None, gates), gates, flush_after=None)
        for document in documents:
            self.engine.apply(as_object(document))
        self._settle()

    def apply(self, obj):
        self.engine.apply(obj)
        self._settle()

    def delete(self, obj):
        self.engine.delete(obj)
        self._settle()

    def place(self, pod):
        self.apply(pod)
        if pod.key not in self.engine.cluster.placed:
            raise SystemExit(f"{pod.key} should have fitted: {self.engine.queue.pods[pod.key].message}")

    def _settle(self):
        engine = self.engine
        while engine.step():
            while engine.actions:
                if type(action := engine.actions.popleft()) is Bind:
                    engine.apply(replace(action.pod, spec=replace(action.pod.spec, node_name=action.node)))
                    engine.succeeded(action)
