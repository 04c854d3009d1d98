"""`bayplan completion`."""

from __future__ import annotations

from typing import Literal

from bayplan.cli.parsing import application


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script that completes commands and flags.

    Load it with: source <(bayplan completion bash)
    """
    print(application().generate_completion(shell=shell))
