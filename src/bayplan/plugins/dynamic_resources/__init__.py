"""DynamicResources: devices for a pod's ResourceClaims.

`pools` and `claims` follow the cluster. A pod's claims become a `demand`, each pool makes it an `offer`, and
`search` looks for devices in a node's offers. `allocator` keeps the outcome for every node, so that only the
chosen one needs a full `allocation`, which `writes` then records.
"""

from bayplan.plugins.dynamic_resources.plugin import DynamicResources

__all__ = ["DynamicResources"]
