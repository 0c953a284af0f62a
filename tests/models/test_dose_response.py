"""log_logistic, by= and effective doses, against the same curves written out, and against brute force."""

import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats

import rootstar as rs
from rootstar.numerics import differences, quietly

DOSE = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30], 2)
NOISE = np.random.default_rng(0).normal(size=(3, 14))
WRITTEN = "y ~ lo + (hi - lo) / (1 + (e / dose)**b)"
INSECTS = {"dose": [0, 1, 2, 4, 8, 64], "dead": [2, 3, 6, 12, 17, 19]}


def curve(dose, bottom=1.0, top=5.0, ec50=2.0, slope=1.3):
    with quietly():
        return bottom + (top - bottom) / (1 + (ec50 / np.asarray(dose, float)) ** slope)


def assay(slope=1.3):
    return {"dose": DOSE, "y": curve(DOSE, slope=slope) + 0.15 * NOISE[0]}


def compounds():
    y = [curve(DOSE, ec50=ec50) + 0.15 * noise for ec50, noise in zip((0.2, 2, 9), NOISE)]
    return {"dose": np.tile(DOSE, 3), "y": np.concatenate(y), "compound": np.repeat(list("ABC"), 14)}


def edges(inference, method="auto"):
    return np.ravel(inference.interval(method=method).pieces)


@pytest.mark.parametrize("slope", [1.3, -1.3])
@pytest.mark.parametrize(("molar", "unit"), [(1, 1), (1e-9, 1e6), (1e5, 1e-7)])
def test_it_starts_itself_in_any_units_and_either_direction(slope, molar, unit):
    data = assay(slope)
    expected = optimize.curve_fit(curve, DOSE, data["y"], [1, 5, 2, slope], xtol=1e-12, ftol=1e-12)[0]
    fit = rs.fit("y ~ log_logistic(dose)", {"dose": DOSE * molar, "y": data["y"] * unit})
    assert list(fit.params.values())[:4] == approx(expected * [unit, unit, molar, 1], rel=1e-5)
    written = rs.fit(WRITTEN, data, start=dict(zip(["lo", "hi", "e", "b"], expected)))
    assert edges(fit.infer("ec50")) / molar == approx(edges(written.infer("e")), rel=1e-3)


def test_standard_errors_are_those_of_least_squares():
    covariance = optimize.curve_fit(curve, DOSE, assay()["y"], [1, 5, 2, 1.3])[1]
    fit = rs.fit("y ~ log_logistic(dose)", assay())
    errors = [fit.infer(name).standard_error for name in fit.names[:4]]
    assert errors == approx(np.sqrt(covariance.diagonal()), rel=1e-3)


def test_a_corner_that_nothing_reaches_gives_students_limits():
    data = {"dose": DOSE, "y": DOSE + NOISE[0]}
    cornered = rs.fit("y ~ a + maximum(b * dose, -1000)", data, start={"a": 0, "b": 1})
    assert edges(cornered.infer("b")) == approx(edges(rs.fit("y ~ dose", data).infer("dose")), rel=1e-6)


def test_the_top_cannot_pass_for_the_bottom():
    fit = rs.fit("y ~ log_logistic(dose)", assay())
    assert fit.infer("top").test(fit.params["bottom"], method="profile").statistic > 5
    for noise in NOISE:
        flat = rs.fit("y ~ log_logistic(dose)", {"dose": DOSE, "y": noise})
        assert flat.infer("top - bottom").test(-0.5, method="profile").statistic > 10


def test_a_part_can_be_fixed_or_written_out():
    fixed = rs.fit("y ~ log_logistic(dose, bottom=1, slope=1)", assay())
    written = rs.fit("y ~ 1 + (hi - 1) * dose / (e + dose)", assay(), start={"hi": 4, "e": 1})
    assert fixed.names == ("top", "ec50", "sigma")
    assert edges(fixed.infer("ec50"), "profile") == approx(edges(written.infer("e"), "profile"), rel=1e-4)
    logged = rs.fit("y ~ log_logistic(dose, ec50=10**m)", assay(), start={"m": 0})
    assert 10 ** logged.params["m"] == approx(rs.fit("y ~ log_logistic(dose)", assay()).params["ec50"])


def test_it_starts_itself_inside_a_logarithm():
    fit = rs.fit("log(y) ~ log(log_logistic(dose))", assay())
    lognormal = rs.fit("y ~ log(log_logistic(dose))", assay(), family="lognormal")
    assert list(fit.params.values()) == approx(list(lognormal.params.values()), rel=1e-5)
    assert fit.params["ec50"] == approx(2, rel=0.2)


