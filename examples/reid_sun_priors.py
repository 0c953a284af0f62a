"""Table 1 and Figures 1 to 3 of Reid and Sun (2010), on assessing sensitivity to priors.

It prints the table, and writes reid_sun_figure_1.png to reid_sun_figure_3.png in the current directory.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import rootstar as rs


def circle(size):
    """Independent N(mu_i, 1) observations of length 5, with the length of mu as the interest."""
    y = np.array([5.0] + [0.0] * (size - 1))
    fit = rs.fit_distribution(lambda p: stats.norm(p["mu"], 1), y, start={"mu": y + 0.1})
    return fit.infer(lambda p: (p["mu"] ** 2).sum() ** 0.5)


def table_1():
    exact = np.array([0.99, 0.95, 0.75, 0.5, 0.25, 0.05, 0.01])
    print("Table 1: the r* survivor function at the exact quantiles of the flat posterior")
    print("exact ", *(f"{area:8.5f}" for area in exact))
    for size in (5, 10, 20):
        quantiles = np.sqrt(stats.ncx2(size, 25).isf(exact))
        print(f"k = {size:<2}", *(f"{area:8.5f}" for area in circle(size).posterior("flat", "rstar").sf(quantiles)))


def figure_1():
    figure, ax = plt.subplots(layout="constrained")
    psi = np.linspace(2, 9, 71)
    ax.plot(psi, stats.norm.cdf(5 - psi), color="black", label="r")
    for colour, size in zip(("C0", "C1", "C2"), (2, 5, 10)):
        length = circle(size)
        ax.plot(psi, length.posterior("flat", "rstar").sf(psi), "--", color=colour, label=f"survivor, k = {size}")
        ax.plot(psi, length.pvalue_function(psi, "rstar")["pvalue"], color=colour, label=f"p-value, k = {size}")
        for exact in (stats.ncx2(size, 25).sf(psi[::5] ** 2), stats.ncx2(size, psi[::5] ** 2).cdf(25)):
            ax.plot(psi[::5], exact, ".", color=colour)
    ax.set(xlabel="length of mu", ylabel="probability", title="The normal circle: r* (lines) and exact (dots)")
    ax.legend(frameon=False)
    return figure


def figure_2():
    panels = {
        "Independent normal": {f"tau^2 = {square}": rs.priors.normal("mu", square**0.5) for square in (1, 4, 16)},
        "With a common mean": {"without": rs.priors.normal("mu", 2), "with": rs.priors.common_mean("mu", 2)},
        "Gamma precision, infinite scale": {
            **{f"shape {shape}": rs.priors.gamma_precision("mu", shape, np.inf) for shape in (0, 1, 2)},
            "shape 0, common mean": rs.priors.hierarchical("mu", 0, np.inf),
        },
    }
    figure, axes = plt.subplots(1, 3, figsize=(12, 4), sharey=True, layout="constrained")
    length = circle(10)
    for ax, (title, priors) in zip(axes, panels.items()):
        ratios = length.prior_ratios({"matching": "matching", **priors}, np.linspace(2, 8, 25))
        ratios.plot(ax=ax, style=["k-"] + ["--"] * len(priors), title=title, xlabel="length of mu")
    axes[0].set_ylabel("log prior ratio")
    return figure


def figure_3():
    urine = rs.datasets.urine()
    fit = rs.fit("r ~ gravity + ph + osmo + cond + urea + calc", urine, family="binomial")
    figure, axes = plt.subplots(1, 3, figsize=(12, 4), sharey=True, layout="constrained")
    psi = np.linspace(0.01, 0.99, 99)
    # The paper gives only the fitted probabilities. These rows have them.
    for ax, row in zip(axes, (57, 49, 39)):
        probability = fit.infer(rs.mean_at(urine.drop(columns="r").iloc[row - 1].to_dict()))
        ax.plot(psi, probability.pvalue_function(psi, "rstar")["pvalue"], "k-", label="frequentist r*")
        ax.plot(psi, probability.pvalue_function(psi, "profile")["pvalue"], "--", label="r")
        ax.plot(psi, probability.posterior("flat", "rstar").sf(psi), ":", label="flat prior")
        ax.plot(psi, probability.posterior("matching", "rstar").sf(psi), "-.", label="matching prior")
        ax.set(xlabel="probability of crystals", title=f"Row {row}: estimate {probability.estimate:.2f}")
    axes[0].set_ylabel("p-value or survivor function")
    axes[0].legend(frameon=False)
    return figure


if __name__ == "__main__":
    table_1()
    for number, draw in enumerate((figure_1, figure_2, figure_3), 1):
        draw().savefig(f"reid_sun_figure_{number}.png")
