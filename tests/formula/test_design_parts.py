"""Further predictors, groupings, the table of terms, and taking rows."""

import numpy as np
import pandas as pd
import pytest

from rootstar.errors import InputError
from rootstar.formula.arrays import array_design
from rootstar.formula.design import build_design
from rootstar.numerics.expression import parse

DATA = {
    "y": [1.0, 2, 4, 3, 6, 5, 8],
    "x": [1.0, 2, 3, 4, 5, 6, 7],
    "g": ["a", "b", "c", "a", "b", "c", None],
    "s": [9, 9, 5, 5, 7, 7, 1],
}


def test_a_further_predictor_shares_the_kept_rows():
    design = build_design("y ~ x", DATA, predictors={"dispersion": "~ g + offset(x)"})
    other = design.predictors["dispersion"]
    assert (design.nobs, other.names) == (6, ("Intercept", "g[T.b]", "g[T.c]"))
    assert other.matrix[:, 1].tolist() == [0, 1, 0, 0, 1, 0]
    assert other.offset.tolist() == DATA["x"][:6]
    tree = design.predictor_at({"g": "b", "x": 2}, key="dispersion")
    assert tree.evaluate({"dispersion[Intercept]": 10, "dispersion[g[T.b]]": 100}) == 112
    assert parse(" + ".join(other.parameters)).names == set(other.parameters)


@pytest.mark.parametrize("text", ["g", "y ~ g", "~ (1 | g)", 3])
def test_a_further_predictor_is_one_sided_and_fixed(text):
    with pytest.raises(InputError, match="dispersion="):
        build_design("y ~ x", DATA, predictors={"dispersion": text})


def test_groupings_from_names_and_arrays():
    factors = build_design("y ~ x", DATA, factors={"strata": "s", "both": "s:g", "array": DATA["g"]}).factors
    assert (factors["strata"].codes.tolist(), factors["strata"].levels) == ([2, 2, 0, 0, 1, 1], (5, 7, 9))
    assert factors["array"].levels == ("a", "b", "c")
    assert [factors["both"].levels[code] for code in factors["both"].codes[:3]] == ["9:a", "9:b", "5:c"]
    design = array_design(np.eye(7), np.arange(7.0), None, None, {}, {"strata": DATA["g"]})
    assert (design.factors["strata"].codes.tolist(), design.matrix.shape) == ([0, 1, 2, 0, 1, 2], (6, 7))
    assert [term.columns for term in design.terms] == [(index,) for index in range(7)]


@pytest.mark.parametrize("strata", ["site", "site + week", "I(week > 1)", "week"])
def test_new_rows_keep_the_codes_of_their_strata(strata):
    data = {"y": [1, 2, 3, 4], "x": [1, 3, 2, 5], "site": list("baab"), "week": [1, 1, 2, 3]}
    design = build_design("y ~ x", data, factors={"strata": strata})
    new, own = design.at({name: column[:1:-1] for name, column in data.items()}).factors["strata"], design.factors
    assert (new.levels, new.codes.tolist()) == (own["strata"].levels, own["strata"].codes[:1:-1].tolist())
    assert not design.at({"x": 1}).factors
    if "I(" not in strata:
        with pytest.raises(InputError, match="has no level"):
            design.at({"x": 1, "site": "c", "week": 7})


def test_terms_know_their_columns():
    terms = build_design("y ~ C(s) + g * log(x)", DATA).terms
    assert [(term.label, term.factors, term.columns) for term in terms] == [
        ("Intercept", (), (0,)),
        ("C(s)", ("C(s)",), (1, 2)),
        ("g", ("g",), (3, 4)),
        ("log(x)", (), (5,)),
        ("g:log(x)", ("g",), (6, 7)),
    ]
    assert (terms[-1].variables, terms[-1].sources) == (("g", "log(x)"), ("g", "x"))


