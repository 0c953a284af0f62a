"""Posteriors of an interest, and their sensitivity to the prior."""

from rootstar.api.auditing import Auditing


class Bayesian(Auditing):
    """The part of `Inference` that takes priors."""
