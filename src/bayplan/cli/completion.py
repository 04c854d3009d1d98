"""`bayplan completion`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from cyclopts import App


def completion_of(app: App) -> Callable[..., None]:
    def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
        """Print a script that completes commands and flags, to load with: source <(bayplan completion bash)"""
        print(app.generate_completion(shell=shell))

    return completion
