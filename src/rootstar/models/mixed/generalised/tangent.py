"""What r* needs of the responses that were not seen, without simulating them.

A change of theta carries each response along with it, if the row's pivot and the standardised effects are held fixed.
That gives the directions of Fraser, Reid and Wu's phi, and for counts those of Davison, Fraser and Reid's. By the
envelope theorem, the log-likelihood's slope in a response is the row's own slope at the mode of the effects.
"""

from collections.abc import Callable

import numpy as np

from rootstar.model.base import Canonical
from rootstar.models.mixed.generalised.arrow import Arrow
from rootstar.models.mixed.generalised.axes import Axes, to_entries
from rootstar.models.mixed.generalised.joint import Candidate, JointMode, LoadedRows, along_rows, stacked, summed
from rootstar.models.mixed.generalised.laplace import steps_of
from rootstar.models.mixed.generalised.layout import EffectsLayout
from rootstar.numerics import Array

_POINTS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(3)


def _predictors(mode: JointMode) -> list[Array]:
    return [mode.centre.T, *mode.local.values[1:]]


def canonical(fitted: Array, mode_at: Callable[[Array], tuple[JointMode, Axes]]) -> Canonical:
    anchor, axes = mode_at(fitted)
    layout, size = anchor.layout, anchor.candidate.coefficients.shape[1]
    # An effect is its covariance times this pull. The symmetric root moves it by half the change in that product.
    pull = layout.gather(layout.scatter(layout.matrix[:, None] * anchor.first[0][..., None]))
    ways = anchor.jacobian(axes.slopes.shape[1])
    for index in range(axes.slopes.shape[1]):
        ways[:, :, 0, size + index] = np.vecdot(along_rows(layout.matrix, axes.slopes[:, index]), pull) / 2
    ways *= anchor.candidate.counts
    share = anchor.family.canonical(anchor.candidate.fixed.response, _predictors(anchor))

    def phi(theta: Array) -> tuple[Array, Array]:
        mode, axes = mode_at(theta)
        vector, matrix = share(_predictors(mode))
        values, slopes = (stacked(part, mode.centre.T.shape).swapaxes(0, 1) for part in ([vector], matrix))
        jacobian = summed(ways, slopes @ mode.motion[1])
        # Unlike a score, phi has no second derivative here, so each of its rows is carried over as a score is.
        roots = mode.candidate.root.repeat(jacobian.shape[1], axis=0)
        jacobian = to_entries(layout, roots, jacobian.reshape(len(roots), -1))[0].reshape(jacobian.shape)
        return summed(ways, values.mT)[..., 0], jacobian @ axes.chain(size).mT

    return phi


def working_information(layout: EffectsLayout, candidate: Candidate, highest: float) -> Array:
    """The mean, over the effects, of the expected information of a normal mixed model whose rows are as informative.

    It is in the coefficients and the entries of the covariance. Locations level off at `highest`.
    """
    rows = LoadedRows(layout, candidate)
    spread = np.linalg.norm(rows.loadings, axis=2)
    shares = []
    for point in _POINTS:
        location = -np.logaddexp(-rows.offset - point * spread, -highest)
        expected = rows.family.expected(candidate.fixed.response, [location.T, *rows.local.values[1:]])
        shares.append(_as_if_normal(rows, stacked(expected, spread.T.shape).swapaxes(0, 1) * candidate.counts))
    return np.average(shares, 0, _WEIGHTS)


def _as_if_normal(rows: LoadedRows, means: Array) -> Array:
    layout, candidate, size = rows.layout, rows.candidate, rows.candidate.coefficients.shape[1]
    weights, jacobian = means[..., 0, 0], rows.jacobian(len(layout.entries[0]))
    weighted = means @ jacobian
    shared = layout.scatter(rows.loadings[..., None] * weighted[:, :, :1])[:, :, None]
    explained = Arrow(layout, rows.loadings, weights).solve(shared[:, :, 0])[:, :, None]
    information = summed(jacobian, weighted) - summed(shared, explained)

    def slope(root: Array) -> Array:
        """Of half the log-determinant of the responses' covariance, whose concavity is the information on it."""
        loadings = along_rows(layout.matrix, candidate.rotation @ root)
        leaning = np.einsum("nmrs,nms->nmr", Arrow(layout, loadings, weights).covariances(), loadings)
        return np.einsum("nmr,nm,nms->mrs", rows.columns, weights, leaning)[:, *layout.entries]

    here, steps = slope(candidate.root), steps_of(layout, candidate)
    moves = (steps * way for way in np.eye(steps.shape[1])[size:])
    bends = np.stack([here - slope(candidate.moved(layout, move).root) for move in moves], 1) / steps[:, size:, None]
    information[:, size:, size:] = to_entries(layout, candidate.root, here, (bends + bends.mT) / 2)[1]
    return information
