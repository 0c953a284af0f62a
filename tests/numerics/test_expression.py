"""Reading expressions, and differentiating them."""

import math

import numpy as np
import pytest

from rootstar.errors import InputError
from rootstar.numerics.expression import FUNCTIONS, constant, number, parse, solve_for
from rootstar.numerics.symbolic import Derivatives

VALUES = {"a": 2.0, "b": 3.0, "c": 0.5}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a + b * c", 3.5),
        ("a - b - c", -1.5),
        ("a - (b - c)", -0.5),
        ("a / b / c", 4 / 3),
        ("-a^2", -4),
        ("a^b^a", 512),
        ("a ** -1", 0.5),
        ("+a\n * 1e2", 200),
        ("I(a + b) * np.exp(0)", 5),
        ("4 * arctan(1) + atan(0)", math.pi),
        ("minimum(a, b) + 10 * pmax(a, b)", 32),
        ("plogis(0) + pnorm(0)", 1),
        ("np.pi", math.pi),
        (" + ".join(["a"] * 900), 1800),
    ],
)
def test_arithmetic(text, value):
    assert parse(text).evaluate(VALUES) == pytest.approx(value)


@pytest.mark.parametrize(
    "name", ["lambda", "None", "_0", "µ", "a.b", "mu[0]", "g[T.it's]", "dispersion[g[T.a b]]", "log"]
)
def test_any_plain_name_is_a_name(name):
    assert parse(f"2 * {name}").evaluate({name: 4}) == 8


def test_odd_names_are_quoted_or_known():
    known = ["x", "log(x)", "x:g[T.b]", "log(`my x`)"]
    assert parse("`log(x)` / `a + b`").names == {"log(x)", "a + b"}
    assert parse("log(x) / x:g[T.b] + exp(x) * log(`my x`)", known).names == set(known)


def test_pi_is_the_number_unless_it_is_a_name():
    assert constant(parse("2 * pi", ["a"])) == 2 * math.pi
    assert parse("2 * pi", ["pi"]).names == {"pi"}


@pytest.mark.parametrize(
    "text",
    [
        *["", "a +", "a b", "2a", "a > b", "a % b", "'a'", "[a]", "(a, b)", "a if b else c", "(a).real", "1e999", "1j"],
        *["log()", "log(a, 2)", "log(x=a)", "log(*a)", "log(**a)", "minimum(a)", "exit(1)", "name(a)", "(a)(b)"],
        "__import__('os').getcwd()",
    ],
)
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(InputError, match="Cannot read"):
        parse(text)


@pytest.mark.parametrize("text", ["(" * 300 + "a" + ")" * 300, "-" * 5000 + "a", "a*" * 200 + "a", "a" * 60_000])
def test_size_limits(text):
    with pytest.raises(InputError, match="limit"):
        parse(text)


@pytest.mark.parametrize("text", ["3 / (a - 1)", "2 ** sqrt(a)", "log10(a) * 3", "expit(-a)"])
def test_solving_undoes_the_expression(text):
    assert constant(solve_for("a", parse(text), number(parse(text).evaluate(VALUES)))) == pytest.approx(2)


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}(a * x{' + 1' * (name == 'arccosh')})" for name in FUNCTIONS if name != "normal_quantile"),
        *["a * maximum(x - a, 0)", "minimum(a * a, x) + maximum(minimum(x, 0.5), a**3)", "a * minimum(x, x)"],
        *["tan(a + np.pi / 2)", "maximum(a, a + 1)"],
    ],
)
def test_derivatives_match_differences(text):
    tree, x, step = parse(text), np.array([0.2, 0.6, 0.9]), 1e-4
    below, at, above = (tree.evaluate({"a": 0.7 + shift, "x": x}) for shift in (-step, 0, step))
    value, (slope,), curvature = Derivatives(tree, ["a"])({"a": 0.7, "x": x})
    np.testing.assert_allclose(value, at)
    np.testing.assert_allclose(slope, (above - below) / (2 * step), rtol=1e-5, atol=1e-8)
    np.testing.assert_allclose(curvature.get((0, 0), 0), (above - 2 * at + below) / step**2, rtol=1e-4, atol=1e-5)
