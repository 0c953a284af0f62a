"""Functions whose textbook forms lose every digit near a limit that estimates do reach, such as a dispersion of 0.

Each yields its value and then two derivatives, so that a caller pays only for those that it takes.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.polynomial.polynomial import polyder

from rootstar.numerics import Array, special

Lazy = Iterator[Array]

_LOG1P_RATIO = [polyder([(-1) ** power / (power + 1) for power in range(10)], order) for order in range(3)]
# What log gamma(1 / t) has beyond Stirling's formula, as a series in t that is exact to rounding up to 1 / _LARGE.
_STIRLING = np.array([0, 1 / 12, 0, -1 / 360, 0, 1 / 1260, 0, -1 / 1680, 0, 1 / 1188, 0, -691 / 360360])
_STIRLING_TERMS = _STIRLING[1::2], polyder(_STIRLING)[::2], polyder(_STIRLING, 2)[1::2]
_LARGE = 10
_TRIGAMMA = np.array([1, 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730])


def _polynomial(x: Array, coefficients: Array) -> Array:
    """In place, which makes it three times as fast as `polyval`."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    return total + coefficients[0]


def _piecewise(chosen: Array, if_so: Callable[..., Lazy], if_not: Callable[..., Lazy], *arguments: Array) -> Lazy:
    """Like `np.where`, but each function sees only its own entries."""
    if chosen.all() or not chosen.any():
        yield from (if_so if chosen.all() else if_not)(*arguments)
        return
    chosen, *spread = np.broadcast_arrays(chosen, *arguments)
    rest = ~chosen
    for first, second in zip(if_so(*(part[chosen] for part in spread)), if_not(*(part[rest] for part in spread))):
        whole = np.empty(chosen.shape)
        whole[chosen], whole[rest] = first, second
        yield whole


def log1p_ratio(u: Array) -> Lazy:
    """log(1 + u) / u"""

    def series(u: Array) -> Lazy:
        return (_polynomial(u, terms) for terms in _LOG1P_RATIO)

    def direct(u: Array) -> Lazy:
        yield (value := np.log1p(u) / u)
        reciprocal = 1 / (1 + u)
        yield (slope := (reciprocal - value) / u)
        yield -(reciprocal**2 + 2 * slope) / u

    return _piecewise(np.abs(u) < 0.02, series, direct, u)


def _stirling(t: Array) -> Lazy:
    square = t * t
    yield t * _polynomial(square, _STIRLING_TERMS[0])
    yield _polynomial(square, _STIRLING_TERMS[1])
    yield t * _polynomial(square, _STIRLING_TERMS[2])


def _trigamma(x: Array) -> Array:
    """SciPy's goes through Hurwitz's zeta function, which on a long array takes many times as long."""
    if x.size < 100:
        return special.zeta(2, x)
    t = 1 / (x + _LARGE)
    return sum(1 / (x + shift) ** 2 for shift in range(_LARGE)) + t * (_polynomial(t * t, _TRIGAMMA) + t / 2)


def gamma_normaliser(shape: Array) -> Lazy:
    """k log k - k - log gamma(k) + log(2 pi) / 2. Its derivatives are in log k."""

    def series(k: Array) -> Lazy:
        remainder = _stirling(1 / k)
        yield np.log(k) / 2 - next(remainder)
        yield 0.5 + (slope := next(remainder)) / k
        yield -(slope + next(remainder) / k) / k

    def direct(k: Array) -> Lazy:
        log = np.log(k)
        yield k * log - k - special.gammaln(k) + np.log(2 * np.pi) / 2
        yield (first := k * (log - special.digamma(k)))
        yield first + k - 1 - k * k * _trigamma(k + 1)

    return _piecewise(shape > _LARGE, series, direct, shape)


def log_rising(count: Array, step: Array) -> Lazy:
    """The sum of log(1 + j * step) over j < count, smooth in the count too. Its derivatives are in the step."""
    most = count.max(initial=0)
    if step.size * most <= 4 * np.broadcast(count, step).size + 2000 and (count == np.rint(count)).all():
        return _rising_by_table(count, step, int(most))
    return _piecewise(step * _LARGE <= 1, _rising_by_series, _rising_by_gamma, count, step)


def _rising_by_table(count: Array, step: Array, most: int) -> Lazy:
    steps, before = step.reshape(-1, 1), np.maximum(np.arange(-1.0, most), 0)
    entries = np.arange(step.size).reshape(step.shape) * (most + 1) + count.astype(int)
    yield np.log1p(steps * before).cumsum(1).take(entries)
    share = before / (1 + steps * before)
    yield share.cumsum(1).take(entries)
    yield (-(share**2)).cumsum(1).take(entries)


def _rising_by_series(count: Array, step: Array) -> Lazy:
    u, half_less = count * step, count - 0.5
    shrink = 1 / (1 + u)
    parts = zip(log1p_ratio(u), _stirling(step * shrink), _stirling(step))
    ratio, top, bottom = next(parts)
    yield count * (ratio - 1) + half_less * u * ratio + top - bottom
    (ratio, slope, bottom), share, square = next(parts), count * shrink, shrink**2
    yield count**2 * ratio + half_less * share + slope * square - bottom
    ratio, top, bottom = next(parts)
    yield count**2 * count * ratio - half_less * share**2 + (top * square - 2 * slope * share) * square - bottom


def _rising_by_gamma(count: Array, step: Array) -> Lazy:
    k = 1 / step
    yield special.gammaln(k + count) - special.gammaln(k) + count * np.log(step)
    gap = k * (special.digamma(k + count) - special.digamma(k))
    yield k * (count - gap)
    yield k**2 * (2 * gap + k**2 * (_trigamma(k + count) - _trigamma(k)) - count)
