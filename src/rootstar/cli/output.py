"""Printing a result as text or JSON, and saving its table."""

import contextlib
import itertools
import json
import math
import os
from argparse import Namespace
from collections.abc import Callable, Mapping
from typing import Any

from rootstar.errors import InputError
from rootstar.plotting import side_by_side


def _plain(value: Any) -> Any:
    """JSON has no infinity, so one is written as the text "inf" or "-inf". A missing number is null."""
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(float(value))
    return value


def protect_inputs(options: Namespace) -> None:
    """Refuse to write to a file that the command reads, whatever link or redirection leads to it."""
    given = vars(options)
    sources = given.get("files") or filter(None, map(given.get, ("data", "rows")))
    for source, target in itertools.product(
        sources, filter(None, map(given.get, ("csv", "output", "plot", "residuals")))
    ):
        with contextlib.suppress(OSError):
            written = os.path.expanduser(str(target))
            read = os.stat(0 if source == "-" else os.path.expanduser(source))
            if os.path.isfile(written) and os.path.samestat(read, os.stat(written)):
                raise InputError(f"Writing to {target!r} would replace the data. Choose another name for the output.")


def show(options: Namespace, text: object, facts: Callable[[], Mapping[str, Any]], table: Callable[[], Any]) -> None:
    """The facts and the table are built only if asked for: a table costs an import of pandas."""
    if getattr(options, "csv", None):
        from rootstar.data.files import write_csv

        write_csv(table(), options.csv)
    print(json.dumps(_plain(facts()), indent=2, allow_nan=False) if options.json else text)


def save_plot(options: Namespace, first: Callable[..., Any], *beneath: Callable[..., Any]) -> None:
    """Each takes an `ax` to draw on."""
    if options.plot:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(8.0, 7.6) if beneath else (6.4, 4.0), layout="constrained")
        rows: Any = figure.subfigures(2, height_ratios=[4, 3]) if beneath else [figure]
        for row, plots in zip(rows, ([first], beneath)):
            for plot, ax in zip(plots, side_by_side(row, len(plots))):
                plot(ax=ax)
        figure.savefig(os.path.expanduser(options.plot), dpi=150)
