"""A harness that treats claims as an API server does: they have versions, and their watch may lag."""

from collections import Counter, deque

from msgspec.structs import replace

from bayplan.api.devices import ResourceClaim
from bayplan.engine.actions import Bind, Patch, WriteError
from bayplan.plugins.dynamic_resources.claims import held_devices
from tests.support.harness import Harness


class Server(Harness):
    def __init__(self, *documents, **options):
        self.version, self.is_lagging, self.unseen = 0, False, deque()
        super().__init__(*documents, **options)

    def put(self, obj):
        if not isinstance(obj, ResourceClaim):
            return super().put(obj)
        if obj != self.objects.get((obj.kind, obj.key)):
            self.version += 1
            obj = replace(obj, metadata=replace(obj.metadata, resource_version=str(self.version)))
            self.objects[obj.kind, obj.key] = obj
            self._watch(self.engine.apply, obj)
        holders = Counter(each for claim in self.claims() for each in held_devices(claim.status.allocation))
        assert max(holders.values(), default=1) == 1, "a device was given twice"
        return obj

    def delete(self, kind, name):
        if kind != "ResourceClaim":
            return super().delete(kind, name)
        self._watch(self.engine.delete, self.objects.pop((kind, self.get(kind, name).key)))
        return self

    def perform(self, action):
        if isinstance(action, Patch):
            current = self.objects.get((action.target.kind, action.target.key))
            if current is None or current.metadata.resource_version != action.patch["metadata"]["resourceVersion"]:
                return self.refuse(action, 404 if current is None else 409)
        elif ("Pod", action.pod.key) not in self.objects:
            return self.refuse(action, 404) if isinstance(action, Bind) else None
        return super().perform(action)

    def refuse(self, action, status):
        self.engine.failed(action, WriteError(f"refused with {status}", status))

    def release(self, count=1):
        """Perform the oldest held actions, and any that they lead to and that are not held."""
        for _ in range(count):
            self.perform(self.held.pop(0))
            self.run()
        return self

    def catch_up(self, events=None):
        for _ in range(len(self.unseen) if events is None else min(events, len(self.unseen))):
            tell, obj = self.unseen.popleft()
            tell(obj)
        return self

    def claims(self):
        return [obj for obj in self.objects.values() if isinstance(obj, ResourceClaim)]

    def _watch(self, tell, obj):
        self.unseen.append((tell, obj))
        if not self.is_lagging:
            self.catch_up()
