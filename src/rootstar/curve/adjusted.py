"""The profile likelihood and its adjusted relatives, as curves."""

import numpy as np

from rootstar.curve.estimates import estimate_and_error
from rootstar.curve.likelihood import LikelihoodCurve
from rootstar.curve.limits import axis_of
from rootstar.curve.point import Point
from rootstar.errors import NotAvailableError, check_choice
from rootstar.numerics import Array, quietly
from rootstar.optimum.profile import Profile

KINDS = ("profile", "modified")


def likelihood_curve(profile: Profile, kind: str) -> LikelihoodCurve:
    check_choice("kind of likelihood", kind, KINDS)
    interest = profile.interest

    def loglik(positions: Array) -> Array:
        point = Point(profile, positions)
        heights = -(point.root**2) / 2
        return heights if kind == "profile" else np.where(np.isinf(heights), heights, heights + point.modification)

    with quietly():
        axis, peak = axis_of(profile), float(profile.centre[0])
        if not profile.is_determined[0]:
            if kind != "profile":
                raise NotAvailableError(
                    f"The {kind} likelihood needs a finite estimate, and {interest.name} has none (separation). "
                    'Use the "profile" likelihood, or interval() for limits.'
                )
            if not interest.circular:
                peak = np.nan if estimate_and_error(profile)[0] is None else np.copysign(np.inf, peak - axis.centre)
    return LikelihoodCurve(kind, loglik, interest, axis, (peak, 0.0) if kind == "profile" else None)
