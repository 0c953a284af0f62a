"""Small designs drawn at random, with known truths. Nobody chooses them, so no rule can have been fitted to them."""

from typing import NamedTuple

import numpy as np

import rootstar as rs

# Each family's further parameter, with the range from which its logarithm is drawn evenly.
FURTHER = {
    "gamma": ("shape", 0.7, 10),
    "inverse_gaussian": ("shape", 3, 30),
    "beta": ("precision", 4, 50),
    "negative_binomial": ("alpha", 0.1, 1),
    "beta_binomial": ("precision", 3, 20),
    **dict.fromkeys(("normal", "student_t", "logistic_errors", "gumbel"), ("sigma", 0.3, 2)),
    **dict.fromkeys(("weibull", "lognormal", "loglogistic"), ("sigma", 0.4, 1.2)),
}
KINDS = {
    "Continuous regressions": ("normal", "gamma", "inverse_gaussian", "beta", "student_t", "logistic_errors", "gumbel"),
    "Censored lifetimes": ("weibull", "lognormal", "loglogistic", "exponential"),
    "Binomial and Poisson": ("binomial", "binomial", "poisson"),
    "Overdispersed counts": ("negative_binomial", "beta_binomial"),
    "Clusters, studies and series": ("normal",),
    "Clustered counts": ("binomial", "poisson"),
    "Ordinal and Cox": ("ordinal", "cox"),
    "A modelled spread": ("normal", "gamma", "weibull", "beta"),
    "Nonlinear curves": ("normal",),
}


class Design(NamedTuple):
    kind: str
    label: str
    inference: object


def curve(rng, between):
    dose = np.repeat(np.geomspace(0.1, 10, rng.integers(5, 9)), rng.integers(1, 4))
    formula, at = [
        ("top * dose / (half + dose)", {"top": 1, "half": between(0.5, 4)}),
        ("bottom + top * exp(-rate * dose)", {"bottom": 0.2, "top": 1, "rate": between(0.2, 2)}),
        ("log_logistic(dose)", {"bottom": 0, "top": 1, "ec50": between(0.5, 2), "slope": between(1, 2)}),
    ][rng.integers(3 if len(dose) > 6 else 2)]
    asked = str(rng.choice(list(at)))
    plan = rs.plan(f"~ {formula}", {"dose": dose}, at=at | {"sigma": between(0.02, 0.1)})
    return f"{formula}, {len(dose)} rows: {asked}", plan.infer(asked)


def design(seed):
    rng = np.random.default_rng([seed, 13])
    kind = list(KINDS)[seed % len(KINDS)]
    family, is_grouped = str(rng.choice(KINDS[kind])), kind.startswith("Cluster")

    def between(low, high):
        return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.2g}")

    if kind == "Nonlinear curves":
        return Design(kind, *curve(rng, between))
    rows = int(between(6, 25) if kind.startswith("Continuous") else between(15, 50))
    names = [f"x{index}" for index in range(rng.integers(1, 3 if is_grouped else 2 + rows // 6))]
    data = {name: rng.standard_normal(rows) for name in names}
    if rng.random() < 0.5:
        data["x0"] = 1.0 * (np.arange(rows) < rows * rng.uniform(0.3, 0.5))
    at = {"Intercept": rng.uniform(0, 1.5 if "binomial" not in family else 1), **{n: rng.normal(0, 0.5) for n in names}}
    formula, options, detail = "~ " + " + ".join(names), {}, ""
    interests = {"slope": "x0", "the slope": "x0", "a mean": rs.mean_at(dict.fromkeys(names, 1.0))}
    if family in FURTHER:
        name, *span = FURTHER[family]
        at[name], interests[name] = between(*span), name
    if family == "binomial":
        link = str(rng.choice(["logit", "logit", "probit", "cloglog"]))
        options = {"trials": int(rng.choice([1, 2, 5])), "link": link}
        at["Intercept"] -= link == "cloglog"
        detail = f" ({options['link']}, of {options['trials']})"
    elif family == "beta_binomial":
        options = {"trials": 10}
    elif family == "student_t":
        options = {"df": 4}
    elif family in ("ordinal", "cox"):
        del at["Intercept"], interests["a mean"]
        cuts = np.sort(rng.uniform(-1.5, 1.5, 3)) + np.array([-0.3, 0, 0.3])
        at |= {f"{level + 1}|{level + 2}": cut for level, cut in enumerate(cuts) if family == "ordinal"}
        options = {"stop_failures": 2 * rows // 3} if family == "cox" else {}
    if kind == "A modelled spread":
        name, interests = FURTHER[family][0], {"slope": "x0", "slope of the spread": "dispersion[x0]"}
        at |= {"dispersion[Intercept]": np.log(at.pop(name)), "dispersion[x0]": rng.normal(0, 0.3)}
        options, detail = {"dispersion": "~ x0"}, " with a modelled spread"
    elif kind.startswith("Continuous") and "sigma" in at:
        interests["95% quantile"] = rs.quantile_at(0.95, dict.fromkeys(names, 1.0))
    if kind == "Censored lifetimes":
        is_timed = rng.random() < 0.5
        stop = {"stop_time": np.exp(at["Intercept"])} if is_timed else {"stop_failures": rows // 2}
        options, detail = stop, " (timed)" if is_timed else f" ({rows // 2} failures)"
        interests["a mean"] = None
        interests["B10"] = rs.quantile_at(0.1, dict.fromkeys(names, 1.0))
    if is_grouped:
        structure = rng.choice(["clusters", "clusters", "studies", "series"]) if family == "normal" else "clusters"
        interests = {"slope": "x0", "intercept": "Intercept"}
        if structure == "clusters":
            count = int(rng.integers(5, 9))
            data["g"] = np.sort(np.r_[np.arange(2 * count) % count, rng.integers(0, count, rows)][:rows])
            formula, at["sd_g"], interests["SD"] = (
                f"{formula} + (1 | g)",
                between(0.3, 1.5) * at.get("sigma", 1),
                "sd_g",
            )
            detail += f" in {count} clusters"
        elif structure == "studies":
            rows //= 3
            data = {name: column[::3][:rows] for name, column in data.items()} | {"v": np.exp(rng.normal(-2, 1, rows))}
            options, at["tau"], interests["tau"], detail = {"variances": "v"}, at.pop("sigma") / 2, "tau", " studies"
        else:
            options, at["rho"], interests["rho"], detail = {"correlation": "ar1"}, rng.uniform(0, 0.8), "rho", " AR(1)"
    asked = str(rng.choice([name for name, interest in interests.items() if interest is not None]))
    label = f"{family}{detail}, {rows} rows, {len(names) + 1} coefficients: {asked.removeprefix('the ')}"
    return Design(kind, label, rs.plan(formula, data, family, at=at, **options).infer(interests[asked]))
