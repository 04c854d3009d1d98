"""What the API server does to an object on its way into the store."""

from bayplan.offline.admission.refusal import RefusedError
from bayplan.offline.admission.server import ApiServer

__all__ = ["ApiServer", "RefusedError"]
