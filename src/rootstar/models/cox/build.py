"""From a design with survival times to Cox's model, or to a refusal."""

import dataclasses
import functools
import numbers
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.design import Design, Response
from rootstar.limits import check_size
from rootstar.model.parameters import Parameters
from rootstar.models.builder import Builder, Built, Options, Stop
from rootstar.models.cox import ties
from rootstar.models.cox.cohort import Centres, Cohort, Members
from rootstar.models.cox.model import Cox
from rootstar.models.cox.risk import Entries, Steps
from rootstar.models.families.times import check_entry, read_events
from rootstar.models.regression.counted import observed_in, repeated, with_frequencies
from rootstar.models.regression.orthogonal import orthogonalise
from rootstar.numerics import Array
from rootstar.study.truths import check_complete

# Times this close, for their size, differ only by how they were computed, as 0.3 and 0.1 + 0.2 do.
_SAME_TIME = 1e-11


def builder(name: str) -> Builder:
    return CoxBuilder()


class CoxBuilder(Builder):
    options = ("event", "entry", "strata", "offset", "weights", "frequencies")

    def build(self, design: Design, link: str | None, options: Options) -> Built:
        if link not in (None, "log"):
            raise InputError(f"Cox's model is linear in the log of the hazard, and takes no {link!r} link.")
        if design.random:
            raise NotAvailableError(
                "Cox's model takes no random terms. Give each group a baseline hazard of its own with strata=, or "
                'use family="weibull".'
            )
        design = with_frequencies(design, "cox")
        model = cox_model(design)
        return Built(model, design, (*design.notes, *_unused_strata(design, model)))

    def plan(self, design: Design, link: str | None, options: Options, truth: Mapping[str, float], stop: Stop) -> Built:
        if stop.time is not None or "entry" in options:
            raise InputError(
                "Cox's model leaves the baseline hazard unknown, so a plan has no clock for stop_time= or entry=. Give "
                'the number of events as stop_failures=, or plan with family="weibull".'
            )
        design = repeated(with_frequencies(design, "cox"))
        failures, kept = design.nobs if stop.failures is None else stop.failures, _columns(design)
        if not (isinstance(failures, numbers.Integral) and 1 <= int(failures) <= design.nobs):
            raise InputError(
                f"stop_failures must be a whole number from 1 to the {design.nobs} rows, not {failures!r}."
            )
        check_complete([design.names[index] for index in kept], truth)
        eta = design.matrix[:, kept] @ np.array([truth[design.names[index]] for index in kept], float)
        eta += 0 if design.offset is None else design.offset
        # One draw shares the failures among the strata, as if they had one baseline.
        ranks = np.argsort(np.argsort(-np.random.default_rng(0).gumbel(eta))) + 1.0
        response, extras = Response("y", np.minimum(ranks, int(failures))), {"event": 1.0 * (ranks <= int(failures))}
        return self.build(dataclasses.replace(design, responses=(response,), extras=extras), link, options)


def _columns(design: Design) -> list[int]:
    """All but the intercept, which the baseline hazard absorbs."""
    kept = [index for term in design.terms if term.variables for index in term.columns]
    if not kept:
        raise InputError(
            "The baseline hazard takes the place of the intercept, so the model has no parameters. Add a term to it, "
            'or use family="weibull" for the lifetimes of one group.'
        )
    check_size(design.nobs, len(kept))
    return kept


class _Layout(NamedTuple):
    rows: Array
    """The design's row in each slot."""
    steps: Steps
    entries: Array
    strata: Array
    arrivals: Array
    counts: Array
    times: Array


def _ranks(times: Array) -> Array:
    order = np.argsort(times)
    rising, ranks = times[order], np.zeros(len(times), int)
    ranks[order[1:]] = (np.diff(rising) > _SAME_TIME * np.abs(rising[1:])).cumsum()
    return ranks


def _layout(design: Design) -> _Layout:
    observed, count = observed_in(design), design.nobs
    times, entry = observed.single("cox"), design.extras.get("entry")
    failed = read_events(observed) if "event" in design.extras else np.ones(count, bool)
    if not failed.any():
        raise InputError(
            "No row has an event, so the data say nothing about a hazard ratio. event= is 1 for a failure."
        )
    if entry is None:
        observed.require(times >= 0, times, "A survival time cannot be negative")
    ranks = _ranks(times if entry is None else np.concatenate([times, entry]))
    if entry is not None:
        check_entry(observed, times, ranks[count:] >= ranks[:count])
    # Keys rise with the stratum, and within it as time falls.
    span = int(ranks.max()) + 2
    bases = span * (design.factors["strata"].codes.astype(int) + 1 if design.factors else np.ones(count, int))
    keys, entered = bases - 2 - ranks[:count], bases - (1 if entry is None else 2 + ranks[count:])
    rows = np.argsort(2 * keys + failed)
    counts = np.ones(count)
    if observed.frequencies is not None:
        counts = observed.frequencies[rows]
        copies = ties.copies(keys[rows], counts * failed[rows])
        check_size(int(copies.sum()), max(len(design.names), 10))
        rows, counts = rows.repeat(copies), (counts / copies).repeat(copies)
    keys, entered, slots = keys[rows], entered[rows], np.flatnonzero(failed[rows])
    moments = keys[slots]
    entries = np.searchsorted(moments, entered)
    runs = np.searchsorted(moments, moments), np.searchsorted(moments, moments, side="right")
    is_nested = bool((entries == len(slots)).all())
    steps = Steps(slots, *runs, np.searchsorted(moments, keys), is_nested, *ties.efron(*runs, counts[slots]))
    strata = np.flatnonzero(np.diff(bases[rows], prepend=0, append=0))
    return _Layout(rows, steps, entries, strata, np.searchsorted(keys, entered) - 1, counts, times[rows])


