"""A text report's lines, regrouped under their headings with each table's rows together."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from bayplan.report.page import Line


@dataclass
class Section:
    heading: str = ""
    lines: list[Line] = field(default_factory=list)

    @property
    def blocks(self) -> list[list[Line]]:
        """Each is the rows of one table, or a run of other lines."""
        return [list(run) for _, run in groupby(self.lines, key=lambda line: len(line.cells))]


def sections_of(lines: Iterable[Line]) -> list[Section]:
    sections = [Section()]
    for line in lines:
        if line.style == "bold" and not line.indent:
            sections.append(Section(line.text))
        elif line.text:
            sections[-1].lines.append(line)
        else:
            sections.append(Section())
    return [section for section in sections if section.heading or section.lines]
