"""Writing a result to standard output in the form that was asked for."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Literal, Protocol, TypeVar

from cyclopts import Parameter

from bayplan.cli.terminal import warn
from bayplan.report.page import Page

Output = Annotated[Literal["text", "json"], Parameter(name=["--output", "-o"], help="The form of the result.")]


class Result(Protocol):
    @property
    def ok(self) -> bool: ...

    @property
    def warnings(self) -> list[str]: ...


ResultT = TypeVar("ResultT", bound=Result)


def emit(
    result: ResultT, output: str, *, text: Callable[[ResultT], Page], json: Callable[[ResultT], Iterable[bytes]]
) -> int:
    """Write the result and its warnings, and give the exit status."""
    if output == "json":
        sys.stdout.buffer.writelines(json(result))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        text(result).write(sys.stdout)
    sys.stdout.flush()
    warn(result.warnings)
    return 0 if result.ok else 1
