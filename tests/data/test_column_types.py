"""Declared types are final, dates count days, and rows are never matched against an index."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rootstar as rs
from rootstar.formula.design import build_design

LEVELS = [["1.1", "1.10", "1.2"], ["01", "001", "2"], ["A/A", "A/a", "G/g"], ["NA", "EU", "AS"], ["Yes", "yes", "no"]]
DECLARED = {
    "pandas": pd.Categorical,
    "Series": lambda cells: pd.Series(cells, dtype="category"),
    "polars": lambda cells: pl.Series(cells, dtype=pl.Categorical),
    "Enum": lambda cells: pl.Series(cells, dtype=pl.Enum(sorted(set(cells) - {None}))),
    "Arrow": lambda cells: pa.chunked_array([pa.array(cells).dictionary_encode()]),
}


@pytest.mark.parametrize("levels", LEVELS)
@pytest.mark.parametrize("kind", [*DECLARED, "C"])
def test_declared_levels_are_kept(levels, kind):
    term, cells = "C(g)" if kind == "C" else "g", [*levels, None]
    design = build_design(f"~ 0 + {term}", {"g": DECLARED.get(kind, list)(cells)})
    assert (design.nobs, set(design.names)) == (3, {f"{term}[{level}]" for level in levels})
    assert [design.predictor_at({"g": level}).names for level in levels] == [{f"{term}[{level}]"} for level in levels]


def test_numbers_under_c_keep_their_order_and_their_gaps():
    design = build_design("~ C(k)", {"k": ["10", "NA", "9", "2"]})
    assert (design.names[1:], design.nobs) == (("C(k)[T.9]", "C(k)[T.10]"), 3)


@pytest.mark.parametrize("formula", ["~ g", "~ (1 | g)"])
@pytest.mark.parametrize("levels", [["A/A", "A/a"], ["AABB", "aabb"], ["Placebo", "placebo."]])
def test_undeclared_twins_are_refused(formula, levels):
    with pytest.raises(rs.InputError, match=r"Spell them alike.*C\(g\)"):
        build_design(formula, {"g": [*levels, "other"]})


@pytest.mark.parametrize(
    ("left", "cells"),
    [
        ("y", pd.Categorical(["control", "case", "case"], ["control", "case"])),
        ("y", pl.Series(["control", "case", "case"], dtype=pl.Enum(["control", "other", "case"]))),
        ("C(y, levels=['control', 'case'])", ["control", "case", "case"]),
    ],
)
def test_a_declared_order_sets_the_success(left, cells):
    (response,) = build_design(f"{left} ~ 1", {"y": cells}).responses
    assert (response.values.tolist(), response.levels) == ([0, 1, 1], ("control", "case"))


def test_options_stored_as_categories_are_numbers():
    data = {"w": pd.Categorical([2, 5, 5]), "e": pd.Categorical([1, 0, 1], [1, 0])}
    extras = build_design("~ 1", data, extras={"weights": "w", "event": "e"}).extras
    assert (extras["weights"].tolist(), extras["event"].tolist()) == ([2, 5, 5], [1, 0, 1])


DAYS = pd.Series(pd.to_datetime(["2024-02-28", None, "2024-03-01", "2024-03-13"]))
FORMATS = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y %H:%M",
    "%d.%m.%Y",
    "%d %b %Y",
    "%B %d, %Y",
]


@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        DAYS.dt.date,
        DAYS.to_numpy("M8[D]"),
        np.ma.array(DAYS.fillna(DAYS[0]).to_numpy(), mask=DAYS.isna()),
        DAYS.dt.tz_localize("UTC"),
        pl.Series(DAYS).cast(pl.Date),
        pa.chunked_array([pa.array(DAYS)]),
        *(DAYS.dt.strftime(form) for form in FORMATS),
    ],
)
def test_dates_count_days(days):
    design = build_design("~ 0 + day", {"day": days})
    assert design.matrix[:, 0].tolist() == [19781, 19783, 19795]
    assert "'day' is counted in days from 1970-01-01." in design.notes
    for value in ("2024-03-02", datetime.date(2024, 3, 2), pd.Timestamp("2024-03-02"), np.datetime64("2024-03-02")):
        assert design.predictor_at({"day": value}).evaluate({"day": 1}) == 19784


def test_dates_as_categories_keep_their_names():
    design = build_design("~ day + C(day) + (1 | day)", {"day": DAYS})
    assert (design.names[-1], design.random[0].size) == ("C(day)[T.2024-03-13]", 3)
    assert "C(day)[T.2024-03-13]" in design.predictor_at({"day": DAYS[3]}).names


@pytest.mark.parametrize("convert", [list, pd.Series, pl.Series, lambda spans: list(pd.Series(spans))])
def test_durations_count_days(convert):
    spans = convert([datetime.timedelta(hours=36), None, datetime.timedelta(days=2)])
    assert build_design("~ 0 + t", {"t": spans}).matrix[:, 0].tolist() == [1.5, 2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/02/2024"], "the day or the month"),
        (["13/02/2024", "02/14/2024"], "cannot be read"),
        (["13/02/24", "14/02/24"], "cannot be read"),
        (["2024-02-28", "2024-02-30"], "'2024-02-30' in row 2"),
        (["2024-02-27", "2024-02-28", "soon"], "'soon' in row 3"),
    ],
)
def test_unsettled_dates_are_refused(cells, message):
    with pytest.raises(rs.InputError, match=message):
        build_design("~ day", {"day": cells})


def test_a_series_in_another_order_is_refused():
    frame = pd.DataFrame({"y": [3.0, 1, 2, 7], "x": [1, 2, 3, 4], "w": [1, 4, 9, 16]})
    ordered = frame.sort_values("y")
    for job in (
        lambda: rs.fit("y ~ x", ordered, weights=frame["w"]),
        lambda: rs.fit("y ~ x", ordered, offset=frame["w"]),
        lambda: rs.fit_arrays(frame[["x"]], ordered["y"]),
    ):
        with pytest.raises(rs.InputError, match="different indexes"):
            job()
    expected = rs.fit("y ~ x", frame, weights="w").params
    assert rs.fit("y ~ x", ordered, weights=ordered["w"]).params == pytest.approx(expected)


def test_masked_values_are_missing():
    y, x = np.ma.masked_equal([1, 3, 2, 6, -9, 4], -9), np.ma.masked_equal([1, 2, 3, 4, 5, -9], -9)
    for fit in (rs.fit("y ~ 0 + x", {"y": y, "x": x}), rs.fit_arrays(x, y, names=["x"])):
        assert (fit.nobs, fit.params["x"]) == (4, pytest.approx(37 / 30))


def test_doubtful_levels_under_c_are_pointed_out():
    twins, marker = build_design("~ C(g)", {"g": ["Aa", "aa", "NA"]}).notes
    assert "'Aa' is kept apart" in twins
    assert "'NA' is kept as a level" in marker
