"""Pierce and Bellio's diagnostic: a nuisance parameter against the interest."""

from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyvander

from rootstar.draws.estimate.curves import Profiles
from rootstar.draws.estimate.log_linear import log_variance_fit
from rootstar.draws.screen.variables import ParameterDraws
from rootstar.errors import NotAvailableError, check_choice
from rootstar.plotting import axes

_MOST_POINTS = 4000


def plot_diagnostic(name: str, parameters: ParameterDraws, logliks: Profiles, nuisance: str | None, ax: Any) -> Any:
    if not (names := parameters.nuisance_names):
        raise NotAvailableError("There are no nuisance parameters to plot.")
    if nuisance is not None:
        check_choice("nuisance parameter", nuisance, names)
    position = logliks.scale.position(parameters.interest)
    inside = (position >= logliks.nodes[0]) & (position <= logliks.nodes[-1])
    interest, columns, basis = parameters.interest[inside], parameters.nuisance[inside], polyvander(position[inside], 3)
    means = np.linalg.lstsq(basis, columns)[0]
    squares = (columns - basis @ means) ** 2
    index = int((squares.mean(0) / columns.var(0)).argmin()) if nuisance is None else names.index(nuisance)
    log_variance = log_variance_fit(basis[:, :3], squares[:, index], np.full(len(basis), 1 / len(basis)))

    nodes = np.linspace(logliks.nodes[0], logliks.nodes[-1], 101)
    values, mean = logliks.scale.value(nodes), polyvander(nodes, 3) @ means[:, index]
    spread = np.exp(polyvander(nodes, 2) @ log_variance / 2)
    ax, some = axes(ax), slice(None, None, 1 + len(interest) // _MOST_POINTS)
    ax.scatter(interest[some], columns[some, index], s=5, color="0.5", alpha=0.3, linewidths=0, rasterized=True)
    (line,) = ax.plot(values, mean, label="conditional mean")
    ax.plot(values, mean + 2 * spread, "--", color=line.get_color(), label="± 2 conditional SD")
    ax.plot(values, mean - 2 * spread, "--", color=line.get_color())
    ax.set_xlabel(name, parse_math=False)
    ax.set_ylabel(names[index], parse_math=False)
    ax.legend(frameon=False)
    return ax
