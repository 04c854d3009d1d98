"""From the words of the command line to a call of one command."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from bayplan.api.errors import InputError
from bayplan.cli.overview import COMMANDS, EXIT_STATUS, SUMMARY


def application(commands: Iterable[str] = COMMANDS) -> App:
    app = App(
        name="bayplan",
        help=SUMMARY,
        help_format="plaintext",
        help_epilogue=EXIT_STATUS,
        default_parameter=Parameter(negative=(), show_default=lambda value: value or None),
    )
    for name in commands:
        app.command(getattr(import_module(f"bayplan.cli.{name}"), name))
    return app


def dispatch(words: Sequence[str]) -> int:
    app = application(words[:1] if words[0] in COMMANDS else COMMANDS)
    try:
        return app(words, exit_on_error=False, print_error=False, result_action="return_value") or 0
    except CycloptsError as error:
        raise InputError(str(error)) from None