def test_taking_rows_cuts_every_array():
    options = {"offset": "x", "extras": {"weights": "x"}, "predictors": {"d": "~ x"}, "factors": {"strata": "s"}}
    design = build_design("y ~ x + (1 | s)", DATA, **options).take(np.array([0, 4, 4]))
    for values in (design.matrix[:, 1], design.offset, design.extras["weights"], design.predictors["d"].matrix[:, 1]):
        assert values.tolist() == [1, 5, 5]
    assert (design.responses[0].values.tolist(), design.rows.tolist()) == ([1, 6, 6], [0, 4, 4])
    assert (design.factors["strata"].codes.tolist(), design.factors["strata"].levels) == ([1, 0, 0], (7, 9))
    assert (design.random[0].codes.tolist(), design.random[0].levels) == ([1, 0, 0], (7, 9))


def test_the_design_at_new_rows():
    design = build_design("y ~ g + C(s) + offset(log(x)) + (x | g)", DATA, predictors={"d": "~ I(x > 2)"})
    assert design.levels == {"g": ("a", "b", "c"), "s": (5, 7, 9)}
    assert design.take(np.array([1, 1])).data["g"].tolist() == ["b", "b"]
    new = design.at({"g": "c", "s": [9, 5], "x": [1, 4], "unused": [0, 0]})
    assert new.matrix.tolist() == [[1, 0, 1, 0, 1], [1, 0, 1, 0, 0]]
    assert new.offset == pytest.approx(np.log([1, 4]))
    assert (new.predictors["d"].matrix.tolist(), new.random[0].matrix.tolist()) == ([[1, 0], [1, 1]], [[1, 1], [1, 4]])
    assert build_design("y ~ a * x", DATA, parameters=["a"]).at({"x": [8, 9]}).columns["x"].tolist() == [8, 9]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"g": ["a"]}, "Give a value for 'x'"),
        ({"g": ["a", "z"], "x": 1}, "no level 'z'"),
        ({"g": ["a", "b"], "x": [1, None]}, "in row 2"),
        ({"g": ["a", "b"], "x": [1, 2, 3]}, "has 3 values"),
        ({"g": [], "x": []}, "no rows"),
    ],
)
def test_new_rows_that_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        build_design("y ~ g + x", DATA).at(rows)


def test_an_array_design_at_new_rows():
    design = array_design(np.array([[1.0, 2], [1, 3]]), np.zeros(2), ["one", "x"], None, {})
    assert design.at({"x": [5, 6]}).matrix.tolist() == design.at([[1, 5], [1, 6]]).matrix.tolist() == [[1, 5], [1, 6]]


@pytest.mark.parametrize(
    ("left", "cells", "order"),
    [
        ("y", pd.Categorical(list("ca"), list("abc"), ordered=True), ("a", "b", "c")),
        ("y", pd.Categorical(list("ac"), list("cba")), ("c", "b", "a")),
        ("C(y, levels=['c', 'b', 'a'])", list("ac"), ("c", "b", "a")),
        ("y", [2, 0], ()),
    ],
)
def test_an_ordinal_response_keeps_its_declared_levels(left, cells, order):
    (response,) = build_design(f"{left} ~ 1", {"y": cells}, is_ordinal=True).responses
    assert (response.values.tolist(), response.order) == ([2, 0], order)


@pytest.mark.parametrize("convert", [list, pd.Categorical])
def test_ordinal_words_need_an_order(convert):
    with pytest.raises(InputError, match=r"C\(y, levels="):
        build_design("y ~ 1", {"y": convert(["low", "high"])}, is_ordinal=True)


def test_a_parameter_for_each_level():
    design = build_design("y ~ a * x", DATA, parameters=["a"], by={"a": "g"})
    assert design.predictor_at({"x": 2, "g": "b"}).evaluate({"a[b]": 5}) == 10
    assert design.at({"x": 1, "g": ["c"]}).by["a"].matrix.tolist() == [[0, 0, 1]]
