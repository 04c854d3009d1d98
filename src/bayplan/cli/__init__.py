"""Flags in, exit status out. Each command imports the engine only when it runs, so that `--help` is instant."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from bayplan.api.errors import InputError
from bayplan.cli.capacity import capacity
from bayplan.cli.compare import compare
from bayplan.cli.completion import completion_of
from bayplan.cli.drain import drain
from bayplan.cli.explain import explain
from bayplan.cli.rollout import rollout
from bayplan.cli.run import run
from bayplan.cli.simulate import simulate
from bayplan.cli.snapshot import snapshot
from bayplan.cli.terminal import complain

BAD_INPUT, WENT_WRONG, INTERRUPTED = 2, 3, 130

app = App(
    name="bayplan",
    help="A Kubernetes scheduler that also answers what-if questions about a dump or manifests.",
    help_format="plaintext",
    help_epilogue="Exit status: 0 the answer is yes; 1 it is no; 2 bad usage or input; 3 anything else went wrong.",
    default_parameter=Parameter(negative=(), show_default=lambda value: value or None),
)
app.command(simulate)
app.command(explain)
app.command(drain)
app.command(capacity)
app.command(rollout)
app.command(compare)
app.command(snapshot)
app.command(run)
app.command(completion_of(app))


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        status = app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
    except (InputError, CycloptsError) as error:
        complain(str(error))
        return BAD_INPUT
    except BrokenPipeError:
        # The reader has seen enough, as with `| head`. Stop Python from complaining when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return WENT_WRONG
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if os.environ.get("BAYPLAN_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        complain(f"unexpected {type(error).__name__}: {error} (set BAYPLAN_TRACEBACK=1 for the traceback)")
        return WENT_WRONG
    return status or 0
