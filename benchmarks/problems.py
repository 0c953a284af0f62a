"""Seeded small problems across every family and kind of interest, many of them awkward on purpose."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import rootstar as rs

ERRORS = {
    "normal": stats.norm(),
    "student_t": stats.t(4),
    "cauchy": stats.cauchy(),
    "logistic_errors": stats.logistic(),
    "gumbel": stats.gumbel_r(),
    "huber": stats.t(6),
    "gev": stats.genextreme(-0.1),
}
LIFETIMES = {
    "weibull": stats.gumbel_l(),
    "exponential": stats.gumbel_l(),
    "lognormal": stats.norm(),
    "loglogistic": stats.logistic(),
}
MIXED = ("mixed normal", "mixed binomial", "mixed poisson", "mixed negative_binomial", "slopes", "meta", "ar1")
KINDS = (
    *("binomial",) * 5,
    *("poisson", "poisson", "gamma", "inverse_gaussian", "negative_binomial", "beta", "beta_binomial"),
    *ERRORS,
    *LIFETIMES,
    *MIXED,
    *("decay", "control mortality", "distribution", "likelihood"),
)


@dataclass
class Problem:
    label: str
    fit: object
    """Call it for the Fit."""
    interests: list


def responses_of(kind, eta, rng):
    """The response columns and the options of one family, around a linear predictor."""
    rows, probability = len(eta), special.expit(eta)
    if kind in ERRORS:
        y = eta + rng.choice([0.2, 1, 3]) * ERRORS[kind].rvs(rows, random_state=rng)
        return {"y": y}, {"df": 4} if kind == "student_t" else {}
    if kind in LIFETIMES:
        time = np.exp(eta + LIFETIMES[kind].rvs(rows, random_state=rng) * (1 if kind == "exponential" else 0.6))
        end = np.quantile(time, rng.choice([0.3, 0.7, 1]), method="lower") * rng.choice([1, 1.1])
        return {"y": np.minimum(time, end), "seen": (time <= end).astype(int)}, {"event": "seen"}
    if kind == "binomial":
        trials, link = rng.choice([1, 1, 3, 10]), rng.choice(["logit"] * 4 + ["probit", "cloglog", "log", "identity"])
        return {"y": rng.binomial(trials, probability)}, {"trials": int(trials), "link": str(link)}
    if kind == "poisson":
        return {"y": rng.poisson(np.exp(eta))}, {"link": str(rng.choice(["log"] * 4 + ["identity"]))}
    if kind == "negative_binomial":
        return {"y": rng.poisson(np.exp(eta + 1) * rng.gamma(3, 1 / 3, rows))}, {}
    if kind == "beta_binomial":
        return {"y": rng.binomial(8, rng.beta(8 * probability, 8 * (1 - probability)))}, {"trials": 8}
    if kind == "beta":
        return {"y": rng.beta(20 * probability, 20 * (1 - probability)).clip(1e-6, 1 - 1e-6)}, {}
    shape, link = rng.choice([1, 4, 50]), str(rng.choice(["log", "log", "inverse", "identity"]))
    unit = rng.gamma(shape, 1 / shape, rows) if kind == "gamma" else rng.wald(1, 3 * shape, rows)
    return {"y": np.exp(eta / 2) * unit}, {"link": link}


def _regression(kind, rng):
    rows = int(rng.choice([5, 8, 12, 20, 30])) + 20 * (kind == "gev")
    x, z, g = rng.uniform(0.2, 3, rows), rng.standard_normal(rows), np.arange(rows) % 2
    eta = rng.normal(0, 0.7) + rng.normal(0, 1.2) * (x - 1.6) + 0.3 * z + rng.normal(0, 0.7) * g
    responses, options = responses_of(kind, eta, rng)
    unit = rng.choice([1, 1, 1e-4, 1e5])
    terms = ["x", "x + g", "x + g + z"][rng.integers(2 if rows < 8 else 3)]
    data = {"x": x * unit, "z": z, "g": g, **responses}
    others = {name: value for name, value in (("z", 0.5), ("g", 1)) if name in terms}
    at = {"x": 2 * unit, **others}
    interests = ["x", "Intercept", f"exp({unit} * x)", "-Intercept / x", "<last>", "Intercept * x"]
    opaque = lambda p: math.atan(p["Intercept"] + unit * p["x"]), lambda p: p["Intercept"] + math.exp(unit * p["x"])
    interests.append(opaque[rows % 5 == 0])
    if kind in ERRORS or kind in LIFETIMES:
        interests += [rs.quantile_at(0.1, at)] * 2
    if kind in LIFETIMES:
        interests.append(rs.survival_at(1.0, at))
    elif kind not in ERRORS:
        interests += [rs.mean_at(at), rs.effective_dose(0.5, "x", others)]
    label = f"{kind} {options} y ~ {terms}, n = {rows}"
    return Problem(label, lambda: rs.fit(f"y ~ {terms}", data, family=kind, **options), interests)


def _mixed(kind, rng):
    clusters, size = int(rng.choice([4, 6, 10])), int(rng.choice([3, 5]))
    g = np.repeat(np.arange(clusters), size)
    x, sd = rng.standard_normal(len(g)), rng.choice([0, 0.5, 1.5])
    eta = 0.5 * x + sd * rng.standard_normal(clusters)[g]
    data, formula, options = {"x": x, "g": g, "y": eta + rng.standard_normal(len(g))}, "y ~ x + (1 | g)", {}
    interests = ["x", "Intercept", "sd_g", "sd_g"]
    if kind == "meta":
        variances = rng.uniform(0.05, 1, clusters)
        data = {"y": rng.normal(0, np.sqrt(variances + sd**2)), "v": variances}
        formula, options, interests = "y ~ 1", {"variances": "v"}, ["Intercept", "tau"]
    elif kind == "ar1":
        data["y"] = np.convolve(data["y"], 0.6 ** np.arange(8))[: len(g)]
        formula, options, interests = "y ~ x", {"correlation": "ar1"}, ["rho", "x", "Intercept"]
    elif kind == "slopes":
        data["y"] += x * rng.normal(0, 0.7, clusters)[g]
        formula, interests = "y ~ x + (1 + x | g)", [*interests, "<last>"]
    elif kind == "mixed normal":
        interests.append("sd_g**2 / (sd_g**2 + sigma**2)")
    else:
        responses, options = responses_of(kind.split()[1], eta, rng)
        data, options = data | responses, {**options, "family": kind.split()[1], "link": None}
    return Problem(f"{kind}, {clusters} of {size}", lambda: rs.fit(formula, data, **options), interests)


def _nonlinear(kind, rng):
    dose = np.repeat([0, 0.5, 1, 2, 4, 8], rng.integers(1, 4))
    if kind == "decay":
        data = {"dose": dose, "y": 5 * np.exp(-0.4 * dose) + rng.normal(0, rng.choice([0.1, 0.6]), len(dose))}
        formula, options = "y ~ a * exp(-b * dose)", {"start": {"a": 3, "b": 1}}
        interests = ["a", "b", "log(2) / b", "sigma", rs.mean_at({"dose": 3})]
    else:
        data = {"dose": dose, "y": rng.binomial(20, 0.1 + 0.9 * dose**2 / (4 + dose**2))}
        formula = "y ~ c + (1 - c) * expit(a + b * log(dose))"
        options = {"family": "binomial", "trials": 20, "start": {"a": 0, "b": 1, "c": 0.2}, "bounds": {"c": (0, 1)}}
        interests = ["b", "c", "exp(-a / b)", rs.effective_dose(0.6, "dose")]
    return Problem(f"{kind}, n = {len(dose)}", lambda: rs.fit(formula, data, **options), interests)


def _user_written(kind, rng):
    if kind == "distribution":
        y, start, bounds = rng.weibull(1.5, rng.integers(4, 15)), {"a": 1, "b": 1}, {"a": (0, None), "b": (0, None)}

        def fit():
            return rs.fit_distribution(lambda p: stats.weibull_min(p["a"], scale=p["b"]), y, start, bounds)
    else:
        y = rng.poisson([4 + rng.choice([0, 5]), 12])

        def means(p):
            return np.array([p["a"] + p["b"], 3 * p["b"]])

        def fit():
            return rs.fit_likelihood(
                lambda p, y: special.xlogy(y, means(p)) - means(p),
                y,
                {"a": 2, "b": 3},
                {"a": (0, None), "b": (0, None)},
                lambda p, rng: rng.poisson(means(p)),
            )

    return Problem(f"{kind}, y = {y.round(2)}", fit, ["a", "b", "a + b", "a * b"])


def problem(seed):
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    if kind in MIXED:
        return _mixed(kind, rng)
    if kind in ("decay", "control mortality"):
        return _nonlinear(kind, rng)
    return _user_written(kind, rng) if kind in ("distribution", "likelihood") else _regression(kind, rng)
