"""Every question about one function of the parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rootstar.api.bayesian import Bayesian

if TYPE_CHECKING:
    from rootstar.curve.likelihood import LikelihoodCurve


class Inference(Bayesian):
    """Limits, tests, likelihoods, posteriors and coverage for one interest. `Fit.infer` makes it."""

    def likelihood(self, kind: str = "profile") -> LikelihoodCurve:
        """A log-likelihood for the interest alone: `"profile"` or `"modified"`."""
        from rootstar.curve.adjusted import likelihood_curve

        return likelihood_curve(self.profile(), kind)
