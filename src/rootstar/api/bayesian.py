"""Posteriors of an interest, and their sensitivity to the prior."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rootstar.api.auditing import Auditing
from rootstar.errors import InputError, check_choice, check_level
from rootstar.numerics import quietly

if TYPE_CHECKING:
    import pandas as pd

    from rootstar.priors.named import Prior
    from rootstar.results.posterior import Posterior
    from rootstar.results.sensitivity import Sensitivity
    from rootstar.results.sweep import Sweep
    from rootstar.study.audit import Procedure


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
        from rootstar.posterior.distributions import ByFormula, Tabulated
        from rootstar.posterior.formula import Formula
        from rootstar.posterior.solve import Solver
        from rootstar.results.posterior import Posterior

        check_choice("method", method, ("auto", "rstar"))
        prior = self._prior(prior)
        with quietly():
            solver = Solver(self.profile())
            density = solver.bind(prior)
            if method == "rstar":
                solver.check(density)
                formula = ByFormula(self.fit.estimate, self.interest, Formula(density))
                return Posterior(self.interest, formula, prior, method)
            solution = solver.solve(density)
        tabulated = Tabulated(self.interest, solution.marginal, solution)
        return Posterior(self.interest, tabulated, prior, method, solution.marginal.tail_error)

    def sensitivity(
        self,
        priors: Mapping[Any, Any] | Sequence[Any] = ("flat", "jeffreys", "matching"),
        level: float = 0.95,
        value: float | None = None,
        *,
        coverage: bool = False,
        replicates: int = 10_000,
        rng: Any = 0,
        skip_improper: bool = False,
    ) -> Sensitivity:
        """The true posterior under each prior, beside the frequentist limits.

        Args:
            priors: A name for each prior, as in `{"flat": "flat", "sceptical": {"dose": stats.norm(0, 1)}}`, or a list.
            level: Of the limits.
            value: The table gives the probability of exceeding this. It is 0 for a coefficient unless given.
            coverage: Whether to add how often each row's limits hold the true value, at the fitted parameters.
            replicates: For the coverage.
            rng: For the coverage.
            skip_improper: Leave the row of an improper posterior empty, with a note, instead of raising.
        """
        from rootstar.results.sensitivity import REFERENCE, compare_priors

        check_level(level)
        with quietly():
            result = compare_priors(self, self._named(priors), level, value, skip_improper)
        if not coverage:
            return result
        audited = {f"prior {index}": result.priors[name] for index, name in enumerate(result.posteriors)}
        table = self.coverage(["auto"], audited, replicates=replicates, level=level, rng=rng).table
        rows, notes = dict(result.rows), [f"Coverage is at the fitted parameters, from {replicates:,} replicates."]
        for name, key in zip([REFERENCE, *result.posteriors], ["auto", *audited]):
            rows[name] = rows[name]._replace(coverage=float(table.loc[key, "coverage"]))
            if unanswered := table.loc[key, "unanswered"]:
                notes.append(f"The coverage of {name} leaves out {unanswered:,} replicates that have no answer.")
        return dataclasses.replace(result, rows=rows, notes=(*result.notes, *notes))

    def sweep(
        self, prior: Callable[[float], Any], values: Any, level: float = 0.95, value: float | None = None
    ) -> Sweep:
        """Follow a prior along a hyperparameter, and find the tipping point at which a limit passes through `value`.

        Args:
            prior: From the hyperparameter to a prior, as in `lambda sd: {"dose": stats.norm(0, sd)}`.
            values: Of the hyperparameter. Tipping points are found between them.
            level: Of the limits.
            value: The conclusion is whether the limits exclude this. It is 0 for a coefficient unless given.
        """
        from rootstar.results.sweep import sweep_priors

        check_level(level)
        if not callable(prior):
            raise InputError('A sweep takes a function that makes a prior, as in lambda sd: {"x": stats.norm(0, sd)}.')
        label = next(iter(inspect.signature(prior).parameters), "hyperparameter")
        with quietly():
            return sweep_priors(self, lambda number: self._prior(prior(number)), values, level, value, label)

    def prior_ratios(self, priors: Mapping[Any, Any] | Sequence[Any], values: Any) -> pd.DataFrame:
        """For each value and prior, the log of the prior at the estimate over that at the constrained fit.

        Two priors' r* differ by the difference between their ratios, divided by r.
        """
        from rootstar.results.sensitivity import log_ratios

        return log_ratios(self.profile(), self._named(priors), values)

    def _prior(self, prior: Any) -> Prior:
        from rootstar.priors.factors import for_design
        from rootstar.priors.named import read_prior

        return for_design(read_prior(prior), self.fit.design, self.fit.model)

    def _named(self, priors: Any) -> dict[Any, Prior]:
        if isinstance(priors, Mapping):
            if any(hasattr(prior, "logpdf") for prior in priors.values()):
                raise InputError('Give each prior a name, as in {"sceptical": {"dose": stats.norm(0, 1)}}.')
            named = {name: self._prior(prior) for name, prior in priors.items()}
        else:
            named = {}
            for prior in map(self._prior, priors if isinstance(priors, list | tuple) else [priors]):
                named[f"{prior} ({len(named) + 1})" if str(prior) in named else str(prior)] = prior
        if not named:
            raise InputError('There are no priors. Give some, as in {"flat": "flat", "matching": "matching"}.')
        return named

    def _procedures(self, names: list[str], priors: Mapping[str, Any], posterior_method: str) -> dict[str, Procedure]:
        return super()._procedures(names, self._named(priors) if priors else {}, posterior_method)
