import pickle
import re
import subprocess
import sys

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rootstar as rs
from rootstar import datasets
from rootstar.errors import InputError
from rootstar.formula.design import FREE, build_design
from rootstar.numerics.expression import number, solve_for


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    numbers = {name: rng.uniform(1, 5, 60) for name in ["y", "x", "z", "my dose"]}
    factors = {"a": rng.choice(["u", "V", "w"], 60), "b": rng.choice(["p", "q"], 60), "k": rng.choice([2, 4, 11], 60)}
    ordered = pd.Categorical(rng.choice(["low", "mid", "high"], 60), ["low", "mid", "high"])
    return pd.DataFrame(numbers | factors | {"o": ordered, "flag": rng.random(60) < 0.5})


VARIABLES = ["x", "z", "a", "b", "o", "flag", "C(k)", "log(x)", "np.sqrt(z)", "I(x**2)", "{x*z}", "`my dose`", "I(x>2)"]
VARIABLES += ["log(`my dose`)", "scale(x)", "center(z)", "poly(z, 2)", "poly(x, 2, raw=True)", "bs(x, df=4)", "C(flag)"]
VARIABLES += ["bs(z, df=4, include_intercept=True)", "cr(z, df=3)", "C(a, Sum)", 'C(a, Treatment("w"))', "Q('x')"]
VARIABLES += ["C(k, contr.poly)", "C(k, levels=[11, 2, 4])", "I(a == 'u')"]


def random_formula(seed):
    rng = np.random.default_rng(seed)
    first, *rest = rng.choice(VARIABLES, rng.integers(1, 5), replace=False)
    operators = ["+"] if seed % 3 == 0 else ["+", "+", "*", ":", "/", "-"]
    terms = first + "".join(f" {rng.choice(operators)} {variable}" for variable in rest)
    return "y ~ " + rng.choice(["{}", "{}", "0 + {}", "{} - 1", "1 + {}"]).format(terms)


FIXED = ["y ~ (x + a + b)**2", "y ~ (a + b + o + x)^3", "y ~ a:b:o", "y ~ x + -1", "y ~ a:b", "y ~ 0 + x + 1"]


@pytest.mark.parametrize("formula", [*FIXED, *map(random_formula, range(120))])
def test_columns_and_names_are_those_of_formulaic(frame, formula):
    # To formulaic, truth values are numbers unless they stand under C().
    logical = re.sub(
        r"(?<!\()flag|I\(x>2\)|I\(a == 'u'\)", lambda match: f"C({match[0]}, levels=[False, True])", formula
    )
    expected = formulaic.model_matrix(logical, frame).rhs
    names = [re.sub(r"C\(([^:]*), levels=\[False, True\]\)(\[T.True\])?", r"\1", name) for name in expected.columns]
    design = pickle.loads(pickle.dumps(build_design(formula, frame)))
    assert design.names == tuple(names)
    assert_allclose(design.matrix, expected.to_numpy(float), atol=1e-12)
    assert_allclose(design.at(frame[5:9]).matrix, design.matrix[5:9], atol=1e-12)
    assert_allclose(design.at(design.data or frame).matrix, design.matrix, atol=1e-12)
    coefficients = np.linspace(1, 2, len(design.names))
    at_row = design.predictor_at(frame.iloc[7][list(design.sources)].to_dict()).evaluate(
        dict(zip(design.names, coefficients))
    )
    assert at_row == pytest.approx(design.matrix[7] @ coefficients)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.DataFrame, dict, lambda data: pd.DataFrame(data).convert_dtypes()]
)
def test_only_used_columns_drop_rows_and_their_levels(convert):
    data = {
        "y": [1.5, None, 3.5, 4.5, 5.5],
        "g": ["a", "b", "c", None, "c"],
        "k": [1, 1, 2, 2, 1],
        "unused": [None, 1.0, None, 1.0, None],
    }
    design = build_design("y ~ g + C(k)", convert(data))
    assert design.names == ("Intercept", "g[T.c]", "C(k)[T.2]")
    assert_array_equal(design.rows, [0, 2, 4])
    assert design.notes == ("Dropped 2 of 5 rows for missing values: 1 in 'y', 1 in 'g'.",)


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["no", "Yes", "yes ", "yes"], ("no", "yes")),
        (["no", "Yes", "Yes", "Yes"], ("no", "Yes")),
        ([False, True, True, True], (False, True)),
        (["FALSE", "TRUE", "true", "True"], (False, True)),
        (pd.Categorical(["alive", "dead", "dead", "dead"], ["alive", "lost", "dead"]), ("alive", "dead")),
        (["0", " 1", "1.0", "1"], None),
    ],
)
def test_two_level_responses(values, levels):
    (response,) = build_design("y ~ 1", {"y": values}).responses
    assert_array_equal(response.values, [0, 1, 1, 1])
    assert response.levels == levels


