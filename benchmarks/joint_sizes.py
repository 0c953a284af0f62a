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
    data = {"x": rng.normal(size=10), "z": rng.normal(size=10), "v": rng.uniform(0.05, 0.5, 10)}
    return rs.plan("~ x + z", data, at={"Intercept": 0, "x": 0, "z": 0, "tau": 0.4}, variances="v").test(["x", "z"])


def curve():
    data, truth = {"x": np.repeat([0.5, 1, 2, 4, 8], 2)}, {"top": 10, "half": 2, "sigma": 0.6}
    return rs.plan("~ top * x / (half + x)", data, at=truth).test(["top / half = 5", "top = 10"])


def spreads():
    truth = {"Intercept": 0, "dispersion[Intercept]": 0} | dict.fromkeys(["arm[T.B]", "arm[T.C]", "arm[T.D]"], 1)
    truth |= {f"dispersion[arm[T.{label}]]": 0 for label in "BCD"}
    return rs.plan("~ arm", {"arm": list("ABCD") * 5}, at=truth, dispersion="~ arm").test("dispersion[arm]")


DESIGNS = {
    "Weibull, 18 rows, 3 of 6 slopes": lambda rng: regression(rng, "weibull", 18, 6, 3, at={"sigma": 0.7}),
    "Weibull, 26 rows, 9 of 12 slopes": lambda rng: regression(rng, "weibull", 26, 12, 9, at={"sigma": 0.7}),
    "Lognormal, 4 arms of 6, a third censored": lambda _: arms("lognormal", [6] * 4, 0, {"sigma": 1}, stop_time=1.54),
    "Gamma, 4 arms of 3": lambda _: arms("gamma", [3] * 4, 0, {"shape": 1.5}),
    "Beta, 14 rows, 3 of 4 slopes": lambda rng: regression(rng, "beta", 14, 4, 3, at={"precision": 8}),
    "Student's t on 3 df, 16 rows, 2 of 3 slopes": lambda rng: regression(
        rng, "student_t", 16, 3, 2, at={"sigma": 1}, df=3
    ),
    "Logistic, 36 rows, 3 of 5 slopes": lambda rng: regression(rng, "binomial", 36, 5, 3, -0.4, 0.6),
    "Logistic, 20 rows, 2 of 4 slopes, often separated": lambda rng: regression(rng, "binomial", 20, 4, 2, 0, 1.0),
    "Binary, 3 arms of 12, risk 0.2": lambda _: arms("binomial", [12] * 3, -1.386),
    "Poisson, 4 arms, 3 events expected in each": lambda _: arms("poisson", [3] * 4, 0),
    "Negative binomial, 3 arms of 6": lambda _: arms("negative_binomial", [6] * 3, 1.5, {"alpha": 0.4}),
    "Michaelis-Menten, 10 rows, 2 curved constraints": lambda _: curve(),
    "Equal variances, 4 arms of 5": lambda _: spreads(),
    "12 equal clusters in 3 arms, ICC 0.08": lambda _: clusters("normal", [5] * 12, {"sd_cluster": 0.3, "sigma": 1}),
    "9 unequal clusters in 3 arms, ICC 0.2": lambda _: clusters(
        "normal", [2, 9, 4, 7, 3, 12, 5, 6, 3], {"sd_cluster": 0.5, "sigma": 1}
    ),
    "Meta-regression, 10 studies, 2 moderators": moderators,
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
