"""Standard error: complaints, warnings, and progress if somebody is watching."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from bayplan.report.page import Page, printable

_PATIENCE_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


def complain(message: str) -> None:
    page = Page()
    for line in f"error: {message}".split("\n"):
        page.line(line)
    page.write(sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    page = Page()
    for warning in warnings:
        page.line(f"warning: {warning}", style="yellow")
    page.write(sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str], None] | None]:
    """A function that shows what a long run is doing, on one line that is wiped afterwards; None in a pipe."""
    if not sys.stderr.isatty():
        yield None
        return
    due, width = time.monotonic() + _PATIENCE_SECONDS, 0

    def show(text: str) -> None:
        nonlocal due, width
        if (now := time.monotonic()) >= due:
            text = printable(text)[:78]
            print(f"\r{text:{width}}", end="", file=sys.stderr, flush=True)
            due, width = now + _REDRAW_SECONDS, len(text)

    try:
        yield show
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
