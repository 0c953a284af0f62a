"""Draws from whatever holds them, in one form."""

import os
from typing import Any

from rootstar.draws.read.containers import from_container
from rootstar.draws.read.sample import Draws, joined


def read(draws: Any) -> Draws:
    runs = draws if isinstance(draws, list | tuple) and draws else [draws]
    if all(isinstance(run, str | os.PathLike) for run in runs):
        from rootstar.draws.read.files import read_files

        return read_files(runs)
    return joined([read(run) for run in runs]) if runs is draws else from_container(draws)
