"""Runs the live code with no waiting: the clock jumps to the next timer, and jitter is seeded."""

import asyncio
import selectors
import time
from random import Random
from unittest import mock

from bayplan.live import logs, pacing


class _Clock(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout):
        assert timeout is not None, "every task waits for another"
        self.now += timeout + 1e-6
        return []


def run(coroutine, seed=0):
    """An exception in a timer's callback is raised too."""
    clock, raised = _Clock(), []
    with (
        mock.patch.object(time, "monotonic", lambda: clock.now),
        mock.patch.object(pacing, "random", Random(seed)),
        mock.patch.object(logs, "lasting_error", lambda *_, **__: None),
        asyncio.Runner(debug=False, loop_factory=lambda: asyncio.SelectorEventLoop(clock)) as runner,
    ):
        runner.get_loop().set_exception_handler(lambda _, context: raised.append(context))
        result = runner.run(coroutine)
    if raised:
        raise raised[0].get("exception") or AssertionError(raised[0]["message"])
    return result