def _centred(columns: Array, groups: Array) -> Array:
    """Within the runs of slots that begin at `groups`. A column that is constant in each is exactly 0."""
    lengths = np.diff(groups, append=columns.shape[1])

    def each(values: Array) -> Array:
        return values.repeat(lengths, 1) if len(groups) > 1 else values

    shifted = columns - each(columns[:, groups])
    shifted -= each(np.add.reduceat(shifted, groups, 1) / lengths)
    return shifted


def _contrasts(columns: Array, steps: Steps, entries: Array) -> Array:
    """What the likelihood can see of the columns: their differences within each chain of overlapping risk sets."""
    is_seen, size = steps.exits < entries, len(steps.slots)
    exits = steps.exits[is_seen]
    links = (np.bincount(exits, minlength=size) - np.bincount(entries[is_seen] - 1, minlength=size)).cumsum()
    chains = np.append(0, (links == 0).cumsum())[exits]
    return _centred(columns if is_seen.all() else columns[:, is_seen], np.flatnonzero(np.diff(chains, prepend=-1)))


def cox_model(design: Design, parameters: Parameters | None = None) -> Cox:
    kept, (rows, steps, entries, strata, arrivals, counts, times) = _columns(design), _layout(design)
    names, columns = tuple(design.names[index] for index in kept), design.matrix.T[kept].take(rows, 1)
    if parameters is None:
        if not (contrasts := _contrasts(columns, steps, entries)).any():
            raise InputError(
                f"The data say nothing about {listed(names)}, since the units at risk of each event all have the same "
                "values. Drop strata=, or add a term that varies within the strata."
            )
        basis, aliases = orthogonalise(contrasts.T)
        parameters = Parameters(names, basis, np.zeros(len(names)), aliases=aliases)
    offset = np.zeros((1, len(rows))) if design.offset is None else _centred(design.offset[None, rows], strata[:-1])
    whole = functools.partial(_repeated_model, design, parameters) if "frequencies" in design.extras else None
    queue = np.argsort(entries, kind="stable")[None] if "entry" in design.extras and not steps.is_nested else None
    absent = np.bincount(entries, minlength=len(steps.slots) + 1).cumsum()[:-1]
    centred = _centred(columns, strata[:-1])
    units = Members(
        (parameters.basis.T @ centred)[None], offset + np.log(counts), Entries(entries[None], queue, absent)
    )
    events = round(steps.weights.sum())
    description = f"Cox's model, {events:,} event{'s' * (events > 1)}"
    description += f" in {len(strata) - 1:,} strata" * (len(strata) > 2)
    first, entered = strata[:-1], design.extras["entry"][rows] if "entry" in design.extras else times - np.inf
    shifts = (0 if design.offset is None else design.offset[rows[first]]) - offset[0, first]
    centres = Centres((columns[:, first] - centred[:, first]).T, shifts)
    return Cox(
        Cohort(steps, units, strata, arrivals, counts, rows, times, entered), centres, parameters, description, whole
    )


def _repeated_model(design: Design, parameters: Parameters) -> Cox:
    return cox_model(repeated(design), parameters)


def _unused_strata(design: Design, model: Cox) -> list[str]:
    if "strata" not in design.factors:
        return []
    steps, starts, levels = model.cohort.steps, model.cohort.strata[:-1], design.factors["strata"].observed().levels
    # A stratum compares its units if there are more places in its risk sets than failures.
    places = np.maximum(model.units.entries.stops[0] - steps.exits, 0) - np.bincount(
        steps.slots, minlength=len(steps.exits)
    )
    unused = [levels[index] for index in np.flatnonzero(np.add.reduceat(places, starts) == 0)]
    cause = f"say nothing, since no event in them has a second unit at risk: {listed(unused, 10)}."
    return [f"{len(unused):,} of {len(levels):,} strata {cause}"] * bool(unused)
