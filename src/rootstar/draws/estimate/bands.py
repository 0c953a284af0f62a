"""Monte Carlo error that allows for autocorrelation: a jackknife over long stretches of consecutive draws."""

import numpy as np

from rootstar.numerics import Array, special

BLOCKS = 16
# Splines through the nodes, and rounding in the stored values, are good to about this.
_LEAST_ERROR = 0.002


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
    variance = (count - 1) * replicates.var(0) + (_LEAST_ERROR / 2) ** 2
    return special.stdtrit(count - 1, (1 + level) / 2) * np.sqrt(variance)


def allowing_for(logliks: Array, *biases: Array) -> Array:
    """An estimate and its replicates, spread so that the 95% band takes in biases of these sizes, in quadrature."""
    count = len(logliks) - 1
    for index, bias in enumerate(biases):
        # Each has its own pattern of signs, so that they cannot cancel.
        signs = np.append(0, np.resize(np.repeat([1, -1], index + 1), count))
        logliks = logliks + np.outer(signs, bias) / (2 * np.sqrt(count - 1))
    return logliks


def widened(logliks: Array) -> Array:
    """An estimate and its replicates, twice as far apart.

    The jackknife of an interpolation misses the part of its error that all replicates share, which in trials on known
    likelihoods was up to about as large as the rest.
    """
    return logliks[0] + 2 * (logliks - logliks[0])


def effective_size(values: Array) -> float:
    """Geyer's initial positive sequence, on chains laid end to end, so that chains which disagree lower it."""
    spectrum = np.fft.rfft(values - values.mean(), 2 * len(values))
    covariance = np.fft.irfft(np.abs(spectrum) ** 2)[: len(values) // 2 * 2]
    pairs = covariance.reshape(-1, 2).sum(1) / covariance[0]
    return float(len(values) / max(2 * pairs[np.minimum.accumulate(pairs) > 0].sum() - 1, 1))
