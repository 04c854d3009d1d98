"""Runs the command line in this process, on documents written to files."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from bayplan.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def bayplan(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())


def write(path, content):
    """Write a document as JSON, and give its path."""
    path.write_text(json.dumps(content))
    return path


def write_objects(path, *documents):
    return write(path, {"apiVersion": "v1", "kind": "List", "items": list(documents)})
