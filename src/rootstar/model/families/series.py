"""Functions whose textbook forms lose every digit near a limit that estimates do reach, such as a dispersion of 0."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval

from rootstar.model.families.links import Jet
from rootstar.numerics import Array
from rootstar.numerics.expression import special

_LOG1P_RATIO = [polyder([(-1) ** power / (power + 1) for power in range(10)], order) for order in range(3)]
# What log gamma(1 / t) has beyond Stirling's formula, as a series in t that is exact to rounding up to _REACH.
_STIRLING = np.array([0, 1 / 12, 0, -1 / 360, 0, 1 / 1260, 0, -1 / 1680, 0, 1 / 1188, 0, -691 / 360360])
_STIRLING_TERMS = _STIRLING[1::2], polyder(_STIRLING)[::2], polyder(_STIRLING, 2)[1::2]
_REACH = 0.1


def piecewise(chosen: Array, if_so: Callable[..., Jet], if_not: Callable[..., Jet], *arguments: Array) -> Jet:
    """Like `np.where` on two jets, but each function sees only its own entries."""
    if chosen.all() or not chosen.any():
        return (if_so if chosen.all() else if_not)(*arguments)
    chosen, *spread = np.broadcast_arrays(chosen, *arguments)
    jet = np.empty((3, chosen.size))
    for function, mask in ((if_so, chosen), (if_not, ~chosen)):
        entries = np.flatnonzero(mask)
        for part, values in zip(jet, function(*(argument.ravel()[entries] for argument in spread))):
            part[entries] = values
    value, slope, bend = jet.reshape(3, *chosen.shape)
    return value, slope, bend


def log1p_ratio(u: Array) -> Jet:
    """log(1 + u) / u, with two derivatives."""

    def series(u: Array) -> Jet:
        return polyval(u, _LOG1P_RATIO[0]), polyval(u, _LOG1P_RATIO[1]), polyval(u, _LOG1P_RATIO[2])

    def direct(u: Array) -> Jet:
        reciprocal, value = 1 / (1 + u), np.log1p(u) / u
        slope = (reciprocal - value) / u
        return value, slope, -(reciprocal**2 + 2 * slope) / u

    return piecewise(np.abs(u) < 0.02, series, direct, u)


def _stirling(t: Array) -> Jet:
    value, slope, bend = (polyval(t * t, terms) for terms in _STIRLING_TERMS)
    return t * value, slope, t * bend


def gamma_normaliser(shape: Array) -> Jet:
    """k log k - k - log gamma(k) + log(2 pi) / 2, with two derivatives in log k."""

    def series(k: Array) -> Jet:
        value, slope, bend = _stirling(1 / k)
        return np.log(k) / 2 - value, 0.5 + slope / k, -(slope + bend / k) / k

    def direct(k: Array) -> Jet:
        log = np.log(k)
        first = k * (log - special("digamma")(k))
        value = k * log - k - special("gammaln")(k) + np.log(2 * np.pi) / 2
        return value, first, first + k - 1 - k * k * special("zeta")(2, k + 1)

    return piecewise(shape > 1 / _REACH, series, direct, shape)


def log_rising(count: Array, step: Array) -> Jet:
    """The sum of log(1 + j * step) over j < count, with two derivatives in the step. It is smooth in the count too."""
    most = int(count.max(initial=0))
    if step.size * most > 8 * np.broadcast(count, step).size + 2000 or (count != np.rint(count)).any():
        return piecewise(step <= _REACH, _rising_by_series, _rising_by_gamma, count, step)
    steps, before = step.reshape(-1, 1), np.maximum(np.arange(-1.0, most), 0)
    share = before / (1 + steps * before)
    entries = np.arange(step.size).reshape(step.shape) * (most + 1) + count.astype(int)
    value, slope, bend = (terms.cumsum(1).ravel()[entries] for terms in (np.log1p(steps * before), share, -(share**2)))
    return value, slope, bend


def _rising_by_series(count: Array, step: Array) -> Jet:
    u = count * step
    ratio, shrink = log1p_ratio(u), 1 / (1 + u)
    top, bottom, share, square = _stirling(step * shrink), _stirling(step), count * shrink, shrink**2
    return (
        count * (ratio[0] - 1) + (count - 0.5) * u * ratio[0] + top[0] - bottom[0],
        count**2 * ratio[1] + (count - 0.5) * share + top[1] * square - bottom[1],
        count**2 * count * ratio[2] - (count - 0.5) * share**2 + (top[2] * square - 2 * top[1] * share) * square
        - bottom[2],
    )  # fmt: skip


def _rising_by_gamma(count: Array, step: Array) -> Jet:
    k = 1 / step
    gap = k * (special("digamma")(k + count) - special("digamma")(k))
    bend = k**2 * (special("zeta")(2, k + count) - special("zeta")(2, k))
    value = special("gammaln")(k + count) - special("gammaln")(k) + count * np.log(step)
    return value, k * (count - gap), k**2 * (2 * gap + bend - count)
