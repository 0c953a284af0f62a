"""A parameter's range is where the likelihood is defined, which may be wider than the range of its prior."""

from collections.abc import Callable, Iterable

import numpy as np

from rootstar.models.user.space import Space
from rootstar.numerics import Array

# Where the arguments of distributions end.
_NATURAL_ENDS = np.array([-1.0, 0.0, 1.0])

# From points (m, p) to the log-likelihood of each unit there.
Logliks = Callable[[Array], Array]


def likelihood_limits(logliks: Logliks, space: Space, indices: Iterable[int], start: Array, generic: Array) -> Array:
    """The limits (2, p), with those of these parameters moved out to the first end that the likelihood has too."""
    limits = space.limits.copy()
    for index in indices:
        if _is_periodic(logliks, generic, index, np.ptp(limits[:, index])):
            continue
        for side, outward in enumerate((-1, 1)):
            if np.isfinite(bound := limits[side, index]):
                ends = [bound, *_NATURAL_ENDS[outward * _NATURAL_ENDS > outward * bound][::outward]]
                found = (end for end in ends if _is_end(logliks, space, index, end, start, generic))
                limits[side, index] = next(found, outward * np.inf)
    return limits


def _with(point: Array, index: int | Array, values: Iterable[float | Array]) -> Array:
    points = np.tile(point, (len(values := list(values)), 1))
    points[:, index] = values
    return points


def _agree(logliks: Array) -> bool:
    """Whether the second row is the first again, although the later ones show that the parameter matters."""
    same, *others = np.abs(logliks[1:] - logliks[0]).sum(1)
    return bool(same < min(1e-4 * max(others), 1e-3 + 1e-9 * np.abs(logliks[0]).sum()) < np.inf)


def _is_periodic(logliks: Logliks, point: Array, index: int, width: float) -> bool:
    return width < np.inf and _agree(logliks(_with(point, index, point[index] + np.array([0, 1, 0.3, 0.6]) * width)))


def _is_end(logliks: Logliks, space: Space, index: int, end: float, start: Array, generic: Array) -> bool:
    """Past an end the likelihood is undefined, or level, or a mirror image, as it is for a scale that is squared."""
    inward = generic[index] - end
    beyond, further = logliks(_with(generic, index, end - np.array([1e-6, 0.1]) * inward))
    if not np.isfinite(beyond).all() or (beyond == further).all():
        return True
    variable = space.names[index].partition("[")[0]
    together = np.flatnonzero([name.partition("[")[0] == variable for name in space.names])
    # At the start a correlation or another loading is 0, so a mirror image shows that would need its sign changed too.
    return any(
        _agree(logliks(_with(point, moved, (end + share * (point[moved] - end) for share in (1, -1, 0.5, 0.1)))))
        for point, moved in ((generic, index), (start, index), (generic, together))
    )