@pytest.mark.parametrize(("left", "names"), [("z + x", ["z", "x"]), ("cbind(z, x)", ["z", "x"]), ("", [])])
def test_responses_keep_their_order(frame, left, names):
    assert [response.name for response in build_design(f"{left} ~ a", frame).responses] == names


@pytest.mark.parametrize(
    ("terms", "labels"),
    [
        ("a %in% b", "Intercept a:b"),
        ("x %in% (a + b)", "Intercept x:a:b"),
        ("x + z %in% a * b", "Intercept x b z:a z:a:b"),
        ("(x + z - 1)^2", "x z x:z"),
        ("x - (z - 1) - 1 + 1", "Intercept x"),
        ("(a + b) / x", "Intercept a b a:b:x"),
        ("a * b - b:a", "Intercept a b"),
        ("(x + z)^30", "Intercept x z x:z"),
        (". - a - b - o - k - `my dose`", "Intercept x z flag"),
    ],
)
def test_terms_are_those_of_r(frame, terms, labels):
    assert [term.label for term in build_design(f"y ~ {terms}", frame).terms] == labels.split()


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("x:z + b:z", "Intercept x:z b[T.q]:z"),
        ("b:z + x:z", "Intercept b[p]:z b[q]:z x:z"),
        ("x:flag + flag:b", "Intercept x:flag[False] x:flag[True] flag[False]:b[T.q] flag[True]:b[T.q]"),
        ("0 + x:z + b:z", "x:z b[p]:z b[q]:z"),
        ("0 + flag + x:z + b:z", "flag[False] flag[True] x:z b[T.q]:z"),
    ],
)
def test_a_margin_within_an_earlier_term_counts_as_present_as_in_r(frame, terms, names):
    assert build_design(f"y ~ {terms}", frame).names == tuple(names.split())


def test_pi_and_pairwise_functions():
    design = build_design("~ 0 + sin(pi * x) + pmin(x, 1) + I(arctan(x) / pi)", {"x": [0.5, 1, 2.5]})
    assert_allclose(design.matrix[:2], [[1, 0.5, np.arctan(0.5) / np.pi], [0, 1, 0.25]], atol=1e-15)
    assert build_design("~ 0 + I(2 * pi)", {"pi": [1, 2]}).matrix.tolist() == [[2], [4]]


@pytest.mark.parametrize(
    "typed", ["I(1e3/((x)+273.15))", "I(x^2)", "log(my dose)", 'C(a,Treatment("w"))[T.u]', "I(x^2):z"]
)
def test_a_term_is_named_as_it_was_typed(frame, typed):
    fit = rs.fit(f"y ~ {typed.removesuffix('[T.u]')}", frame)
    estimate = fit.params[fit.names[-2]]
    assert (fit.infer(typed).estimate, fit.infer(f"2*{typed}").estimate) == pytest.approx((estimate, 2 * estimate))


def test_offsets_add_and_extras_follow_the_kept_rows():
    data = {"y": [1, 2, 3], "t": [2, 4, 8], "t + 1": [7, 8, 9], "end": [np.inf, 1, None], "e": ["Yes", "no", "no"]}
    extras = {"weights": [1, np.nan, 3], "trials": "t + 1", "event": "e", "upper": "end", "variances": 2, "none": None}
    design = build_design("y ~ offset(log(t))", data, offset="2 * t", extras=extras, optional_extras=["upper"])
    assert_allclose(design.offset, [np.log(2) + 4, np.log(8) + 16])
    expected = {"weights": [1, 3], "trials": [7, 9], "event": [1, 0], "upper": [np.inf, np.nan], "variances": [2, 2]}
    np.testing.assert_equal(design.extras, expected)
    assert "'Yes' counts as 1" in design.notes[-1]
    assert design.predictor_at({"t": 1}).evaluate({"Intercept": 10}) == 12


def test_the_design_shares_no_memory_with_the_data():
    x = np.arange(1.0, 5.0)
    design = build_design("x ~ a * x", {"x": x}, offset=x, extras={"weights": "x"}, parameters=["a"])
    arrays = [design.responses[0].values, design.offset, design.extras["weights"], design.columns["x"]]
    assert not any(np.shares_memory(x, array) for array in arrays)


def test_nonlinear_mean_and_variance(frame):
    options = {"parameters": ["b0", "g"], "expressions": {"variance": "mu**g * z"}, "reserved": ["mu"]}
    design = build_design("log(y) ~ b0 * exp(x)", frame, **options)
    assert design.matrix.shape == (60, 0)
    assert set(design.columns) == {"x", "z"}
    assert design.predictor_at({"x": 0}).evaluate({"b0": 3}) == 3
    assert design.expressions["variance"].evaluate({"z": 2, "mu": 3, "g": 2}) == 18
    assert solve_for(FREE, design.predictor_at({}, "x"), number(6)).evaluate({"b0": 3}) == pytest.approx(np.log(2))


