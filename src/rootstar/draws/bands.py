"""Monte Carlo error that allows for autocorrelation: a jackknife over long stretches of consecutive draws."""

import numpy as np

from rootstar.numerics import Array
from rootstar.numerics.expression import special

BLOCKS = 16


def block_numbers(count: int) -> Array:
    """Chains lie end to end, so a block is a stretch of one chain, and disagreement between chains counts too."""
    return np.arange(count) * BLOCKS // count


def interleaved_block_numbers(runs: Array) -> Array:
    """For runs at fixed values of the interest: each block takes a stretch of every run."""
    lengths = np.bincount(runs)
    place = np.argsort(runs, kind="stable").argsort() - (np.cumsum(lengths) - lengths)[runs]
    return place * BLOCKS // lengths[runs]


def half_width(replicates: Array, level: float) -> Array:
    """From estimates (block, ...) that each leave out one block."""
    count = len(replicates)
    return special("stdtrit")(count - 1, (1 + level) / 2) * np.sqrt((count - 1) * replicates.var(0))


def effective_size(values: Array) -> float:
    """Geyer's initial positive sequence, on chains laid end to end, so that chains which disagree lower it."""
    spectrum = np.fft.rfft(values - values.mean(), 2 * len(values))
    covariance = np.fft.irfft(np.abs(spectrum) ** 2)[: len(values) // 2 * 2]
    pairs = covariance.reshape(-1, 2).sum(1) / covariance[0]
    return float(len(values) / max(2 * pairs[np.minimum.accumulate(pairs) > 0].sum() - 1, 1))
