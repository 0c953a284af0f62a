"""How often the 95% limits of the survival, ordinal and distributional models miss on each side, in small designs.

    python benchmarks/model_tails.py [--replicates N] [--seed N] [words of the designs to run ...]

It prints the table of docs/models.md. Cox's model is given real times and censoring, and not its own simulator's.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np

import rootstar as rs

METHODS = ("wald", "profile", "auto")
# From replicates and a seed: the percentages too high and too low for each method, and the percentage refused.
Study = Callable[[int, int], tuple[list[float], float]]


def rows(count: int, slopes: int = 1) -> dict[str, Any]:
    rng = np.random.default_rng(count)
    covariates = {f"x{index}": rng.normal(size=count) for index in range(slopes)}
    return {"arm": 1.0 * (np.arange(count) % 2), "entry": rng.uniform(0, 1.5, count), **covariates}


def cox(
    count: int, slopes: int, effect: float, follow: float, step: float = 0.0, by: float = 0.0, **options: str
) -> Study:
    """Exponential lives, censored uniformly up to `follow`, and rounded up to any `step`.

    The interest is the effect of the arm or, with `by`, the survival past that time in a treated row.
    """
    data = rows(count, slopes) | {"centre": np.arange(count) // 6}
    names = [f"x{index}" for index in range(slopes)]
    hazard = np.exp(effect * data["arm"] + 0.3 * sum(data[name] for name in names))
    hazard = hazard * (1 + data["centre"] % 3 * ("strata" in options))
    row = dict.fromkeys(names, 0.5) | {"arm": 1}
    interest, truth = (rs.survival_at(by, row), np.exp(-by * np.exp(effect + 0.15 * slopes))) if by else ("arm", effect)

    def study(replicates: int, seed: int) -> tuple[list[float], float]:
        rng, scores = np.random.default_rng(seed), []
        for _ in range(replicates):
            life, stop = rng.exponential(size=count) / hazard, rng.uniform(0, follow, count)
            time = np.minimum(life, stop) + data["entry"] * ("entry" in options)
            seen = data | {"time": np.ceil(time / step) if step else time, "event": life < stop}
            try:
                fit = rs.fit(f"time ~ {' + '.join(['arm', *names])}", seen, "cox", event="event", **options)
                inference = fit.infer(interest)
                scores.append([score(inference, truth, method) for method in METHODS])
            except rs.RootstarError:
                continue
        tails = [100 * np.mean(sign * own > 1.959964) for own in np.transpose(scores) for sign in (1, -1)]
        return tails, 100 * (1 - len(scores) / replicates)

    return study


def score(inference: Any, value: float, method: str) -> float:
    """Wald's limits are the whole line at an infinite estimate."""
    is_infinite = inference.estimate_and_error()[1] is None
    return 0.0 if method == "wald" and is_infinite else inference.test(value, method).statistic


def planned(formula: str, data: Any, family: str, interest: Any, at: dict[str, float], **options: Any) -> Study:
    def study(replicates: int, seed: int) -> tuple[list[float], float]:
        inference = rs.plan(formula, data, family, at=at, **options).infer(interest)
        table = inference.coverage(list(METHODS), replicates=replicates, rng=seed).table
        tails = 100 * table[["too_high", "too_low"]].to_numpy().ravel()
        return tails.tolist(), 100 * table["unanswered"].iloc[-1] / replicates

    return study


def cuts(*values: float) -> dict[str, float]:
    return {f"{k}|{k + 1}": value for k, value in enumerate(values, 1)}


def slopes(count: int, value: float = 0.3) -> dict[str, float]:
    return {f"x{index}": value for index in range(count)}


