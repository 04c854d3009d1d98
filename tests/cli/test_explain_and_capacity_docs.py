"""The commands in the manual print what the manual shows."""

import re
from pathlib import Path

import pytest

from tests.support.command import bayplan

ROOT = Path(__file__).parents[2]
COMMAND_AND_OUTPUT = re.compile(r"^\$ bayplan (.*)\n((?:(?!\$|```).*\n)*)", re.MULTILINE)


@pytest.mark.parametrize("page", ["explain.md", "capacity.md", "compare.md"])
def test_the_examples_are_true(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    examples = COMMAND_AND_OUTPUT.findall((ROOT / "docs" / page).read_text())

    assert examples
    for command, shown in examples:
        printed = bayplan(*command.split()).out
        assert printed == shown if shown else printed