def test_parameters_of_the_variance_alone_leave_the_mean_linear(frame):
    design = build_design("y ~ x", frame, parameters=["g"], expressions={"variance": "x**g"})
    assert (design.mean, design.names) == (None, ("Intercept", "x"))


def test_a_name_cannot_be_both_parameter_and_column(frame):
    with pytest.raises(InputError, match="'k' is both a parameter and a column"):
        build_design("y ~ k * x", frame, parameters=["k"])


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("(1|a)", [("a", 3, ("Intercept",))]),
        ("(x | k)", [("k", 3, ("Intercept", "x"))]),
        ("(0 + x | a) + (1 | b)", [("a", 3, ("x",)), ("b", 2, ("Intercept",))]),
        ("(x || a)", [("a", 3, ("Intercept",)), ("a", 3, ("x",))]),
        ("(1 | a/b)", [("a", 3, ("Intercept",)), ("a:b", 6, ("Intercept",))]),
        ("(1 | a:b)", [("a:b", 6, ("Intercept",))]),
    ],
)
def test_random_terms(frame, term, expected):
    design = build_design(f"y ~ {term} + z", frame)
    assert design.names == ("Intercept", "z")
    assert [(part.group, part.size, part.names) for part in design.random] == expected
    for part in design.random:
        assert_array_equal(part.codes, frame.groupby(part.group.split(":")).ngroup())
        assert_array_equal(part.matrix, frame.assign(Intercept=1.0)[list(part.names)])


@pytest.mark.parametrize(
    "terms", ["log(x) + z", "a * log10(x + 1)", "a / x", "z:scale(x) + scale(x)", "log(x) + offset(log(x))", "I(1 / x)"]
)
def test_a_free_column_can_be_solved_for(frame, terms):
    design = build_design(f"y ~ {terms}", frame)
    coefficients = dict(zip(design.names, np.linspace(1, 2, len(design.names))))
    others = {name: value for name, value in {"a": "w", "z": 2}.items() if name in design.sources}
    target = design.predictor_at(others | {"x": 3}).evaluate(coefficients)
    solution = solve_for(FREE, design.predictor_at(others, "x"), number(target))
    assert solution.evaluate(coefficients) == pytest.approx(3)


@pytest.mark.parametrize("terms", ["a * (x + I(x**2))", "x:log(x) + offset(sqrt(x)) + a", "a + I(x * exp(-x))"])
def test_a_free_column_may_enter_in_several_ways(frame, terms):
    design = build_design(f"y ~ {terms}", frame)
    coefficients = dict(zip(design.names, np.linspace(1, 2, len(design.names))))
    expected = design.predictor_at({"a": "w", "x": 3}).evaluate(coefficients)
    assert design.predictor_at({"a": "w"}, "x").evaluate(coefficients | {FREE: 3}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("terms", "values", "free", "message"),
    [
        ("poly(x, 2)", {}, "x", "cannot be solved"),
        ("C(k)", {}, "k", "cannot be solved"),
        ("x + a", {"x": 1}, "a", "Those are: 'x'"),
        ("x + offset(z)", {"x": 1}, None, "Give a value for 'z'"),
        ("x", {"x": 1, "z": 2}, None, "would ignore 'z'"),
        ("x + (1 | a)", {"x": 1, "a": "u"}, None, "would ignore 'a'"),
        ("x + z", {"x": 1, "z": 2}, "x", "takes no value"),
        ("x", {"x": "2024-01-31"}, None, "holds numbers"),
        ("flag", {"flag": 0.5}, None, "True or False"),
        ("x", {"x": 1, "xx": 2}, None, "no column 'xx'"),
        ("a", {"a": "t"}, None, "'V', 'u', 'w'"),
        ("C(k)", {"k": 3}, None, "2, 4, 11"),
        ("x", {"x": "high"}, None, "holds numbers"),
        ("log(x)", {"x": 0}, None, "-inf in the values given"),
    ],
)
def test_predictions_that_are_refused(frame, terms, values, free, message):
    with pytest.raises(InputError, match=message):
        build_design(f"y ~ {terms}", frame).predictor_at(values, free)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ dose", "no column 'dose'. Their columns are 'y', 'x'"),
        ("y ~ log(k - 2)", r"-inf in row \d+, where k is 2"),
        ("y ~ scale(log(k - 2))", r"-inf in row \d+, where k is 2"),
        ("y ~ C(log(k - 3))", r"nan in row \d+, where k is 2"),
        ("y ~ I(log(k - 3) > 0)", r"nan in row \d+, where k is 2"),
        ("a ~ x", "two levels, but has 3"),
        ("y ~ log(a)", "not the text"),
        ("y ~ x + x^2", r"I\(x \*\* 2\)"),
        *((f"y ~ {terms}", "sets the intercept") for terms in ["1/x", "x/1", "x:0", "(1 + x):z", "x * 1"]),
        ("y ~ I(flag | flag == 0)", "own brackets"),
        ("y ~ 2 * x", "inside I"),
        ("y * z ~ x", "inside I"),
        ("y ~ x +", "missing after an operator"),
        ("y ~ (x", "brackets"),
        ("y = x", "one ~"),
        ("y ~ x:offset(z)", "on its own"),
        ("y ~ (1 | a) + (x | a)", "twice"),
        *((f"y ~ {term}", "bar") for term in ["1 | a", "x:(1 | a)", "x - (1 | a)", "(1 | a + b)", "(1 | a | b)"]),
        ("y ~ I(1 | k)", "comparisons"),
        ("y ~ I(len(x))", "Unknown function 'len'"),
        ("y ~ np.load('x')", "Unknown function"),
        ("y ~ I(x.mean())", "Unknown function"),
        ("y ~ I((x).real)", "Cannot read"),
        ("y ~ I([(x) for (x) in (z)])", "Cannot read"),
        ("y ~ poly(x, 1000000000)", "limit"),
        ("y ~ (" + " + ".join(f"I(x + {k})" for k in range(20)) + ")**30", "limit"),
        ("y ~ " + ":".join(f"C(x > 2.{k})" for k in range(10)), "crosses 10 factors"),
        ("y ~ scale(x, [])", "only constants"),
        ("y ~ C(x):C(z)", "3,600 parameters"),
        ("y ~ " + "(" * 200 + "x" + ")" * 200, "limit"),
    ],
)
def test_formulas_that_are_refused(frame, formula, message):
    with pytest.raises(InputError, match=message):
        build_design(formula, frame)


