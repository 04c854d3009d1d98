"""The manual's commands on examples/ work, and their answers begin as the manual shows."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from bayplan.api.kinds import KINDS
from tests.support.command import bayplan

ROOT = Path(__file__).parents[2]
SHELL_BLOCK = re.compile(r"^```(?:sh|bash|shell|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:\$ )?(?:\.venv/bin/)?bayplan (.*)\n", re.MULTILINE)
SHOWN = re.compile(r"((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d)\n)?")


class Example(NamedTuple):
    arguments: list[str]
    shown: str
    status: str | None


def commands_in(page):
    for block in SHELL_BLOCK.findall(page.read_text().replace("\\\n", "")):
        for command in COMMAND.finditer(block):
            shown, status = SHOWN.match(block, command.end()).groups() if command[0][0] == "$" else ("", None)
            yield Example(shlex.split(command[1].partition(" > ")[0], comments=True), shown, status)


def examples_in(page):
    """The commands whose every `-f` is in examples/, or was saved by one of them before."""
    saved = set()
    for example in commands_in(page):
        files = values_of("-f", example.arguments)
        if files and all(file.startswith("examples/") or file in saved for file in files):
            saved.update(values_of("--save", example.arguments))
            yield example


def pattern_of(shown):
    """A line with only an ellipsis stands for any lines."""
    return "".join("(?:.*\n)*" if line.strip() == "…" else re.escape(line) for line in shown.splitlines(keepends=True))


def values_of(flag, arguments):
    return [arguments[index + 1] for index, argument in enumerate(arguments) if argument == flag]


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if any(examples_in(page))]
RECIPES = ROOT / "docs/recipes.md"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_answer_as_the_page_says(page, beside_examples):
    for arguments, shown, status in examples_in(page):
        outcome = bayplan(*arguments)

        assert outcome.status in ([int(status)] if status else [0, 1]), (arguments, outcome.err)
        assert outcome.out, arguments
        assert re.match(pattern_of(shown), outcome.out), f"{arguments} printed\n{outcome.out}"


def test_every_recipe_is_run_and_claims_an_answer_and_a_status():
    recipes = list(examples_in(RECIPES))

    assert len(recipes) == RECIPES.read_text().count("$ bayplan ")
    assert all(recipe.shown and recipe.status for recipe in recipes)


def test_the_kubectl_dump_has_every_kind_that_is_read():
    listed = ",".join(re.findall(r"^kinds=(?:\$kinds,)?(.*)", RECIPES.read_text(), re.MULTILINE)).split(",")
    plurals = [re.sub("ys$", "ies", re.sub("sss$", "sses", f"{kind.lower()}s")) for kind in KINDS]

    assert sorted(listed) == sorted(plurals)
