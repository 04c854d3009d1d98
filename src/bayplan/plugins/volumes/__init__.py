"""The four storage plugins, which read the same claims and volumes."""

from bayplan.plugins.volumes.binding import VolumeBinding
from bayplan.plugins.volumes.limits import NodeVolumeLimits
from bayplan.plugins.volumes.restrictions import VolumeRestrictions
from bayplan.plugins.volumes.zone import VolumeZone

__all__ = ["NodeVolumeLimits", "VolumeBinding", "VolumeRestrictions", "VolumeZone"]
