"""Every question about one function of the parameters."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rootstar.api.bayesian import Bayesian
from rootstar.errors import InputError, check_level
from rootstar.text import call_text

if TYPE_CHECKING:
    from rootstar.api.likelihoods import Likelihoods
    from rootstar.curve.likelihood import LikelihoodCurve


class Inference(Bayesian):
    """Limits, tests, likelihoods, posteriors and coverage for one interest. `Fit.infer` makes it."""

    def likelihood(self, kind: str = "profile", *, nuisance: Any = None, prior: Any = None) -> LikelihoodCurve:
        """A log-likelihood for the interest alone.

        Args:
            kind: `"profile"`; `"modified"`; `"cox_reid"`, in its 1993 form, which needs no orthogonal parameters; or
                `"integrated"`, the marginal posterior over the interest's own prior.
            nuisance: Makes `"cox_reid"` the bare formula in these nuisance parameters: `"own"` for the model's, a
                list of expressions, or a function of `p` that returns them.
            prior: For `"integrated"`: as for `posterior`, flat by default; or `"orthogonal"`, flat in coefficients
                that are orthogonal to the standard deviation of a random intercept.
        """
        from rootstar.api.likelihoods import likelihood

        return likelihood(self, kind, nuisance, prior)

    def likelihoods(
        self,
        kinds: Sequence[str] | Mapping[str, LikelihoodCurve] = ("profile", "modified", "cox_reid"),
        level: float = 0.95,
    ) -> Likelihoods:
        """Several likelihoods, to print, tabulate or overlay with `.plot()`. `kinds` may map labels to curves."""
        from rootstar.api.likelihoods import Likelihoods

        check_level(level)
        if not kinds or isinstance(kinds, str):
            raise InputError('Give a list of kinds, such as ["profile", "modified"].')
        curves = dict(kinds) if isinstance(kinds, Mapping) else {kind: self.likelihood(kind) for kind in kinds}
        return Likelihoods(curves, level)

    def report(
        self,
        path: str | os.PathLike[str],
        priors: Any = None,
        level: float = 0.95,
        value: float | None = None,
        replicates: int | None = None,
        rng: Any = 0,
        *,
        command: str | None = None,
    ) -> None:
        """Write the whole analysis as one HTML page that needs no network. A failure leaves `path` untouched.

        Args:
            path: The file to write.
            priors: As for `sensitivity`. By default flat, Jeffreys' and matching, or only flat for a costly model.
            level: Of the limits.
            value: The value to test, by default that of no effect.
            replicates: For the coverage. By default 2,000, or 400 for a costly model.
            rng: For the coverage.
            command: What the page shows as the way to reproduce it, by default the calls that led here.
        """
        from rootstar.data.files import write_text
        from rootstar.results.report import render

        if command is None:
            options = {"priors": priors, "value": value, "replicates": replicates}
            call = call_text("report", Path(path).name, **options, level=level, rng=rng)
            command = f"fit = {self.fit.call}\nfit.infer({self.asked}).{call}"
        write_text(path, render(self, priors, level, value, replicates, rng, command))