@pytest.mark.parametrize(
    "name", ["sigma", "self", "C", "I", "log", "class", "np", "Sum", "_0", "a.b", "a b", "µg", "é"]
)
def test_any_column_name_is_just_a_name(name):
    data = {"y": [1, 2, 3], name.replace("é", "e\u0301"): [1.0, 2.0, 4.0]}
    design = build_design(f"y ~ 0 + {name} + log({name}) + I(`{name}` * 2)", data)
    assert design.names[0] == name
    assert_allclose(design.matrix[2], [4, np.log(4), 8])


def test_names_and_values_that_look_like_code_stay_text():
    design = build_design("y ~ .", {"y": [1, 2, 3], "exit(1)": ["1/0", "{x}", "1/0"]})
    assert design.names == ("Intercept", "exit(1)[T.{x}]")


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, dict])
def test_a_stray_word_never_makes_a_factor(convert):
    data = convert({"y": [1, 2, 3, 4], "x": ["1.5", "2", "<0.1", "2"]})
    with pytest.raises(InputError, match=r"'<0\.1' in row 3"):
        build_design("y ~ x", data)
    assert build_design("y ~ C(x)", data).names == ("Intercept", "C(x)[T.2]", "C(x)[T.<0.1]")


@pytest.mark.parametrize(
    "cells", [[" 1.5", "NA", "1,200.5"], ["1,5", "", "1.200,5"], ["1,5", ".", "1 200,5"], [1.5, None, "1200.5"]]
)
def test_numbers_held_as_text(cells):
    assert_array_equal(build_design("~ 0 + x", {"x": cells}).matrix[:, 0], [1.5, 1200.5])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,021", "1,017"], "decimal mark"),
        (["1.021", "4,5"], "decimal mark"),
        (["5%", "7%"], "'5%' in row 1"),
        (["AA", "Aa", "aa"], "other case"),
        (["a", "a"], "in every row"),
        ([1, np.inf], "inf in row 2"),
        ([None, None], "Every row"),
    ],
)
def test_columns_that_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        build_design("~ x", {"x": cells})


@pytest.mark.parametrize("labels", [["1_1", "11", "1_2"], [str(10**17 + k) for k in range(3)], ["1.1", "1.10", "2"]])
def test_distinct_group_labels_stay_distinct(labels):
    assert build_design("~ (1 | g)", {"g": labels}).random[0].size == 3


def test_a_plain_job_imports_neither_pandas_nor_formulaic():
    script = (
        "import sys; from rootstar import datasets; from rootstar.data import files;"
        "from rootstar.formula import design;"
        "design.build_design('y ~ trt * C(week) + (1 | ID)', files.read_table(datasets.path('bacteria')));"
        "print({'pandas', 'formulaic'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("name", datasets.NAMES)
def test_each_data_set_describes_its_columns_and_size(name):
    load = getattr(datasets, name)
    assert all(f"`{column}`" in load.__doc__ for column in load())
    assert len(load()) == len(datasets.path(name).read_text().splitlines()) - 1
