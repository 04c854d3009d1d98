"""A harness that treats claims as an API server does: they have versions, and their watch may lag."""

from collections import Counter, deque

from bayplan.api.devices import ResourceClaim
from bayplan.plugins.dynamic_resources.claims import held_devices
from tests.support.versioned import VersionedHarness


class Server(VersionedHarness):
    versioned = ("ResourceClaim",)

    def __init__(self, *documents, **options):
        self.unseen = deque()
        super().__init__(*documents, **options)

    def put(self, obj):
        if not isinstance(obj, ResourceClaim):
            return super().put(obj)
        if obj != self.objects.get((obj.kind, obj.key)):
            obj = super().put(obj)
        holders = Counter(each for claim in self.claims() for each in held_devices(claim.status.allocation))
        assert max(holders.values(), default=1) == 1, "a device was given twice"
        return obj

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
