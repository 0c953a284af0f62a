"""The coverage of an interest's limits."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.api.frequentist import Frequentist
from rootstar.curve.results import score_range
from rootstar.errors import InputError, NotAvailableError, check_choice, listed
from rootstar.numerics import quietly

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from rootstar.study.audit import Procedure
    from rootstar.study.coverage import Coverage

_MOST_CALIBRATED = 2_000


class Auditing(Frequentist):
    """The part of `Inference` that simulates."""

    def coverage(
        self,
        methods: str | Sequence[str] = ("wald", "profile", "auto"),
        priors: Mapping[str, Any] | Sequence[str] | None = None,
        posterior_method: str = "auto",
        replicates: int = 10_000,
        at: Any = None,
        level: float = 0.95,
        rng: Any = 0,
        executor: Executor | None = None,
        *,
        values: Any = None,
        side: str = "both",
        exact: bool = True,
    ) -> Coverage:
        """How often limits hold the true value on this design, and on which side they miss it.

        Args:
            methods: Any that `interval` takes.
            priors: A name for each prior, as in `{"flat": "flat", "sceptical": {"dose": stats.norm(0, 1)}}`.
            posterior_method: `"auto"` judges the true posterior, and `"rstar"` Reid and Sun's formula.
            replicates: How many data sets to simulate at each true value.
            at: The true parameters as a dict; those left out keep their estimates. Lists as its values, or a list of
                dicts, or a data frame, make a grid.
            level: Of the limits.
            rng: A seed or a NumPy generator. The table depends on this, and not on the workers.
            executor: Any `concurrent.futures` executor. Without one, a long study uses this machine's cores.
            values: True values of the interest, instead of `at`. The other parameters take their best fit at each.
            side: `"both"`, or `"lower"` or `"upper"` for one limit.
            exact: Enumerate every outcome instead, if there are no more of them than `replicates`.
        """
        from rootstar.study.audit import Audit
        from rootstar.study.truths import truths_along, truths_at

        score_range(level, side)
        count = _count(replicates)
        if at is not None and values is not None:
            raise InputError("Give at= (the true parameters) or values= (true values of the interest), not both.")
        if executor is not None and not hasattr(executor, "submit"):
            raise InputError(f"executor= takes a concurrent.futures executor, not {executor!r}.")
        procedures = self._procedures(_names(methods), _named_priors(priors), posterior_method)
        if "calibrated" in _names(methods) and count > _MOST_CALIBRATED:
            raise NotAvailableError(
                'The method "calibrated" simulates 100,000 data sets for each replicate. '
                f"To audit it, ask for at most replicates={_MOST_CALIBRATED:,}."
            )
        audit = Audit(self.fit.model, self.interest, procedures, level, side, count, _seed(rng), exact)
        with quietly():
            truths = truths_at(self.profile(), at) if values is None else truths_along(self.profile(), values)
            return audit.run(truths, executor)

    def _procedures(self, names: list[str], priors: Mapping[str, Any], posterior_method: str) -> dict[str, Procedure]:
        from rootstar.study.audit import Procedure

        check_choice("posterior_method", posterior_method, ("auto", "rstar"))
        methods = [self._method(name) for name in names]
        procedures = {
            name: Procedure(method, name, float(name == "calibrated")) for name, method in zip(names, methods)
        }
        if shared := [name for name in priors if name in procedures]:
            raise InputError(f"{listed(shared)} names both a method and a prior. Call the prior something else.")
        if priors:
            from rootstar.study.posteriors import prior_procedure

            procedures |= {name: prior_procedure(prior, posterior_method) for name, prior in priors.items()}
        if not procedures:
            raise InputError("There is nothing to audit. Give at least one method or prior.")
        return procedures


def _names(methods: Any) -> list[str]:
    return [] if methods is None else [methods] if isinstance(methods, str) else list(methods)


def _named_priors(priors: Any) -> Mapping[str, Any]:
    if isinstance(priors, Mapping):
        if bare := [name for name, prior in priors.items() if hasattr(prior, "logpdf")]:
            raise InputError(f"priors= takes a name for each prior, as in {{'mine': {{{bare[0]!r}: distribution}}}}.")
        return priors
    names = _names(priors) if priors is None or isinstance(priors, str | Sequence) else [priors]
    if not all(isinstance(name, str) for name in names):
        raise InputError('priors= takes a name for each prior, as in {"flat": "flat", "sceptical": prior}.')
    return dict(zip(names, names))


def _count(replicates: Any) -> int:
    if not (isinstance(replicates, numbers.Real) and float(replicates) >= 1 and float(replicates).is_integer()):
        raise InputError(f"replicates must be a whole number, 1 or more, not {replicates!r}.")
    return int(float(replicates))


def _seed(rng: Any) -> int:
    try:
        return int(np.random.default_rng(rng).integers(2**63))
    except (TypeError, ValueError):
        raise InputError(f"rng= takes a whole number, 0 or more, or a NumPy generator, not {rng!r}.") from None