def test_with_its_asymptotes_fixed_it_is_a_logistic_regression():
    data, options = {"dose": [1, 2, 4, 8], "dead": [1, 6, 12, 17]}, {"family": "binomial", "trials": 20}
    fit, plain = (
        rs.fit("dead ~ log_logistic(dose, bottom=0, top=1)", data, **options),
        rs.fit("dead ~ log(dose)", data, **options),
    )
    for target in (rs.effective_dose(0.9, "dose"), rs.effective_dose(0.5, "dose", relative=True)):
        assert edges(fit.infer(target), "rstar") == approx(edges(plain.infer(target), "rstar"), rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "start", "name", "edge"),
    [
        ("dead ~ log_logistic(dose)", None, "top", 1),
        ("dead ~ c + (d - c) * expit(a + b * log(dose))", {"c": 0.1, "d": 0.9, "a": 0, "b": 1}, "d", 1),
        ("dead ~ c + (1 - c - lapse) * expit(a + b * log(dose))", {"c": 0.1, "lapse": 0.1, "a": 0, "b": 1}, "lapse", 0),
    ],
)
def test_an_asymptote_is_a_probability(formula, start, name, edge):
    fit = rs.fit(
        formula, {"dose": [0, 1, 2, 4, 8], "dead": [2, 3, 4, 7, 14]}, family="binomial", trials=20, start=start
    )
    assert fit.params[name] == edge and edge in edges(fit.infer(name))


def test_a_parameter_for_each_level():
    data = compounds()
    fit = rs.fit("y ~ log_logistic(dose)", data, by={"ec50": "compound"})
    dummies = {name: 1.0 * (data["compound"] == name) for name in "ABC"}
    formula, start = "y ~ log_logistic(dose, ec50=a * A + b * B + c * C)", {"a": 0.2, "b": 2, "c": 9}
    written = rs.fit(formula, data | dummies, start=start)
    assert fit.names == ("bottom", "top", "ec50[A]", "ec50[B]", "ec50[C]", "slope", "sigma")
    assert edges(fit.infer("ec50[C] / ec50[A]")) == approx(edges(written.infer("c / a")), rel=1e-3)
    at_b = fit.infer(rs.effective_dose(0.5, "dose", at={"compound": "B"}, relative=True))
    assert edges(at_b) == approx(edges(fit.infer("ec50[B]")))


def test_every_parameter_by_level_gives_the_separate_fits():
    data, names = compounds(), ["bottom", "top", "ec50", "slope"]
    data["y"][14:28] = 6 - data["y"][14:28]
    fit = rs.fit("y ~ log_logistic(dose)", data, by=dict.fromkeys(names, "compound"), dispersion="~ compound")
    alone = [rs.fit("y ~ log_logistic(dose)", {"dose": DOSE, "y": y}) for y in data["y"].reshape(3, 14)]
    assert fit.loglik == approx(sum(each.loglik for each in alone))
    assert edges(fit.infer("slope[B]"), "rstar") == approx(edges(alone[1].infer("slope"), "rstar"), rel=1e-4)
    theta = fit.estimate.best.theta + 0.05
    with quietly():
        _, *numerical = differences.hessian(lambda at: fit.model.loglik(at[:, 0])[:, None], theta, np.full(15, 1e-3))
        _, score, information = fit.model.derivatives(theta)
    assert score == approx(numerical[0], abs=1e-5) and information == approx(-numerical[1], abs=1e-4)


@pytest.mark.parametrize(("family", "link"), [("gamma", "log"), ("negative_binomial", "log"), ("weibull", None)])
def test_dispersion_with_a_restated_line(family, link):
    rng = np.random.default_rng(1)
    data = {"x": np.linspace(0, 1, 30), "g": list("ab") * 15, "y": 1 + rng.negative_binomial(2, 0.1, 30)}
    options = {"family": family, "link": link, "dispersion": "~ g"}
    curved, plain = rs.fit("y ~ a + b * x", data, start={"a": 1, "b": 1}, **options), rs.fit("y ~ x", data, **options)
    assert list(curved.params.values()) == approx(list(plain.params.values()), rel=1e-4)


@pytest.mark.parametrize("slope", [1.3, -1.3])
def test_a_relative_dose_is_measured_from_the_control(slope):
    fit = rs.fit("y ~ log_logistic(dose)", assay(slope))
    ec10 = fit.infer(rs.effective_dose(0.1, "dose", relative=True))
    assert edges(ec10) == approx(edges(fit.infer(f"ec50 * 9**({-np.sign(slope)} / slope)")), rel=1e-3)
    control = fit.infer(rs.mean_at({"dose": 0}))
    assert edges(control) == approx(edges(fit.infer("bottom" if slope > 0 else "top")))


def test_a_relative_dose_where_the_dose_stands_twice():
    fit = rs.fit("y ~ a + v * dose / (k + dose)", assay(), start={"a": 1, "v": 4, "k": 1})
    assert edges(fit.infer(rs.effective_dose(0.2, "dose", relative=True))) == approx(
        edges(fit.infer("k / 4")), rel=1e-4
    )


