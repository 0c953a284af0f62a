"""A fit's checks, residuals and picture."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rootstar.checks.layout import Layout
from rootstar.checks.misfit import advice, clear_failures
from rootstar.checks.pvalues import outcomes, usual_replicates
from rootstar.checks.statistics import checks_for
from rootstar.errors import InputError, NotAvailableError
from rootstar.numerics import quietly

if TYPE_CHECKING:
    import pandas as pd

    from rootstar.api.fit import Fit
    from rootstar.results.checks import Checks

_FEWEST = 20


def check(fit: Fit, replicates: int | None, rng: Any) -> Checks:
    from rootstar.api.auditing import replicate_count, seed_from
    from rootstar.results.checks import Checks

    layout, seed = Layout.of(fit.estimate, fit.design), seed_from(rng)
    count = usual_replicates(layout.observations) if replicates is None else replicate_count(replicates)
    if count < _FEWEST:
        raise InputError(f"A check needs {_FEWEST} replicates or more, not {count}. Leave the number to rootstar.")
    with quietly():
        found, used = outcomes(layout, checks_for(layout), count, seed)
    return Checks(fit.title, tuple(found), used, fit.aic, fit.data_notes, layout, seed)


def misfit(fit: Fit) -> str:
    """With the seed that `check` has by default, so that the two agree."""
    try:
        with quietly():
            return advice(clear_failures(Layout.of(fit.estimate, fit.design), _default_seed))
    except NotAvailableError:
        return ""


def _default_seed() -> int:
    from rootstar.api.auditing import seed_from

    return seed_from(0)


def residuals(fit: Fit, rng: Any) -> pd.Series:
    import pandas as pd

    from rootstar.api.auditing import seed_from
    from rootstar.checks.residuals import quantile_residuals

    layout = Layout.of(fit.estimate, fit.design)
    with quietly():
        values = quantile_residuals(layout.observations, seed_from(rng))
    return pd.Series(values, pd.Index(layout.labels[layout.observations.owners], name="row"), name="residual")
