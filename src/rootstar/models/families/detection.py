"""A normal response of which some values lie beyond a limit of detection, or are known only to an interval."""

import numpy as np

from rootstar.errors import InputError
from rootstar.models.families import standard
from rootstar.models.families.base import Observed, Response
from rootstar.models.families.censored import Censored
from rootstar.models.families.times import read_ends


class CensoredNormal(Censored):
    name = "censored_normal"
    options = ("event", "upper", "detection_limit")
    errors = standard.NormalErrors()
    is_log = False
    vanishing_sigma = (
        "The model fits every measured value exactly and contradicts no limit, so the likelihood rises as sigma "
        "falls to 0. Drop terms or add data."
    )

    def read(self, observed: Observed) -> Response:
        lower, upper = read_ends(observed, observed.single("normal"))
        ends, exact = np.concatenate([lower, upper]), lower == upper
        is_one_sided = (upper == np.inf).all() or (lower == -np.inf).all()
        if is_one_sided or not (exact.any() or np.ptp(ends[np.isfinite(ends)])):
            cause = "lies on the same side of its limit" if is_one_sided else "is only compared with the same limit"
            raise InputError(
                f'Every value {cause}, so the data say nothing about sigma. Use family="binomial" for the chance of '
                "exceeding it."
            )
        if (above := np.count_nonzero(upper == np.inf)) > 0:
            observed.notes.append(f"{above:,} of {len(lower):,} rows are known only to exceed their response.")
        return self._response(observed, lower, upper, np.full(1, -np.inf), observed.extras.get("detection_limit"))