def test_a_root_has_the_limits_and_the_posterior_of_its_closed_form():
    x = np.arange(1.0, 11)
    fit = rs.fit("y ~ x + I(x**2)", {"x": x, "y": 12 * x - x**2 + NOISE[0, :10]})
    b, c = "x", "`I(x ** 2)`"
    closed = f"(-{b} + sqrt({b}**2 - 4 * {c} * (Intercept - {{}}))) / (2 * {c})"
    root, written = fit.infer(rs.effective_dose(25, "x")), fit.infer(closed.format(25))
    assert root.estimate == approx(written.estimate) and root.standard_error == approx(written.standard_error)
    assert edges(pickle.loads(pickle.dumps(root))) == approx(edges(written), rel=1e-4)
    assert root.posterior("flat").ppf(0.9) == approx(written.posterior("flat").ppf(0.9), rel=2e-3)
    ratio = fit.infer(rs.effective_dose(30, "x") / rs.effective_dose(25, "x"))
    assert edges(ratio) == approx(edges(fit.infer(f"({closed.format(30)}) / ({closed.format(25)})")), rel=1e-4)


def test_a_dose_that_the_curve_may_never_reach_has_no_upper_limit():
    fit = rs.fit("dead ~ log_logistic(dose)", INSECTS, family="binomial", trials=20)
    assert fit.infer("top").interval().lower < 0.9 < fit.params["top"]
    lower, upper = edges(fit.infer(rs.effective_dose(0.9, "dose")), "profile")

    def misfit(p):
        bottom, top, slope = p
        ec50 = lower / np.exp(special.logit((0.9 - bottom) / (top - bottom)) / slope)
        return -stats.binom.logpmf(INSECTS["dead"], 20, curve(INSECTS["dose"], bottom, top, ec50, slope)).sum()

    held = optimize.minimize(misfit, [0.1, 0.96, 3], method="Nelder-Mead", bounds=[(0, 0.8), (0.901, 1), (0.1, 20)])
    assert upper == np.inf and fit.loglik + held.fun == approx(1.9207, abs=1e-3)


def test_a_plan():
    truth = {"bottom": 1, "top": 5, "ec50[A]": 0.5, "ec50[B]": 2, "ec50[C]": 4, "slope": 1.3, "sigma": 0.1}
    plan = rs.plan("~ log_logistic(dose)", compounds(), at=truth, by={"ec50": "compound"})
    potency = plan.infer("ec50[B] / ec50[A]")
    assert potency.truth == approx(4)
    assert potency.coverage("rstar", replicates=300).table["coverage"].iloc[0] == approx(0.95, abs=0.04)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ log_logistic(dose - 1)", {}, "row 1 has -1"),
        ("y ~ log_logistic(dose, hill=1)", {}, "by name any of"),
        ("y ~ log_logistic(dose, bottom=2, top=1)", {}, "top must be above bottom"),
        ("y ~ log_logistic(dose, ec50=0)", {}, "above 0"),
        ("y ~ log_logistic(dose) + log_logistic(dose)", {}, "one log_logistic"),
        ("y ~ log_logistic(0 * dose + 1)", {}, "1 different dose"),
        ("y ~ log_logistic(dose)", {"by": {"ic50": "compound"}}, "'ic50'"),
        ("y ~ log_logistic(dose)", {"by": "compound"}, "map a parameter to a column"),
        ("y ~ log_logistic(dose)", {"by": {"ec50": "drug"}}, "'drug'"),
        ("y ~ a * dose", {"by": {"a": "compound"}}, "a value in start="),
        ("y ~ dose", {"by": {"a": "compound"}}, "nonlinear formula"),
    ],
)
def test_refusals_name_the_cause(formula, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.fit(formula, compounds(), **options)


def test_doses_that_do_not_exist_are_refused():
    with pytest.raises(rs.NotAvailableError, match="never reaches 9"):
        rs.fit("y ~ log_logistic(dose)", assay()).infer(rs.effective_dose(9, "dose"))
    for formula in ("y ~ dose", "y ~ dose + I(dose**2)"):
        with pytest.raises(rs.NotAvailableError, match="levels off"):
            rs.fit(formula, assay()).infer(rs.effective_dose(0.1, "dose", relative=True))


def twelve_wells(seed):
    rng, dose = np.random.default_rng(seed), np.repeat(np.geomspace(0.1, 30, 6), 2)
    dose[:2] *= seed % 2 == 0
    with np.errstate(divide="ignore"):
        mean = 100 / (1 + (np.exp(rng.uniform(-2.5, 4)) / dose) ** (rng.choice([-1, 1]) * rng.uniform(0.6, 3)))
    return rs.fit("y ~ log_logistic(dose)", {"y": mean + rng.normal(0, rng.uniform(3, 15), 12), "dose": dose})


@pytest.mark.parametrize(("seed", "ec50", "deviance"), [(53, 20, 0), (99, 2.847, 3.15), (413, 0.1197, 2.34)])
def test_a_profile_finds_the_other_mode_in_the_slope(seed, ec50, deviance):
    """The deviances are from a dense grid of slopes. The first is a step between the control and the other doses."""
    assert twelve_wells(seed).infer("ec50").test(ec50, "profile").statistic ** 2 == pytest.approx(deviance, abs=0.05)
