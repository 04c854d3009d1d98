"""The JSON of a result that has `as_json`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def plain_json(result: Any) -> Iterable[bytes]:
    # `bayplan --help` imports this module.
    import msgspec

    return [msgspec.json.encode(result.as_json()), b"\n"]
