"""Further predictors, groupings, the table of terms, and taking rows."""

import numpy as np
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
    assert (design.random[0].codes.tolist(), design.random[0].size) == ([1, 0, 0], 2)
