"""How often the 95% limits of dose-response curves miss on each side, in small designs.

    python benchmarks/curve_tails.py [--replicates N] [--seed N] [words of the designs to run ...]

It prints the table of docs/curves.md.
"""

import argparse

import numpy as np

import rootstar as rs

METHODS = ["profile", "auto"]
CURVE = "~ log_logistic(dose)"
DILUTIONS = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30], 2)
EC10 = rs.effective_dose(0.1, "dose", relative=True)


def assay(ec50, sigma, slope=1.2):
    truth = {"bottom": 0, "top": 100, "ec50": ec50, "slope": slope, "sigma": sigma}
    return rs.plan(CURVE, {"dose": DILUTIONS}, at=truth)


def two_compounds():
    data = {"dose": np.tile(DILUTIONS[::2], 2), "compound": np.repeat(["A", "B"], 7)}
    truth = {"bottom": 0, "top": 100, "ec50[A]": 1, "ec50[B]": 3, "slope": -1.2, "sigma": 5}
    return rs.plan(CURVE, data, at=truth, by={"ec50": "compound"})


def mortality(trials):
    truth = {"bottom": 0.1, "ec50": 4, "slope": 2}
    return rs.plan("~ log_logistic(dose, top=1)", {"dose": [0, 1, 2, 4, 8, 16]}, "binomial", at=truth, trials=trials)


DESIGNS = {
    "14 wells, both plateaus: EC50": lambda: assay(2, 5).infer("ec50"),
    "14 wells, both plateaus: slope": lambda: assay(2, 5).infer("slope"),
    "14 wells, both plateaus: EC10": lambda: assay(2, 5).infer(EC10),
    "14 wells, no top plateau: EC50": lambda: assay(20, 5).infer("ec50"),
    "Two compounds in 7 wells each: potency": lambda: two_compounds().infer("ec50[B] / ec50[A]"),
    "6 doses of 20 insects, 10% control mortality: EC50": lambda: mortality(20).infer("ec50"),
    "6 doses of 20 insects, 10% control mortality: slope": lambda: mortality(20).infer("slope"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--replicates", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Design | Profile | Default | Refused | Replicates, seed |\n|---|---|---|---|---|")
    for name, design in DESIGNS.items():
        if any(word in name for word in options.words):
            table = design().coverage(METHODS, replicates=options.replicates, rng=options.seed).table
            cells = [f"{100 * high:.1f} / {100 * low:.1f}" for high, low in table[["too_high", "too_low"]].to_numpy()]
            refused = 100 * table["unanswered"].iloc[-1] / options.replicates
            run = f"{options.replicates:,}, {options.seed}"
            print(f"| {name} | {' | '.join(cells)} | {refused:.1f} | {run} |", flush=True)


if __name__ == "__main__":
    main()
