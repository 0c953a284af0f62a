"""Reading a long CSV file: cutting it into columns, and then turning every column into a design."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, seconds

from rootstar.data.files import read_table
from rootstar.formula.design import build_design


def jobs():
    rng, rows = np.random.default_rng(0), 1_000_000
    numbers = {"y": rng.normal(size=rows).round(4), "x": rng.normal(size=rows).round(4), "z": rng.random(rows)}
    frame = pd.DataFrame({**numbers, "k": rng.integers(0, 100, rows), "g": rng.choice(["none", "low", "high"], rows)})
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "long.csv"), index=False)
        ours, theirs = seconds(lambda: read_table(path), 2), seconds(lambda: pd.read_csv(path), 2)
        yield Row("Reading a CSV of a million rows and five columns", ours, "pandas.read_csv", theirs, 0.7)
        ours = seconds(lambda: build_design("y ~ .", read_table(path)), 3)
        theirs = seconds(lambda: build_design("y ~ .", pd.read_csv(path)), 2)
        yield Row("The same, and a design from all its columns", ours, "the same from pandas.read_csv", theirs)
