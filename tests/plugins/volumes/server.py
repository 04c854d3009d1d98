"""A harness that treats claims and volumes as an API server does: they have versions, and their watches may lag."""

from collections import deque

from bayplan.api.storage import PersistentVolume, PersistentVolumeClaim
from tests.support.versioned import VersionedHarness
from tests.support.volumes import BOUND, reference, volume

VERSIONED = ("PersistentVolume", "PersistentVolumeClaim")


class Server(VersionedHarness):
    versioned = VERSIONED

    def __init__(self, *documents, **options):
        self.unseen = {kind: deque() for kind in VERSIONED}
        super().__init__(*documents, **options)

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

    def _check_patch(self, current, patch):
        if isinstance(current, PersistentVolume) and (holder := current.spec.claim_ref):
            assert holder.name == patch["spec"]["claimRef"]["name"], "a volume was given twice"

    def _watch(self, tell, obj):
        self.unseen[obj.kind].append((tell, obj))
        if not self.is_lagging:
            self.catch_up()
