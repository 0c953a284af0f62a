"""Posterior tail areas for a batch of simulated data sets, each at one position."""

from collections.abc import Sequence
from typing import Any

from rootstar.bayes.density import Binder
from rootstar.bayes.formula import Formula
from rootstar.bayes.named import read_prior
from rootstar.curve.basis import Scores
from rootstar.curve.point import Point


def tail_scores(point: Point, prior: Any, method: str = "auto", thresholds: Sequence[float] = ()) -> Scores:
    """The normal score of each data set's posterior survivor function, which falls as the position rises."""
    return Formula(Binder(point.profile)(read_prior(prior)))(point)
