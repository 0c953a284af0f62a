"""r* for a regular estimate, mended where it drifts (many nuisance parameters), turns round or jumps about."""

from collections.abc import Callable

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.methods.modified import modified_rstar
from rootstar.methods.steadiness import steadied
from rootstar.numerics import Array
from rootstar.numerics.maxima import zoom

# Between these sizes of its nuisance part, r* gives way to that of the modified profile likelihood. For counts the
# gain shows later, behind the steps of their distribution.
_BLEND = {False: (0.5, 0.8), True: (0.8, 1.2)}
# The share of the nuisance part that the information part must leave standing for that.
_UNCANCELLED = (0.72, 0.85)
# r* cannot have turned round unless it has first fallen this far short of r.
_SUSPECT = 0.6


def _blended(point: Point, wanted: Array | bool = True) -> Scores:
    scores = Scores.of(point.root + point.correction, Reason.RSTAR)
    start, end = _BLEND[point.profile.model.is_discrete]
    if point.profile.interest.circular or not (np.abs(point.correction) > start).any():
        return scores
    drift = np.minimum(np.abs(point.nuisance_part), np.abs(point.correction))
    # Under heavy tails or strong autocorrelation the two parts are large and cancel, and then r* is the better.
    kept = np.clip((point.correction / point.nuisance_part - _UNCANCELLED[0]) / np.ptp(_UNCANCELLED), 0, 1)
    weight = np.minimum((drift - start) / (end - start), 1) * kept
    if (rows := np.flatnonzero((weight > 0) & np.isfinite(scores.values) & wanted)).size:
        blend = scores.values[rows] + weight[rows] * (modified_rstar(point, rows) - scores.values[rows])
        usable = np.isfinite(blend)
        scores.put(rows[usable], blend[usable], Reason.MODIFIED)
    return scores


def monotone(point: Point, scores: Scores, score: Callable[[Point], Array], wanted: Array | bool = True) -> Scores:
    """Hold `scores`, which `score` gave at `point`, at their most extreme value since the estimate."""
    rows = np.flatnonzero((point.side * (point.root - scores.values) > _SUSPECT) & (np.abs(point.root) > 0.2) & wanted)
    if not rows.size or point.profile.interest.circular:
        return scores

    def outward(rows: Array, positions: Array) -> Array:
        return point.side[rows, None] * score(point.beside(rows, positions)).reshape(positions.shape)

    own, centre = point.side * scores.values, point.each(point.profile.centre)
    nearer = (point.positions - 0.005 * point.offset)[rows, None]
    rows = rows[outward(rows, nearer)[:, 0] > own[rows]]
    if rows.size:
        _, most = zoom(lambda positions: outward(rows, positions), centre[rows], point.positions[rows])
        scores.put(rows, point.side[rows] * np.fmax(most, own[rows]), Reason.HELD)
    return scores


def refined_rstar(point: Point, wanted: Array) -> Scores:
    """NaN where the formula does not apply. Extra fits are spent only on the rows that are `wanted`."""
    line = steadied(point, wanted)
    erratic = np.isfinite(line)
    wanted = wanted & ~erratic
    scores = monotone(point, _blended(point, wanted), lambda other: _blended(other).values, wanted)
    scores.put(erratic, line[erratic], Reason.STEADIED)
    return scores
