"""A harness that treats claims and volumes as an API server does: they have versions, and their watches may lag."""

from collections import deque

from msgspec.structs import replace

from bayplan.api.storage import PersistentVolume, PersistentVolumeClaim
from bayplan.engine.actions import Bind, Patch, WriteError
from tests.support.harness import Harness
from tests.support.volumes import BOUND, reference, volume

VERSIONED = ("PersistentVolume", "PersistentVolumeClaim")


class Server(Harness):
    def __init__(self, *documents, **options):
        self.version, self.is_lagging = 0, False
        self.unseen = {kind: deque() for kind in VERSIONED}
        super().__init__(*documents, **options)

    def put(self, obj):
        if obj.kind not in VERSIONED:
            return super().put(obj)
        self.version += 1
        obj = replace(obj, metadata=replace(obj.metadata, resource_version=str(self.version)))
        self.objects[obj.kind, obj.key] = obj
        self._watch(self.engine.apply, obj)
        return obj

    def delete(self, kind, name):
        if kind not in VERSIONED:
            return super().delete(kind, name)
        self._watch(self.engine.delete, self.objects.pop((kind, self.get(kind, name).key)))
        return self

    def perform(self, action):
        if isinstance(action, Patch):
            current = self.objects.get((action.target.kind, action.target.key))
            if current is None or current.metadata.resource_version != action.patch["metadata"]["resourceVersion"]:
                return self.refuse(action, 404 if current is None else 409)
            if isinstance(current, PersistentVolume) and (holder := current.spec.claim_ref):
                assert holder.name == action.patch["spec"]["claimRef"]["name"], "a volume was given twice"
        elif hasattr(action, "pod") and ("Pod", action.pod.key) not in self.objects:
            return self.refuse(action, 404) if isinstance(action, Bind) else None
        return super().perform(action)

    def refuse(self, action, status):
        self.engine.failed(action, WriteError(f"refused with {status}", status))

    def catch_up(self, *kinds):
        for kind in kinds or VERSIONED:
            while self.unseen[kind]:
                tell, obj = self.unseen[kind].popleft()
                tell(obj)
        return self

    def complete(self, claim_name, volume_name):
        """What the PersistentVolume controller does once a volume names the claim."""
        self.patch("PersistentVolume", volume_name, status={"phase": "Bound"})
        spec = {"volumeName": volume_name}
        return self.patch("PersistentVolumeClaim", claim_name, metadata={"annotations": BOUND}, spec=spec)

    def provision(self, claim_name, **fields):
        self.add(volume(f"new-{claim_name}", of_class="cloud", claimRef=reference(claim_name), **fields))
        return self.complete(claim_name, f"new-{claim_name}")

    def holders(self):
        """The claim that each volume names."""
        volumes = (each for each in self.objects.values() if isinstance(each, PersistentVolume))
        return {each.key: each.spec.claim_ref.name for each in volumes if each.spec.claim_ref}

    def claims(self):
        return [each for each in self.objects.values() if isinstance(each, PersistentVolumeClaim)]

    def _watch(self, tell, obj):
        self.unseen[obj.kind].append((tell, obj))
        if not self.is_lagging:
            self.catch_up()
