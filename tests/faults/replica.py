"""One scheduler: the engine with the real watches, driver and writers. Only the lease and the events are left out."""

import asyncio
from types import SimpleNamespace

from bayplan.api.pod import Pod
from bayplan.config.gates import FeatureGates
from bayplan.config.load import parse_configuration
from bayplan.engine.actions import Evict
from bayplan.engine.engine import Engine
from bayplan.engine.pending import Observer
from bayplan.live.driver import Driver
from bayplan.live.mirror import Mirror
from bayplan.live.statuses import StatusWriter
from bayplan.live.writes import Writer
from tests.faults.network import Network
from tests.support.live import open_lane

_GATES = FeatureGates({})
_CONFIG = parse_configuration(None, _GATES)
# Watching the other kinds would only take time.
_IN_PLAY = {
    "Node",
    "Pod",
    "StorageClass",
    "CSINode",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "DeviceClass",
    "ResourceSlice",
    "ResourceClaim",
}
_MOST_ATTEMPTS = 5000
_UNHEARD = SimpleNamespace(record=lambda *_, **__: None, preempted=lambda _: None)


def new_engine(kind=Engine, **options):
    engine = kind(_CONFIG, _GATES, flush_after=None, **options)
    engine.kinds = tuple(each for each in engine.kinds if each.kind in _IN_PLAY)
    return engine


class _Raising(Observer):
    def plugin_raised(self, plugin, error):
        raise error


class _WatchedEngine(Engine):
    """Each of `on_eviction` hears an `Evict` as it is decided, and the node that its pod was nominated to before."""

    attempts, on_eviction = 0, ()

    def step(self):
        self.attempts += 1
        assert self.attempts < _MOST_ATTEMPTS, "the engine never comes to rest"
        nominated = {key: pod.node_name for key, pod in self.cluster.nominated.items()}
        stepped = super().step()
        for action in self.actions:
            for listener in self.on_eviction if isinstance(action, Evict) else ():
                listener(action, nominated.get(action.preemptor.key))
        return stepped


class Replica:
    """It stands by until `lead` is called."""

    def __init__(self, tasks, server, weather):
        self.engine = new_engine(_WatchedEngine, observer=_Raising())
        self.network = Network(server, weather)
        self.mirror = Mirror(self.network, self.engine, None)
        self.pods = self.mirror.reflectors[Pod].objects
        self._tasks, self._running = tasks, [tasks.create_task(self.mirror.run())]

    def lead(self):
        self._running.append(self._tasks.create_task(self._lead()))
        return self

    def kill(self):
        for task in self._running:
            task.cancel()

    async def _lead(self):
        while not self.mirror.has_synced:
            await asyncio.sleep(1)
        self.engine.actions.clear()
        self.mirror.reconnect()
        lane = open_lane(width=32)
        statuses = StatusWriter(self.network, lane, self.pods)
        self.mirror.on_pod_deleted.append(statuses.forget)
        writer = Writer(self.network, lane, statuses, _UNHEARD, None)
        await asyncio.gather(Driver(self.engine, self.mirror, writer, _UNHEARD, most_writes=8).run(), statuses.run())
