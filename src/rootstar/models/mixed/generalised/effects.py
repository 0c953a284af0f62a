"""The fitted random effects: their conditional modes and standard deviations, with the parameters taken as known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rootstar.formula.random_terms import RandomTerm
from rootstar.models.mixed.covariance import Covariance, Kind, effect_scales
from rootstar.models.mixed.generalised.arrow import Arrow
from rootstar.models.mixed.generalised.axes import Axes, EffectsCovariance
from rootstar.models.mixed.generalised.layout import EffectsLayout
from rootstar.models.mixed.reduction import Rows
from rootstar.numerics import Array


def fitted_effects(terms: Sequence[RandomTerm], root: Array, effects: Array, arrow: Arrow) -> list[tuple[Array, Array]]:
    """As `Model.random_effects`, from the standardised `effects` of one data set and the `root` that scales them."""
    modes = arrow.layout.gather(effects)[:, 0] @ root.T
    sds = np.sqrt(np.vecdot(root @ arrow.covariances()[:, 0], root))
    fitted = []
    for term, span in zip(terms, arrow.layout.spans):
        firsts, scales = np.unique(term.codes, return_index=True)[1], effect_scales(term)
        fitted.append((modes[firsts, span] / scales, sds[firsts, span] / scales))
    return fitted


@dataclass(frozen=True, eq=False)
class NormalEffects:
    """`Model.random_effects` for normal responses, which `rows` hold in this `unit`."""

    rows: Rows
    covariance: Covariance
    unit: float

    def __call__(self, theta: Array) -> list[tuple[Array, Array]]:
        rows, layout = self.rows, EffectsLayout.of(self.rows.terms)
        coefficients, working = np.split(theta, [rows.design.shape[1]])
        own = EffectsCovariance(rows.terms, layout, 1.0)
        axes = Axes(own, working[None, -len(own.components) :])
        root = axes.rotation[0] * np.sqrt(np.maximum(axes.variances[0], 0))
        whitened = self._whitened(np.column_stack([rows.response - rows.design @ coefficients, layout.matrix]), working)
        loadings = (whitened[:, 1:] @ root)[:, None]
        arrow = Arrow(layout, loadings, np.ones((len(loadings), 1)))
        effects = arrow.solve(layout.scatter(loadings * whitened[:, :1, None])[..., None])[..., 0]
        return fitted_effects(rows.terms, root * self.unit, effects, arrow)

    def _whitened(self, columns: Array, working: Array) -> Array:
        """Multiplied by what makes the errors independent, with variance 1. A series stays within its groups."""
        rows = self.rows
        if rows.known is not None:
            return columns / np.sqrt(rows.known + working[0])[:, None]
        if rows.times is not None:
            rho = np.tanh(working[self.covariance.indices(Kind.SERIAL)])
            carried = np.append(0, rho ** np.diff(rows.times) * (np.diff(rows.series) == 0))[:, None]
            columns = (columns - carried * np.roll(columns, 1, axis=0)) / np.sqrt(1 - carried**2)
        return columns / np.exp(working[0])
