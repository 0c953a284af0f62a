"""Small designs with known truths, for measuring how often each method's limits miss."""

from typing import NamedTuple

import numpy as np

import rootstar as rs


class Design(NamedTuple):
    label: str
    family: str
    formula: str
    rows: int
    at: dict
    interest: object
    options: dict = {}  # noqa: RUF012

    def plan(self):
        rng, index = np.random.default_rng(1), np.arange(self.rows)
        data = {"x": np.linspace(-1, 1, self.rows), "g": index % 2, "dose": 2.0 ** (index % 5), "batch": index // 4}
        data |= {name: rng.standard_normal(self.rows) for name in ("u", "v", "w")}
        data["variance"] = np.geomspace(0.05, 0.4, self.rows)
        return rs.plan(self.formula, data, self.family, at=self.at, **self.options).infer(self.interest)


LINE = {"Intercept": 0.0, "x": 1.0}
WIDE = {**LINE, "u": 0.5, "v": -0.3, "w": 0.0}
MANY, SIGMA = "~ x + u + v + w", {"sigma": 1.0}
ONE = {"Intercept": 0.0, **SIGMA}
BATCHES = "~ x + (1 | batch)"
DECAY = {"a": 5.0, "b": 0.2, "sigma": 0.3}

CONTINUOUS = [
    Design("slope", "normal", MANY, 10, WIDE | SIGMA, "x"),
    Design("sigma", "normal", MANY, 10, WIDE | SIGMA, "sigma"),
    Design("95% quantile", "normal", "~ 1", 6, ONE, rs.quantile_at(0.95)),
    Design("mean over sigma", "normal", "~ 1", 8, ONE | {"Intercept": 1.0}, "Intercept / sigma"),
    Design("ratio of coefficients", "normal", "~ x", 8, {"Intercept": 1.0, "x": 3.0, **SIGMA}, "-Intercept / x"),
    Design("decay rate", "normal", "~ a * exp(-b * dose)", 10, DECAY, "b"),
    Design("sigma of a decay curve", "normal", "~ a * exp(-b * dose)", 10, DECAY, "sigma"),
    Design("shape", "gamma", "~ 1", 5, {"Intercept": 0.0, "shape": 2.0}, "shape"),
    Design("slope", "gamma", "~ x", 10, LINE | {"shape": 2.0}, "x"),
    Design("shape, five coefficients", "gamma", MANY, 15, WIDE | {"shape": 3.0}, "shape"),
    Design("mean", "inverse_gaussian", "~ 1", 10, {"Intercept": 0.0, "shape": 4.0}, rs.mean_at({})),
    Design("slope", "beta", "~ x", 10, LINE | {"precision": 15.0}, "x"),
    Design("precision", "beta", "~ x", 10, LINE | {"precision": 15.0}, "precision"),
    Design("slope, 4 df", "student_t", "~ x", 12, LINE | SIGMA, "x", {"df": 4}),
    Design("location", "cauchy", "~ 1", 10, ONE, "Intercept"),
    Design("sigma", "logistic_errors", "~ x + u", 10, LINE | SIGMA | {"u": 0.5}, "sigma"),
    Design("100-year level", "gumbel", "~ 1", 8, ONE, rs.quantile_at(0.99)),
    Design("slope", "huber", "~ x", 12, LINE | SIGMA, "x"),
    Design("20-year level", "gev", "~ 1", 40, ONE | {"xi": 0.1}, rs.quantile_at(0.95)),
    Design("rate", "exponential", "~ 1", 3, {"Intercept": 0.0}, "exp(-Intercept)"),
    Design("B10", "weibull", "~ 1", 5, ONE, rs.quantile_at(0.1)),
    Design("B10, 4 failures", "weibull", "~ 1", 20, ONE, rs.quantile_at(0.1), {"stop_failures": 4}),
    Design("mean", "lognormal", "~ 1", 8, ONE, rs.mean_at({})),
    Design("survival", "loglogistic", "~ x", 12, LINE | SIGMA, rs.survival_at(2, {"x": 0.5})),
    Design("batch SD", "normal", BATCHES, 24, LINE | SIGMA | {"sd_batch": 1.0}, "sd_batch"),
    Design("mean of batches", "normal", "~ 1 + (1 | batch)", 24, ONE | {"sd_batch": 1.0}, "Intercept"),
    Design(
        "meta-analysis mean", "normal", "~ 1", 8, {"Intercept": 0.0, "tau": 0.6}, "Intercept", {"variances": "variance"}
    ),
    Design("meta-analysis tau", "normal", "~ 1", 8, {"Intercept": 0.0, "tau": 0.6}, "tau", {"variances": "variance"}),
    Design("AR(1) rho", "normal", "~ 1", 25, ONE | {"rho": 0.4}, "rho", {"correlation": "ar1"}),
]
DOSES = {"Intercept": -2.0, "log(dose)": 1.5}
STRATA = {"Intercept": -0.5, "g": 1.0, **{f"C(batch)[T.{level}]": 0.3 * (level % 3 - 1) for level in range(1, 10)}}
DISCRETE = [
    Design("slope", "binomial", "~ x", 15, LINE | {"x": 1.5}, "x"),
    Design("slope, five coefficients", "binomial", MANY, 30, WIDE, "x"),
    Design("slope, often separated", "binomial", "~ x", 15, LINE | {"x": 5.0}, "x"),
    Design("probability", "binomial", MANY, 40, WIDE, rs.mean_at({"x": 1, "u": 1, "v": 0, "w": 0})),
    Design(
        "LD50, 6 animals a dose", "binomial", "~ log(dose)", 5, DOSES, rs.effective_dose(0.5, "dose"), {"trials": 6}
    ),
    Design(
        "LD90, 6 animals a dose", "binomial", "~ log(dose)", 5, DOSES, rs.effective_dose(0.9, "dose"), {"trials": 6}
    ),
    Design("probit slope", "binomial", "~ x + u", 20, LINE | {"u": 0.5}, "x", {"link": "probit"}),
    Design("probit, often separated", "binomial", "~ x + u", 15, LINE | {"x": 2.5, "u": 0.5}, "x", {"link": "probit"}),
    Design("cloglog slope", "binomial", "~ x + u", 20, LINE | {"u": 0.5}, "x", {"link": "cloglog"}),
    Design("log link slope", "binomial", "~ x", 30, {"Intercept": -1.0, "x": 0.6}, "x", {"link": "log"}),
    Design("odds ratio, 10 strata", "binomial", "~ C(batch) + g", 40, STRATA, "g", {"trials": 2}),
    Design("slope", "poisson", "~ x + u", 10, LINE | {"u": 0.3}, "x"),
    Design("rare events", "poisson", "~ x + g", 12, LINE | {"Intercept": -0.5, "g": -0.7}, "g"),
    Design("slope", "negative_binomial", "~ x", 15, LINE | {"Intercept": 2.0, "alpha": 0.4}, "x"),
    Design("alpha", "negative_binomial", "~ x", 15, LINE | {"Intercept": 2.0, "alpha": 0.4}, "alpha"),
    Design("slope, litters of 10", "beta_binomial", "~ x", 15, LINE | {"precision": 5.0}, "x", {"trials": 10}),
    Design("batch SD", "binomial", BATCHES, 32, LINE | {"sd_batch": 1.0}, "sd_batch", {"trials": 3}),
    Design("intercept", "poisson", BATCHES, 24, LINE | {"Intercept": 1.0, "sd_batch": 0.6}, "Intercept"),
]
