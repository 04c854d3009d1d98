"""Text for a terminal or a pipe. Whatever comes from the input is shown as text, never obeyed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TextIO

Style = Literal["", "bold", "dim", "bold green", "bold red", "yellow"]

# Control characters, and those that reorder text or start a new line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def listed(names: Sequence[str], most: int = 3, total: int | None = None) -> str:
    """`a, b, c and 7 more`. Give `total` if `names` are only the first few."""
    shown = names[:most]
    more = (len(names) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")


class Line(NamedTuple):
    indent: int
    text: str
    style: Style
    # If it is a row of a table.
    cells: Sequence[str] = ()


class Page:
    def __init__(self) -> None:
        self.lines: list[Line] = []

    def answer(self, text: str, *, ok: bool) -> None:
        self.line(text, style="bold green" if ok else "bold red")

    def heading(self, text: str) -> None:
        self.gap()
        self.line(text, style="bold")

    def line(self, text: str, indent: int = 0, style: Style = "") -> None:
        self.lines.append(Line(indent, printable(text), style))

    def gap(self) -> None:
        if self.lines and self.lines[-1].text:
            self.line("")

    def table(self, header: Sequence[str] | None, rows: Iterable[Sequence[str]], indent: int = 2) -> None:
        cells = [[printable(cell) for cell in row] for row in ([header, *rows] if header else rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for number, row in enumerate(cells):
            text = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
            self.lines.append(Line(indent, text, "dim" if header and not number else "", row))

    def more(self, count: int, what: str, indent: int = 0) -> None:
        """Say how many were left out, if any were."""
        if count > 0:
            self.line(f"... and {counted(count, f'more {what}')}; -o json lists them all", indent, "dim")

    def __str__(self) -> str:
        return "".join(f"{' ' * line.indent}{line.text}\n" for line in self.lines)

    def write(self, stream: TextIO) -> None:
        """Wrapped and coloured on a terminal; in a pipe, plain, with each line whole."""
        if not stream.isatty():
            stream.write(str(self))
            return
        from rich.console import Console
        from rich.text import Text

        console = Console(file=stream)
        for indent, text, style, _ in self.lines:
            for number, part in enumerate(Text(text, style).wrap(console, max(console.width - indent - 2, 20))):
                part.rstrip()
                console.print(Text(" " * (indent + 2 * bool(number))) + part, soft_wrap=True)
