"""The information on the standardised effects, I + A'WA, factorised by eliminating the inner ones."""

from __future__ import annotations

import numpy as np

from rootstar.models.mixed.generalised.layout import EffectsLayout
from rootstar.numerics import Array
from rootstar.numerics.linalg import outer, times

_SMALL = 4


def _inverse_root(matrices: Array) -> Array:
    """The upper triangle R with R R' the inverse. It is NaN where a matrix is not positive definite."""
    if (size := matrices.shape[-1]) > _SMALL:
        try:
            return np.linalg.inv(np.linalg.cholesky(matrices)).mT
        except np.linalg.LinAlgError:
            pass
    root = np.zeros_like(matrices)
    for k in range(size):
        pivot = matrices[..., k, k]
        if k:
            shares = times(root[..., :k, :k].mT, matrices[..., :k, k])
            pivot = pivot - np.vecdot(shares, shares)
            root[..., :k, k] = -times(root[..., :k, :k], shares) / np.sqrt(pivot)[..., None]
        root[..., k, k] = 1 / np.sqrt(pivot)
    return root


class Arrow:
    """`loadings` (rows, m, columns) are the entries of A, and `weights` (rows, m) those of W.

    An effect with this information is, for standard normal x and y, `outer_root @ x` if it is outer, and if it is
    inner, `inner_root @ y` less `pull` times the outer ones.
    """

    def __init__(self, layout: EffectsLayout, loadings: Array, weights: Array) -> None:
        self.layout, self.loadings, size = layout, loadings, layout.inner
        inner = loadings[..., :size]
        self.inner_root = _inverse_root(layout.by_group(outer(inner * weights[..., None], inner)) + np.eye(size))
        if not layout.outer:
            self.outer_root = np.empty((layout.unit_count, weights.shape[1], 0, 0))
            self.pull = np.empty((*self.inner_root.shape[:3], 0))
            return
        others = loadings[..., size:].mT
        weighted = others * weights[:, None]
        crossed = np.moveaxis(layout.by_crossing(weighted[..., None] * inner[:, None]), 1, 3)
        whitened = self.inner_root.mT @ crossed
        corner = np.moveaxis(layout.by_outer_pair(weighted[:, :, None] * others[:, None]), 3, 1)
        self.outer_root = _inverse_root(corner + np.eye(layout.outer) - self._over_groups(whitened, whitened))
        self.pull = self.inner_root @ whitened

    def _over_groups(self, left: Array, right: Array) -> Array:
        """Each unit's sum of left' right over its groups."""
        if self.layout.unit_count > 1:
            return self.layout.groups_by_unit(left.mT @ right)
        return (_stacked(left).mT @ _stacked(right))[None]

    def _pulled(self, by_unit: Array) -> Array:
        """`pull` times a matrix of each group's unit."""
        if self.layout.unit_count > 1:
            return self.pull @ by_unit[self.layout.group_units]
        groups, count, size, _ = self.pull.shape
        return (_stacked(self.pull) @ by_unit[0]).reshape(count, groups, size, -1).swapaxes(0, 1)

    def log_spread(self) -> Array:
        """Minus half the log-determinant, (units, m)."""
        inner, others = (np.log(root.diagonal(0, 2, 3)).sum(2) for root in (self.inner_root, self.outer_root))
        return self.layout.groups_by_unit(inner) + others

    def solve(self, right: Array) -> Array:
        """For right sides shaped (effects, m, k)."""
        inner, others = self.layout.split(right)
        solved = [self.inner_root @ (self.inner_root.mT @ inner)]
        if self.layout.outer:
            others = self.outer_root @ (self.outer_root.mT @ (others - self._over_groups(self.pull, inner)))
            solved = [solved[0] - self._pulled(others), others]
        return np.concatenate([part.swapaxes(1, 2).reshape(-1, *right.shape[1:]) for part in solved])

    def covariances(self) -> Array:
        """The inverse among each row's own effects, (rows, m, columns, columns)."""
        layout, size, slots = self.layout, self.layout.inner, self.layout.slots
        inner, others = self.inner_root @ self.inner_root.mT, self.outer_root @ self.outer_root.mT
        if not layout.outer:
            return inner[layout.groups]
        crossed = -self._pulled(others)
        own = np.empty((*self.loadings.shape, self.loadings.shape[2]))
        own[..., :size, :size] = (inner - crossed @ self.pull.mT)[layout.groups]
        own[..., size:, :size] = crossed[layout.groups[:, None], :, :, slots].swapaxes(1, 2)
        own[..., :size, size:] = own[..., size:, :size].mT
        own[..., size:, size:] = np.moveaxis(
            others[layout.units[:, None, None], :, slots[..., None], slots[:, None]], 3, 1
        )
        return own


def _stacked(by_group: Array) -> Array:
    return by_group.swapaxes(0, 1).reshape(by_group.shape[1], -1, by_group.shape[3])
