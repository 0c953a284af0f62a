"""A coverage study. A set covers when the score at the true value is in range, so no set is ever computed."""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from rootstar.curve.limits import Method
from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.curve.results import score_range
from rootstar.errors import NotAvailableError
from rootstar.interest.base import Interest
from rootstar.model.base import Model
from rootstar.simulation.samples import Samples, irregular_rows, scored
from rootstar.simulation.workers import Task, run
from rootstar.study.coverage import Coverage
from rootstar.study.tally import CoverageRow, Tally
from rootstar.study.truths import Truth


@dataclass(frozen=True)
class Procedure:
    """A way of making limits, as a row of the table."""

    method: Method
    label: str
    seconds: float = 0.0
    """About what it takes for a data set, beyond the two fits."""
    note: str = ""

    def checked(self, samples: Samples, thresholds: tuple[float, ...]) -> Procedure:
        """The procedure to run on these samples, where only the side of each threshold matters."""
        return self


@dataclass(frozen=True, eq=False)
class _Judge:
    """Everything that a worker needs to count the misses at one true value."""

    truth: Truth
    samples: Samples
    procedures: Mapping[str, Procedure]
    limits: tuple[float, float]
    tested: float | None

    def __call__(self, rows: range) -> list[Tally]:
        point, weights = self.samples.point(rows), self.samples.weights(rows)
        if self.tested is not None:
            point = Point(point.profile, np.full(len(point), self.tested))
        irregular, direction = irregular_rows(point.profile.estimate), self.samples.interest.scale.direction
        tallies = []
        for scores in scored(point, [procedure.method for procedure in self.procedures.values()]):
            scores.put(irregular, np.nan, Reason.IRREGULAR)
            tallies.append(Tally.of(Scores(direction * scores.values, scores.reasons), weights, *self.limits))
        return tallies

    def rows(self, tallies: Sequence[Tally]) -> Iterator[CoverageRow]:
        is_exact = self.samples.is_exact
        for (name, procedure), tally in zip(self.procedures.items(), tallies):
            replicates = self.samples.replicates if is_exact else round(tally.total)
            coverage, too_high, too_low = (
                part / tally.answered if tally.answered else None for part in (tally.inside, tally.above, tally.below)
            )
            causes = {reason.note: weight * replicates / tally.total for reason, weight in tally.causes.most_common()}
            formulas: defaultdict[str, float] = defaultdict(float)
            for reason, weight in tally.reasons.items():
                formulas[reason.method] += weight / tally.answered
            what = name, procedure.label, self.truth.value, self.truth.stated, coverage, too_high, too_low
            yield CoverageRow(*what, replicates, is_exact, causes, dict(formulas), procedure.note)


@dataclass(frozen=True, eq=False)
class Audit:
    model: Model
    interest: Interest
    procedures: Mapping[str, Procedure]
    level: float
    side: str
    replicates: int
    seed: int
    exact: bool
    tested: float | None = None
    """The position that the limits are to hold, if it is not the true one."""

    def run(self, truths: Sequence[Truth], executor: Executor | None) -> Coverage:
        """Every true value gets the same random numbers, which keeps a curve over them smooth."""
        rows: list[CoverageRow] = []
        unfinished: list[CoverageRow] = []
        totals: list[Tally] = []
        interrupted = False
        tasks = (task for truth in truths for task in self._tasks(truth))
        try:
            with contextlib.closing(run(tasks, len(truths) * self.replicates, executor, "Coverage")) as results:
                for task, tallies in results:
                    judge = task.shared.function
                    assert isinstance(judge, _Judge)
                    totals = [mine + more for mine, more in zip(totals, tallies)] if task.rows.start else tallies
                    if task.rows.stop == len(judge.samples):
                        rows, unfinished = [*rows, *judge.rows(totals)], []
                    # The first outcomes of a list are no random sample, so half an enumeration says nothing.
                    elif not judge.samples.is_exact:
                        unfinished = list(judge.rows(totals))
        except KeyboardInterrupt:
            if not rows and not unfinished:
                raise
            rows, interrupted = rows + unfinished, True
        _check_answered(rows)
        return Coverage(self.interest.name, self.level, self.side, tuple(rows), interrupted)

    def _tasks(self, truth: Truth) -> Iterator[Task]:
        samples = Samples.of(self.model, self.interest, truth.theta, self.replicates, self.seed, self.exact)
        limits, direction = score_range(self.level, self.side), self.interest.scale.direction
        thresholds = tuple(sorted(direction * limit for limit in limits if math.isfinite(limit)))
        procedures = {name: procedure.checked(samples, thresholds) for name, procedure in self.procedures.items()}
        seconds = sum(procedure.seconds for procedure in procedures.values())
        return samples.tasks(_Judge(truth, samples, procedures, limits, self.tested), seconds)


def _check_answered(rows: Sequence[CoverageRow]) -> None:
    if all(row.coverage is None for row in rows):
        raise NotAvailableError(
            f"No replicate has an answer by {rows[0].name!r}: {next(iter(rows[0].causes))}. "
            "State other true parameters with at=, or audit another method or prior."
        )
