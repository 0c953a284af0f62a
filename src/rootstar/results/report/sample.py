"""The data, counted as their owner would count them."""

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.observations import Shown


def sample_text(design: Design | None, shown: Shown | None, nobs: int, units: str | None) -> str:
    if design is None or shown is None:
        return f"{nobs:,} {units or 'observations'}"
    total, rows, response = shown.counts.sum(), design.nobs, design.responses[0]
    if "variances" in design.extras:
        text = f"{rows:,} {units or 'studies'}"
    elif shown.is_share:
        outcome = f"{response.name} = {response.levels[1]}" if response.levels else f"the outcome ({response.name})"
        grouped = f" in {rows:,} groups" * (not shown.is_categorical)
        text = f"{total:,.0f} {units or 'units'}{grouped}, of which {shown.lower @ shown.counts:,.0f} had {outcome}"
    elif shown.entry is not None:
        failed = shown.counts @ (shown.upper < np.inf)
        ends = (
            f"{failed:,.0f} had the event and {total - failed:,.0f} were censored"
            if failed < total
            else "all had the event"
        )
        text = f"{total:,.0f} {units or 'units'}, of which {ends}"
    else:
        text = f"{total if shown.exposed is None else shown.exposed:,.0f} {units or 'observations'}"
        if censored := shown.counts @ (shown.lower != shown.upper):
            text += f", of which {censored:,.0f} were censored"
    groups = {term.group: f"{term.size:,} levels of {term.group}" for term in design.random}
    groups |= {key: f"{len(strata.observed().levels):,} {key}" for key, strata in design.factors.items()}
    return text + f", from {' and '.join(groups.values())}" * bool(groups)
