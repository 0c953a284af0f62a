"""Time every public call for every family, in CPU milliseconds: `python benchmarks/survey.py [rows] [family ...]`."""

import contextlib
import io
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from harness import seconds
from problems import responses_of

import rootstar as rs
from rootstar.cli import main
from rootstar.models.families import FAMILIES

MIXED = ("normal", "binomial", "poisson", "negative_binomial")
REPLICATES = 200


def case(name, rows):
    """A formula, its data and its options."""
    rng, family = np.random.default_rng(rows), name.removeprefix("mixed ")
    data = {"x": rng.standard_normal(rows), "z": rng.standard_normal(rows), "g": np.arange(rows) // 4}
    eta = 0.5 * data["x"] + (family != name) * rng.normal(0, 0.8, rows)[data["g"]]
    responses, options = responses_of(family, eta, rng)
    options = {"family": family, **{key: value for key, value in options.items() if key != "link"}}
    return "y ~ x + z" + " + (1 | g)" * (family != name), pd.DataFrame(data | responses), options


def calls(formula, data, options, folder):
    fit = rs.fit(formula, data, **options)
    X = np.column_stack([np.ones(len(data)), data[["x", "z"]]])
    arrays = {key: data[value].to_numpy() if key == "event" else value for key, value in options.items()}
    data.to_csv(path := Path(folder, "data.csv"), index=False)
    flags = [f"--{key}={value}" for key, value in options.items()]

    def command():
        with contextlib.redirect_stdout(io.StringIO()):
            main(["infer", str(path), formula, "--interest", "x", *flags])

    def coverage():
        with ThreadPoolExecutor(1) as executor:
            fit.infer("x").coverage(replicates=REPLICATES, executor=executor)

    # Each call starts from the fit, since an Inference keeps what it has worked out.
    return {
        "fit": lambda: rs.fit(formula, data, **options),
        "from arrays": None if "|" in formula else lambda: rs.fit_arrays(X, data["y"].to_numpy(), **arrays),
        "interval": lambda: fit.infer("x").interval(),
        "test": lambda: fit.infer("x").test(0),
        "summary": fit.summary,
        "anova": fit.anova,
        "prediction": lambda: fit.predict(data.iloc[:1][["x", "z"]], interval="prediction"),
        "check": fit.check,
        "modified": lambda: fit.infer("x").likelihood("modified").interval(),
        "Cox-Reid": lambda: fit.infer("x").likelihood("cox_reid").interval(),
        "posterior": lambda: fit.infer("x").posterior().interval(),
        f"{REPLICATES} replicates": coverage,
        "`infer` command": command,
    }


def cell(call):
    try:
        return "" if call is None else f"{float(f'{1000 * seconds(call, 0.1):.2g}'):,g}"
    except rs.RootstarError:
        return "refused"


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 40
    with tempfile.TemporaryDirectory() as folder:
        for index, name in enumerate(sys.argv[2:] or [*FAMILIES, *(f"mixed {family}" for family in MIXED)]):
            timed = calls(*case(name, rows), folder)
            if index == 0:
                print(f"| {rows:,} rows | {' | '.join(timed)} |\n{'|---' * (len(timed) + 1)}|")
            print(f"| {name} | {' | '.join(map(cell, timed.values()))} |", flush=True)
