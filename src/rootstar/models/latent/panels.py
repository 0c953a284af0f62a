"""Adaptive Clenshaw-Curtis quadrature for units of one latent variable, with kinks or several modes."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from rootstar.numerics import Array

_NODES = -np.cos(np.linspace(0, np.pi, 13))
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_WEIGHTS = chebyshev.chebval(1, chebyshev.chebint(_TO_COEFFICIENTS, lbnd=-1))
# The first panels reach sinh(20) spreads from the centre.
_EDGES = np.array([-20, -7, -2.6, -1.4, 0, 1.4, 2.6, 7, 20])
_PARTS, _MOST_SPLITS = 4, 150
TOLERANCE = 1e-7
POINTS = 400
"""About as many as are taken for one kink."""


def log_integrals(log_density: Callable[[Array, Array], Array], count: int, units: int) -> Array:
    """Over the line, for (count, units) densities that are roughly standard. NaN where one is too rough.

    `log_density` takes some of the rows, and points (rows, k, units). Each unit splits its own worst panel in turn.
    """

    def measured(rows: Array, edges: Array) -> Array:
        """For each panel between the edges (rows, units, panels + 1): its ends, and the logs of its mass and error."""
        halves = np.diff(edges)[..., None] / 2
        t = edges[..., :-1, None] + halves * (1 + _NODES)
        logs = log_density(rows, np.sinh(t).reshape(len(rows), units, -1).mT).mT.reshape(t.shape)
        logs = np.fmax(logs + np.log(halves * np.cosh(t)), -1e300)
        heights = np.exp(logs - (top := logs.max(3))[..., None])
        errors = np.abs(heights @ _TO_COEFFICIENTS[-2:].T).sum(3)
        return np.stack([edges[..., :-1], edges[..., 1:], top + np.log(heights @ _WEIGHTS), top + np.log(errors)])

    rows, values = np.arange(count), np.full((count, units), np.nan)
    panels = measured(rows, np.broadcast_to(_EDGES, (count, units, len(_EDGES))))
    for _ in range(_MOST_SPLITS):
        top = panels[2].max(2)
        totals = top + np.log(np.exp(panels[2] - top[..., None]).sum(2))
        is_done = ((panels[3].max(2) - totals < np.log(TOLERANCE)) | (totals < -1e15)).all(1)
        values[rows[is_done]] = np.where(totals > -1e299, totals, -np.inf)[is_done]
        if not (rows := rows[~is_done]).size:
            break
        panels = panels[:, ~is_done]
        worst = panels[3].argmax(2)[None, ..., None]
        low, high = np.take_along_axis(panels[:2], worst, 3)[..., 0]
        parts = measured(rows, np.linspace(low, high, _PARTS + 1, axis=2))
        np.put_along_axis(panels, worst, parts[..., :1], 3)
        panels = np.concatenate([panels, parts[..., 1:]], 3)
    return values
