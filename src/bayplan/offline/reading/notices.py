"""Warnings, each said once however many objects call for it."""

from __future__ import annotations

from collections import Counter


class Notices:
    def __init__(self) -> None:
        self._first_places: dict[str, str] = {}
        self._counts: Counter[str] = Counter()

    def add(self, place: str, problem: str) -> None:
        self._first_places.setdefault(problem, place)
        self._counts[problem] += 1

    def warnings(self) -> list[str]:
        return [f"{place}{self._others(problem)}: {problem}" for problem, place in self._first_places.items()]

    def _others(self, problem: str) -> str:
        others = self._counts[problem] - 1
        return f" (and {others:,} more)" if others else ""
