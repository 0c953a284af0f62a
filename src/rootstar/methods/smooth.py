"""One rising curve from r to a score, through the scores at fixed positions.

A score that is a rising function of r gives likelihood sets, so its tests and its limits cannot disagree. The
positions depend on the data and the interest alone, so a data set gets the same curve in a batch as by itself. Between
the positions it is within about 0.001 of a smooth r*.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.numerics import Array
from rootstar.optimum.profile import NODES, USUAL_NODES, Profile
from rootstar.optimum.result import Status

# The least and the greatest rate at which a score may rise with r. It is held, all but level, where r* turns round. In
# a regular model the rate is about 1 or less, so twice that marks a spike where an information vanishes.
_RATES = 0.1, 2.0
# The score of 99% limits. Fits further out are dear, so a piece that ends beyond it asks for no node after it.
_FAR = 2.576


@dataclass(frozen=True)
class Smoothed:
    """For `Profile.derived`: the curves through the scores of `method`."""

    method: Callable[[Point], Scores]

    def __call__(self, profile: Profile) -> "ScoreCurves":
        return ScoreCurves(profile, self.method)


class ScoreCurves:
    """For each data set of a profile. Nodes are worked out when they are first needed.

    Arrays are (data sets, side, node). Side 0 has positive r, and the signs of the other are turned to match.
    """

    def __init__(self, profile: Profile, method: Callable[[Point], Scores]) -> None:
        self._profile, self._method = profile, method
        shape = len(profile), 2, len(NODES)
        self._roots, self._scores = np.full((2, *shape), np.nan)
        self._reasons, self._is_known = np.full(shape, int(Reason.NO_CORRECTION)), np.zeros(shape, bool)

    def __call__(self, root: Array) -> Scores:
        """One root for each data set, or any number for the only one."""
        rows, sides = np.arange(len(root)) % len(self._profile), (root < 0).astype(int)
        size = np.where(np.isfinite(root), np.abs(root), 0)
        self._reach(rows, sides, size)
        roots, scores = self._rising()
        roots, scores = roots[rows], scores[rows]
        is_last = (roots > size[:, None, None]) & (scores > _FAR)
        roots[..., 1:][is_last[..., :-1]] = np.nan
        roots, scores = (np.hstack([-part[:, 1, ::-1], part[:, 0]]) for part in (roots, scores))
        nearest = np.nan_to_num(np.abs(self._roots[rows, sides] - size[:, None]), nan=np.inf).argmin(1)
        # Where r paused and later rose again, the slope at the pause says nothing, and the score keeps pace with r.
        has_paused = (np.isfinite(self._roots) & ~self._is_alive()).any(2)[rows, sides]
        values = np.where(np.isfinite(root), monotone_cubic(roots, scores, root, 1.0 * has_paused), root)
        return Scores(
            values, self._reasons[rows, np.where(np.isnan(self._roots[rows, sides, 0]), 1 - sides, sides), nearest]
        )

    def _reach(self, rows: Array, sides: Array, size: Array) -> None:
        """Until two nodes lie beyond each root, or its side has ended. One that is `_FAR` serves alone."""
        is_alone = len(self._profile) == 1
        wanted, furthest = np.zeros_like(self._is_known), np.full(self._is_known.shape[:2], -1.0)
        wanted[..., : USUAL_NODES if is_alone else 2] = True
        np.maximum.at(furthest, (rows, sides), size)
        while True:
            if (missing := np.nonzero(wanted & ~self._is_known))[0].size:
                self._evaluate(*missing)
            is_alive, count = self._is_alive(), self._is_known.sum(2)
            is_beyond = is_alive & (self._roots > furthest[..., None])
            is_far = self._rising()[1] > _FAR
            is_short = (is_beyond.sum(2) < 2) & ~(is_beyond[..., : is_far.shape[2]] & is_far).any(2)
            is_short &= (is_alive.sum(2) == count) & (count < len(NODES))
            if is_alone and is_short.all():
                # A node at a time, so that not even its rounding depends on what was asked first.
                is_short[:, 1] = False
            wanted = is_short[..., None] & (np.arange(len(NODES)) <= count[..., None])
            if not (wanted & ~self._is_known).any():
                return

    def _evaluate(self, rows: Array, sides: Array, nodes: Array) -> None:
        profile, signs = self._profile, 1 - 2 * sides
        point = Point(profile.take(rows).afresh(), profile.at_nodes(rows, sides, nodes))
        scores, self._reasons[rows, sides, nodes] = self._method(point)
        # An information that has vanished at infinity makes r* noise.
        scores[(point.fits.status == Status.INFINITE) & ~point.profile.estimate.is_infinite] = np.nan
        self._roots[rows, sides, nodes], self._scores[rows, sides, nodes] = signs * point.root, signs * scores
        self._is_known[rows, sides, nodes] = True

    def _is_alive(self) -> Array:
        """A side ends where r stops rising: at the end of the range, on a plateau, or towards another mode."""
        return np.logical_and.accumulate((np.diff(self._roots, prepend=0) > 0.02) & (self._roots < np.inf), axis=2)

    def _rising(self) -> tuple[Array, Array]:
        """The nodes, with each score held within `_RATES` of the one before it.

        A missing one keeps pace with r. So, by degrees, does one far above those rates: r* runs off to infinity just
        before it ceases to exist, and the limits must not jump there.
        """
        count = int(self._is_known.sum(2).max())
        roots = np.where(self._is_alive(), self._roots, np.nan)[..., :count]
        scores = self._scores[..., :count].copy()
        shifts = (scores[..., 0] - roots[..., 0]) * [1, -1]
        # A true shift is the same on both sides. A spike is on one, and a vanishing information moves them apart.
        shifts = np.nan_to_num(np.where(np.isfinite(shifts), shifts, shifts[:, ::-1]), posinf=0, neginf=0)
        shift = np.clip(0, shifts.min(1), shifts.max(1))
        last, last_root = shift[:, None] * [1, -1], np.zeros(roots.shape[:2])
        for node in range(count):
            rise, own = roots[..., node] - last_root, scores[..., node]
            wanted = np.where(np.isfinite(own), own - last, rise)
            gain = np.clip(wanted, _RATES[0] * rise, _RATES[1] * rise)
            gain += (rise - gain) * np.clip(wanted - gain - 0.5, 0, 1)
            last, last_root = last + gain, roots[..., node]
            scores[..., node] = last
        return roots, scores


def monotone_cubic(x: Array, y: Array, at: Array, least: Array | float = 0.0) -> Array:
    """Row by row, a rising curve through rising nodes, which may have NaN at either end. Beyond them it is straight,
    with a slope from `least` to 1.

    The other slopes are those of parabolas, limited as by Hyman (1983).
    """
    x, y = (np.pad(part, ((0, 0), (1, 1)), constant_values=np.nan) for part in (x, y))
    widths = np.diff(x)
    secants = np.diff(y) / widths
    before, after = secants[:, :-1], secants[:, 1:]
    parabola = (before * widths[:, 1:] + after * widths[:, :-1]) / (widths[:, 1:] + widths[:, :-1])
    slopes = np.nan_to_num(np.fmin(parabola, np.where(np.isnan(parabola), 1, 3) * np.fmin(before, after)), nan=1)
    x, y, rows = x[:, 1:-1], y[:, 1:-1], np.arange(len(at))
    first = np.isfinite(x).argmax(1)
    below, last = first + (x <= at[:, None]).sum(1) - 1, first + np.isfinite(x).sum(1) - 1
    left, right = np.clip(below, first, last), np.clip(below + 1, first, last)
    (x0, y0, s0), (x1, y1, s1) = ([part[rows, node] for part in (x, y, slopes)] for node in (left, right))
    share, secant = (at - x0) / (x1 - x0), (y1 - y0) / (x1 - x0)
    # A far piece has no node beyond it, and is a parabola.
    s1 = np.where((y1 > _FAR) & (left < right), np.clip(2 * secant - s0, 0, 3 * secant), s1)
    s0 = np.where((y0 < -_FAR) & (left < right), np.clip(2 * secant - s1, 0, 3 * secant), s0)
    bend = share * (3 * secant - 2 * s0 - s1 + share * (s0 + s1 - 2 * secant))
    return y0 + (at - x0) * np.where(left == right, np.clip(s0, least, 1), s0 + bend)
