"""What a score rests on, or why there is none, in words for the user."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from rootstar.numerics import Array


class Reason(IntEnum):
    WALD = 0
    PROFILE = 1
    RSTAR = 2
    LUGANNANI_RICE = 3
    CALIBRATED = 4
    EXACT = 5
    REDUCED = 6
    MODIFIED = 7
    EXPECTED = 8
    SEPARATED = 9
    EXTENDED = 10
    BOUNDARY = 11
    SEVERAL_MODES = 12
    NO_CORRECTION = 13
    POSTERIOR = 14
    INTEGRATED = 15
    EDGE = 16
    NO_TANGENT = 17
    MID_P = 18
    CONDITIONAL = 19
    EXTREME_MID_P = 20
    PROFILE_T = 21
    NEARLY_SEPARATED = 22
    PINNED = 23
    # The rest come with a score of NaN.
    NO_ESTIMATE = 100
    NO_CONSTRAINED_FIT = 101
    HIGHER_MODE = 102
    INFINITE_ESTIMATE = 103
    ON_BOUNDARY = 104
    INVALID_FORMULA = 105
    NOT_A_PROBABILITY = 106
    IMPROPER = 107
    IRREGULAR = 108
    NOT_INTEGRATED = 109

    @property
    def method(self) -> str:
        return _METHODS[self][0] if self in _METHODS else self.name.lower()

    @property
    def note(self) -> str:
        """Why this method was used, or why nothing could be."""
        return _METHODS[self][1] if self in _METHODS else _CAUSES.get(self, "")


_METHODS = {
    Reason.EXACT: ("exact", "The normal linear model has an exact pivot (t or chi-square) for this interest."),
    Reason.REDUCED: (
        "rstar",
        "Other parameters are infinite (separation). The rows that they fit perfectly say nothing about this "
        "interest, so r* uses the rest.",
    ),
    Reason.MODIFIED: (
        "modified_rstar",
        "The nuisance parameters weigh heavily, so r* is built on the modified profile likelihood.",
    ),
    Reason.EXPECTED: (
        "expected_rstar",
        "r takes its cut-offs from r* of the expected log-likelihood, which stays smooth as a variance nears 0.",
    ),
    Reason.MID_P: ("exact", "This is the exact mid-p answer, given the totals that are sufficient for the rest."),
    Reason.EXTREME_MID_P: (
        "exact",
        "No outcome could be more extreme (separation, or no events). This is the exact mid-p answer.",
    ),
    Reason.CONDITIONAL: (
        "conditional_rstar",
        "The strata are many and small, so r* is built on the likelihood given their totals.",
    ),
    Reason.SEPARATED: (
        "separation",
        "Some outcomes are fitted perfectly (separation, or no events in some rows), so r* does not exist. The tail "
        "area is half the conditional probability of so extreme an outcome, close to the exact mid-p value.",
    ),
    Reason.NEARLY_SEPARATED: (
        "separation",
        "The outcomes barely overlap, so r* is unreliable. The tail area is taken wholly or partly from the rule for "
        "separated data.",
    ),
    Reason.EXTENDED: (
        "extended_rstar",
        "A variance is on the boundary of its range. The design is balanced, so r* is computed with that lifted.",
    ),
    Reason.EDGE: (
        "boundary_rstar",
        "A parameter is on or near the boundary of its range. r* uses the expected information there, and the slope "
        "of the likelihood shows how far past it the data lie.",
    ),
    Reason.BOUNDARY: ("profile", "A parameter is on the boundary of its range, where r* does not hold."),
    Reason.SEVERAL_MODES: ("profile", "The likelihood has several modes, and r* would describe only one of them."),
    Reason.INTEGRATED: (
        "integrated",
        "In a location-scale model, integrating out the other parameters gives the exact conditional answer.",
    ),
    Reason.PINNED: (
        "integrated",
        "The tail is so short that the largest values pin the end of the support, where r* does not hold. The other "
        "parameters are integrated out instead.",
    ),
    Reason.PROFILE_T: (
        "profile_t",
        "r* does not apply, since the best fit is a limit (as with no plateau), or the curve has a corner or several "
        "modes. The likelihood ratio is referred to Student's t.",
    ),
    Reason.NO_TANGENT: (
        "profile",
        "With no simulator and so few independent units, r has no correction.",
    ),
    Reason.NO_CORRECTION: ("profile", "The correction to r does not exist this far from the estimate."),
}
_CAUSES = {
    Reason.NO_ESTIMATE: "the likelihood has no maximum that the solver could find",
    Reason.NO_CONSTRAINED_FIT: "the likelihood has no maximum that the solver could find with the interest held there",
    Reason.HIGHER_MODE: "the likelihood is higher there than at the estimate",
    Reason.INFINITE_ESTIMATE: "the estimate is infinite or undetermined (separation, or no events)",
    Reason.ON_BOUNDARY: "the estimate is on the boundary of the parameter space",
    Reason.INVALID_FORMULA: "q has the wrong sign there, or the information is not positive",
    Reason.NOT_A_PROBABILITY: "the Lugannani-Rice formula leaves [0, 1] there",
    Reason.IRREGULAR: "the estimate lies where likelihood theory does not apply, so the fit would be refused",
    Reason.NOT_INTEGRATED: "the posterior is too irregular to integrate accurately",
    Reason.IMPROPER: "the posterior is improper",
}


class Scores(NamedTuple):
    """Normal scores that fall as the position rises, each with its Reason."""

    values: Array
    reasons: Array

    @staticmethod
    def of(values: Array, reason: Reason) -> "Scores":
        return Scores(values.copy(), np.full(len(values), int(reason)))

    def put(self, rows: Array, values: Array | float, reason: Array | Reason) -> None:
        self.values[rows], self.reasons[rows] = values, reason
