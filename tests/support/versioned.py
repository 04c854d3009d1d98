"""A harness that treats some kinds as an API server does: they have versions, and their watch may lag."""

from msgspec.structs import replace

from bayplan.engine.actions import Bind, Patch, WriteError
from tests.support.harness import Harness


class VersionedHarness(Harness):
    """A subclass names the `versioned` kinds, and passes their changes on to the engine in `_watch`."""

    versioned = ()

    def __init__(self, *documents, **options):
        self.version, self.is_lagging = 0, False
        super().__init__(*documents, **options)

    def put(self, obj):
        if obj.kind not in self.versioned:
            return super().put(obj)
        self.version += 1
        obj = replace(obj, metadata=replace(obj.metadata, resource_version=str(self.version)))
        self.objects[obj.kind, obj.key] = obj
        self._watch(self.engine.apply, obj)
        return obj

    def delete(self, kind, name):
        if kind not in self.versioned:
            return super().delete(kind, name)
        self._watch(self.engine.delete, self.objects.pop((kind, self.get(kind, name).key)))
        return self

    def perform(self, action):
        if isinstance(action, Patch):
            current = self.objects.get((action.target.kind, action.target.key))
            if current is None or current.metadata.resource_version != action.patch["metadata"]["resourceVersion"]:
                return self.refuse(action, 404 if current is None else 409)
            self._check_patch(current, action.patch)
        elif hasattr(action, "pod") and ("Pod", action.pod.key) not in self.objects:
            return self.refuse(action, 404) if isinstance(action, Bind) else None
        return super().perform(action)

    def refuse(self, action, status):
        self.engine.failed(action, WriteError(f"refused with {status}", status))

    def _check_patch(self, current, patch):
        """Assert what must hold of a patch that is about to be applied."""

    def _watch(self, tell, obj):
        raise NotImplementedError
