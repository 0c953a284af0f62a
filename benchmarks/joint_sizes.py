"""The size of the joint tests on small designs, as a table for the manual.

    python benchmarks/joint_sizes.py [--replicates 4000] [--seed 1] [name ...]

Each design is planned with the hypothesis true, and `power` counts how often each method rejects it at 5%.
"""

import argparse
import time

import numpy as np

import rootstar as rs


def regression(rng, family, rows, slopes, tested, intercept=0.0, others=0.3, **options):
    """Normal covariates, of which the first `tested` have no effect."""
    data = {f"x{index}": rng.normal(size=rows) for index in range(slopes)}
    truth = {name: 0.0 if index < tested else others for index, name in enumerate(data)}
    truth |= {"Intercept": intercept, **options.pop("at", {})}
    return rs.plan(f"~ {' + '.join(data)}", data, family, at=truth, **options).test(list(data)[:tested])


def arms(family, sizes, intercept, at=(), **options):
    labels = np.repeat(list("ABCDEF")[: len(sizes)], sizes)
    truth = {"Intercept": intercept, **{f"arm[T.{label}]": 0 for label in np.unique(labels)[1:]}, **dict(at)}
    return rs.plan("~ arm", {"arm": labels}, family, at=truth, **options).test("arm")


def clusters(family, sizes, at, **options):
    """The clusters take the three arms in turn."""
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    data = {"cluster": cluster, "arm": np.array(list("ABC"))[cluster % 3]}
    truth = {"Intercept": 0, "arm[T.B]": 0, "arm[T.C]": 0, **at}
    return rs.plan("~ arm + (1 | cluster)", data, family, at=truth, **options).test("arm")


def moderators(rng):
    data = {"x": rng.normal(size=12), "z": rng.normal(size=12), "v": rng.uniform(0.03, 0.3, 12)}
    return rs.plan("~ x + z", data, at={"Intercept": 0, "x": 0, "z": 0, "tau": 0.35}, variances="v").test(["x", "z"])


def decay():
    data, truth = {"t": np.arange(11.0)}, {"floor": 1, "drop": 4, "rate": 0.5, "sigma": 0.25}
    return rs.plan("~ floor + drop * exp(-rate * t)", data, at=truth).test(["drop * rate = 2", "drop / floor = 4"])


def spreads():
    truth = {"Intercept": 0, "dispersion[Intercept]": 0, "arm[T.B]": 1, "arm[T.C]": 2}
    truth |= {f"dispersion[arm[T.{label}]]": 0 for label in "BC"}
    data = {"arm": np.repeat(list("ABC"), [4, 6, 9])}
    return rs.plan("~ arm", data, at=truth, dispersion="~ arm").test("dispersion[arm]")


SPREAD = {"sd_cluster": 0.4, "sigma": 1}
DESIGNS = {
    "Weibull, 16 rows, 3 of 4 slopes": lambda rng: regression(rng, "weibull", 16, 4, 3, at={"sigma": 0.5}),
    "Gumbel, 24 rows, 7 of 10 slopes": lambda rng: regression(rng, "gumbel", 24, 10, 7, at={"sigma": 1}),
    "Log-logistic, 3 arms of 7, 40% censored": lambda _: arms("loglogistic", [7] * 3, 0, {"sigma": 1}, stop_time=1.5),
    "Gamma, 5 arms of 4": lambda _: arms("gamma", [4] * 5, 0, {"shape": 3}),
    "Beta, 3 arms of 4": lambda _: arms("beta", [4] * 3, -1, {"precision": 12}),
    "Student's t on 5 df, 13 rows, 3 slopes": lambda rng: regression(rng, "student_t", 13, 3, 3, at={"sigma": 1}, df=5),
    "Exponential decay, 11 rows, 2 curved constraints": lambda _: decay(),
    "Equal variances, arms of 4, 6 and 9": lambda _: spreads(),
    "Probit, 45 rows, 4 of 6 slopes": lambda rng: regression(rng, "binomial", 45, 6, 4, 0.2, 0.4, link="probit"),
    "Logistic, 24 rows, 3 of 5 slopes": lambda rng: regression(rng, "binomial", 24, 5, 3, -0.3, 0.8),
    "Binary, 4 arms of 10, risk 0.3": lambda _: arms("binomial", [1] * 4, -0.847, trials=10),
    "Poisson, 3 arms, 4 events expected in each": lambda _: arms("poisson", [1] * 3, np.log(4)),
    "Negative binomial, 4 arms of 5": lambda _: arms("negative_binomial", [5] * 4, 2, {"alpha": 0.6}),
    "9 equal clusters in 3 arms, ICC 0.14": lambda _: clusters("normal", [6] * 9, SPREAD),
    "12 unequal clusters in 3 arms, ICC 0.14": lambda _: clusters(
        "normal", [4, 10, 6, 3, 8, 5, 12, 4, 7, 6, 3, 9], SPREAD
    ),
    "Logistic, 20 rows, 2 of 4 slopes, often separated": lambda rng: regression(rng, "binomial", 20, 4, 2, 0, 1.0),
    "Gamma, 9 clusters in 3 arms": lambda _: clusters("gamma", [5] * 9, {"sd_cluster": 0.3, "shape": 5}, link="log"),
    "Binary, 12 clusters in 3 arms": lambda _: clusters("binomial", [12] * 12, {"sd_cluster": 0.6}),
    "Meta-regression, 12 studies, 2 moderators": moderators,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the designs whose names hold one of these")
    parser.add_argument("--replicates", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print("| Design | Wald | Likelihood ratio | Default | Simulated | Seconds |\n|---|---|---|---|---|---|")
    for name, design in DESIGNS.items():
        if options.names and not any(part in name for part in options.names):
            continue
        start, test = time.perf_counter(), design(np.random.default_rng(options.seed))
        study = test.power(["wald", "profile", "auto"], options.replicates, rng=options.seed)
        rates = " | ".join(f"{100 * rate:.1f}" for rate in study.table["power"])
        simulated = study.study.rows[-1].formulas.get("calibrated", 0)
        print(f"| {name} | {rates} | {simulated:.0%} | {time.perf_counter() - start:.0f} |", flush=True)


if __name__ == "__main__":
    main()
