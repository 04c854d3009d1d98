"""The two forms in which the API takes a time."""

from __future__ import annotations

from datetime import UTC, datetime


def to_the_second() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def to_the_microsecond() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