ZEROS, SPREAD = "zero_inflation[Intercept]", "dispersion[Intercept]"
DESIGNS: dict[str, Study] = {
    "Cox: 20 rows, 5 coefficients": cox(20, 4, 1.0, 6),
    "Cox: 40 rows, 10 coefficients, 25 events": cox(40, 9, 0.5, 2),
    "Cox: 16 rows, 1 coefficient, 8 events": cox(16, 0, 0.7, 1.2),
    "Cox: 30 rows, 3 coefficients, tied times": cox(30, 2, 0.7, 4, step=0.2),
    "Cox: 5 strata of 6, late entry": cox(30, 2, 0.7, 4, strata="centre", entry="entry"),
    "Cox survival: 20 rows, 2 coefficients, 50%": cox(20, 1, 0.5, 4, by=0.36),
    "Cox survival: 30 rows, 5 coefficients, 20%": cox(30, 4, 0.5, 3, by=0.54),
    "Cox survival: 24 rows, 1 coefficient, 85%": cox(24, 0, 0.7, 2, by=0.08),
    "Cox survival: 40 rows, late in follow-up, 55%": cox(40, 1, -0.5, 1.2, by=0.85),
    "Ordinal: 20 rows, 4 levels": planned("~ arm", rows(20), "ordinal", "arm", {"arm": 1, **cuts(-1, 0.3, 1.5)}),
    "Ordinal: 30 rows, 5 levels, 5 slopes": planned(
        "~ arm + x0 + x1 + x2 + x3", rows(30, 4), "ordinal", "arm", {"arm": 1.5, **slopes(4, 0.5), **cuts(-1, 0, 1, 2)}
    ),
    "Ordinal: 24 rows, 3 levels, probit": planned(
        "~ arm + x0", rows(24), "ordinal", "x0", {"arm": 0.5, "x0": 0.8, **cuts(-0.3, 0.8)}, link="probit"
    ),
    "Ordinal: 30 rows, a probability": planned(
        "~ x0", rows(30), "ordinal", rs.survival_at(2, {"x0": 1}), {"x0": 1, **cuts(-1.5, 0, 2.5)}
    ),
    "Extra zeros: Poisson, 20 rows": planned(
        "~ arm", rows(20), "poisson", "arm", {"Intercept": 1, "arm": 0.5, ZEROS: -1}, zero_inflation="~ 1"
    ),
    "Extra zeros: Poisson, 25 rows, their probability": planned(
        "~ x0", rows(25), "poisson", ZEROS, {"Intercept": 1, "x0": 0.3, ZEROS: -1.5}, zero_inflation="~ 1"
    ),
    "Extra zeros: Poisson, 30 rows, by arm": planned(
        "~ arm",
        rows(30),
        "poisson",
        "arm",
        {"Intercept": 1, "arm": 0.4, ZEROS: -1.5, "zero_inflation[arm]": 1},
        zero_inflation="~ arm",
    ),
    "Extra zeros: negative binomial, 30 rows": planned(
        "~ arm",
        rows(30),
        "negative_binomial",
        "arm",
        {"Intercept": 1.5, "arm": 0.5, "alpha": 0.4, ZEROS: -1},
        zero_inflation="~ 1",
    ),
    "Dispersion: normal, 5 + 5 rows, the difference": planned(
        "~ arm",
        rows(10),
        "normal",
        "arm",
        {"Intercept": 0, "arm": 1, SPREAD: 0, "dispersion[arm]": 1},
        dispersion="~ arm",
    ),
    "Dispersion: gamma, 15 rows, a trend in shape": planned(
        "~ x0",
        rows(15),
        "gamma",
        "dispersion[x0]",
        {"Intercept": 0, "x0": 1, SPREAD: 1, "dispersion[x0]": 0.5},
        dispersion="~ x0",
    ),
    "Dispersion: negative binomial, 12 + 12 rows": planned(
        "~ arm",
        rows(24),
        "negative_binomial",
        "arm",
        {"Intercept": 2, "arm": 0.5, SPREAD: -1.5, "dispersion[arm]": 1},
        dispersion="~ arm",
    ),
    "Late entry: Weibull, 15 rows, sigma": planned(
        "~ 1", rows(15), "weibull", "sigma", {"Intercept": 0.7, "sigma": 0.4}, entry="entry"
    ),
    "Late entry: Weibull, 20 rows, censored": planned(
        "~ arm + x0",
        rows(20),
        "weibull",
        "arm",
        {"Intercept": 0.7, "arm": 0.3, "x0": 0.2, "sigma": 0.5},
        entry="entry",
        stop_time=2.8,
    ),
    "Late entry: lognormal, 15 rows, the median": planned(
        "~ 1", rows(15), "lognormal", rs.quantile_at(0.5), {"Intercept": 0.5, "sigma": 0.5}, entry="entry"
    ),
    "Detection limit: 12 rows, 31% below, the mean": planned(
        "~ 1", 12, "normal", "Intercept", {"Intercept": 0.5, "sigma": 1}, detection_limit=0
    ),
    "Detection limit: 20 rows, 50% below, the 95th centile": planned(
        "~ 1", 20, "normal", rs.quantile_at(0.95), {"Intercept": 0, "sigma": 1}, detection_limit=0
    ),
    "Detection limit: 20 rows, 3 slopes": planned(
        "~ arm + x0 + x1",
        rows(20, 2),
        "normal",
        "arm",
        {"Intercept": 0, "arm": 1, **slopes(2), "sigma": 1},
        detection_limit=0,
    ),
    "Pareto: 25 rows, xi": planned("~ 1", 25, "generalised_pareto", "xi", {"sigma": 1, "xi": 0.3}),
    "Pareto: 30 rows, the 99th centile": planned(
        "~ 1", 30, "generalised_pareto", rs.quantile_at(0.99), {"sigma": 1, "xi": 0.1}
    ),
    "Pareto: 30 rows, a trend": planned(
        "~ x0", rows(30), "generalised_pareto", "x0", {"sigma": 1, "x0": 0.3, "xi": 0.2}
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--replicates", type=int, default=5_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Design | Wald | Profile | Default | Refused |\n|---|---|---|---|---|")
    for name, study in DESIGNS.items():
        if any(word in name for word in options.words):
            tails, refused = study(options.replicates, options.seed)
            cells = [f"{high:.1f} / {low:.1f}" for high, low in zip(tails[::2], tails[1::2])]
            print(f"| {name} | {' | '.join(cells)} | {refused:.1f} |", flush=True)


if __name__ == "__main__":
    main()
