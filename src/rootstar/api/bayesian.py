"""Posteriors of an interest, and their sensitivity to the prior."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rootstar.api.auditing import Auditing
from rootstar.errors import check_choice
from rootstar.numerics import quietly

if TYPE_CHECKING:
    from rootstar.bayes.posterior import Posterior


class Bayesian(Auditing):
    """The part of `Inference` that takes priors."""

    def posterior(self, prior: Any = "flat", method: str = "auto") -> Posterior:
        """The marginal posterior of the interest. An improper one is refused.

        Args:
            prior: `"flat"` in the parameters as they are named, `"jeffreys"`, `"matching"`, a dict of SciPy
                distributions by parameter name, a function of `p` that returns a log density, one of `rs.priors`,
                or a list of these to multiply.
            method: `"auto"` integrates until each 2.5% tail is right to 0.15 of a point. `"rstar"` is Reid and Sun's
                formula, which holds only where the prior is smooth and weak beside the data.
        """
        from rootstar.bayes.distributions import ByFormula, Tabulated
        from rootstar.bayes.formula import Formula
        from rootstar.bayes.named import read_prior
        from rootstar.bayes.posterior import Posterior
        from rootstar.bayes.solve import Solver

        check_choice("method", method, ("auto", "rstar"))
        prior = read_prior(prior)
        with quietly():
            solver = Solver(self.profile())
            density = solver.bind(prior)
            if method == "rstar":
                solver.check(density)
                formula = ByFormula(self.fit.estimate, self.interest, Formula(density))
                return Posterior(self.interest, formula, str(prior), method)
            solution = solver.solve(density)
        error = solution.marginal.error * (0.025 * 0.975) ** 0.5
        return Posterior(
            self.interest, Tabulated(self.interest, solution.marginal, solution), str(prior), method, error
        )
