"""Tables of a method's scores at many values of the interest."""

import numpy as np
import pandas as pd

from rootstar.curve import limits
from rootstar.curve.point import Point
from rootstar.methods import named
from rootstar.methods.subject import Subject
from rootstar.numerics import Array, special
from rootstar.optimum.profile import Profile


def pvalue_function(subject: Subject, values: Array, name: str) -> pd.DataFrame:
    scores = subject.scores(values, name)
    return pd.DataFrame({"value": values, "statistic": scores, "pvalue": special.ndtr(scores)})


def adjustments(subject: Subject, values: Array) -> pd.DataFrame:
    def parts(profile: Profile) -> dict[str, Array]:
        rstar = limits.statistics(profile, "rstar", named.rstar, values).values
        point, sign = Point(profile, limits.positions_of(subject.interest, values)), subject.interest.scale.direction
        root, nuisance = sign * point.root, sign * point.nuisance_part
        q = root * np.exp(root * (rstar - root))
        return {"r": root, "q": q, "rstar": rstar, "nuisance": nuisance, "information": rstar - root - nuisance}

    return pd.DataFrame({"value": values, **subject.answer(parts)})
