"""Starts for regression with Student errors, which outliers cannot drag away. Targets are shaped (data sets, rows)."""

import numpy as np

from rootstar.numerics import Array
from rootstar.numerics.linalg import solve_positive

_MOST_STEPS = 40
_SEARCH_CELLS = 100_000


def resistant_scale(residuals: Array, size: int = 0) -> Array:
    """The median absolute residual, not counting the `size` that coefficients can remove. Never 0 unless all are."""
    sizes = np.abs(residuals)
    middle = min((sizes.shape[1] + size) // 2, sizes.shape[1] - 1)
    median, mean = np.partition(sizes, middle)[:, middle], sizes.mean(1)
    return np.where(median > 1e-11 * mean, median, mean)


def _weighted_fit(design: Array, targets: Array, weights: Array) -> Array:
    return solve_positive((design.T * weights[:, None]) @ design, (weights * targets) @ design)


def resistant_fit(design: Array, targets: Array) -> Array:
    """Coefficients by reweighted least squares, with weights that vanish for a gross outlier."""
    coefficients, residuals = np.zeros((len(targets), design.shape[1])), targets
    for _ in range(_MOST_STEPS if design.size else 0):
        scale = resistant_scale(residuals, design.shape[1])[:, None] + 1e-300
        step = np.nan_to_num(_weighted_fit(design, residuals, 1 / (4 + (residuals / scale) ** 2)))
        change = step @ design.T
        coefficients, residuals = coefficients + step, residuals - change
        if not (np.abs(change).mean(1, keepdims=True) > 0.03 * scale).any():
            break
    return coefficients


def rival_starts(design: Array, targets: Array, fitted: Array, df: float) -> list[Array]:
    """Points (coefficients, log sigma) that seem to lie on other hills than `fitted`, and not far below it."""
    (count, rows), size = targets.shape, design.shape[1]
    tries = int(np.clip(_SEARCH_CELLS // (rows * size), 4, 40))
    # Wildly uneven weights fit a few rows almost exactly and, unlike subsets, leave no level of a factor out.
    weights = np.random.default_rng(0).random((tries, rows)) ** min(rows, 2000) + 1e-9
    weighted = design.T * weights[:, None]
    coefficients = (np.linalg.solve(weighted @ design, weighted) @ targets.T).transpose(2, 0, 1)
    residuals = (targets[:, None] - coefficients @ design.T).reshape(-1, rows)
    scales = resistant_scale(residuals, size)
    kept = (np.argsort(scales.reshape(count, tries))[:, :4].T + tries * np.arange(count)).ravel()
    coefficients, residuals, scales = coefficients.reshape(-1, size)[kept], residuals[kept], scales[kept, None] / 2
    for _ in range(6):
        weights = 1 / (df + (residuals / scales) ** 2)
        step = _weighted_fit(design, residuals, weights)
        coefficients, residuals = coefficients + step, residuals - step @ design.T
        scales = np.sqrt(np.vecdot(weights, residuals**2) / weights.sum(1))[:, None]

    def height(residuals: Array, scales: Array) -> Array:
        return -(np.log(scales) + (df + 1) / 2 * np.log1p((residuals / scales) ** 2 / df)).sum(-1)

    own, own_scale = targets - fitted[:, :-1] @ design.T, np.exp(fitted[:, -1:])
    residuals, scales = residuals.reshape(4, count, rows), scales.reshape(4, count, 1)
    heights = height(residuals, scales)
    # On the same hill, the likelihood halfway to the fit is higher by about 3/4 of the whole difference.
    top, halfway = height(own, own_scale), height((residuals + own) / 2, np.sqrt(scales * own_scale))
    apart = (heights > top - 10) & (top - halfway > 0.4 * (top - heights) + 1e-3) | ~(heights < top + 1e-6)
    starts = np.concatenate([coefficients.reshape(4, count, size), np.log(scales)], -1)
    return [np.where(wanted[:, None], start, np.nan) for start, wanted in zip(starts, apart) if wanted.any()]
