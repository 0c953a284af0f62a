"""A coverage study. A set covers when the score at the true value is in range, so no set is ever computed."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

from rootstar.curve.basis import Scores
from rootstar.curve.limits import Method
from rootstar.curve.results import score_range
from rootstar.errors import NotAvailableError
from rootstar.interest.base import Interest
from rootstar.model.base import Model
from rootstar.study.coverage import Coverage, CoverageRow
from rootstar.study.samples import Chunk, Samples, scored
from rootstar.study.tally import Tally
from rootstar.study.truths import Truth
from rootstar.study.workers import run


@dataclass(frozen=True)
class Procedure:
    """A way of making limits, as a row of the table."""

    method: Method
    label: str
    seconds: float = 0.0
    """About what it takes for a data set, beyond the two fits."""
    note: str = ""

    def checked(self, samples: Samples, interest: Interest, thresholds: tuple[float, ...]) -> Procedure:
        """The procedure to run on these samples, where only the side of each threshold matters."""
        return self


@dataclass(frozen=True, eq=False)
class Audit:
    model: Model
    interest: Interest
    procedures: Mapping[str, Procedure]
    level: float
    side: str
    replicates: int
    seed: int
    may_enumerate: bool

    def run(self, truths: Sequence[Truth], executor: Executor | None) -> Coverage:
        """Every true value gets the same random numbers, which keeps a curve over them smooth."""
        rows: list[CoverageRow] = []
        notes: list[str] = []
        interrupted = False
        for index, truth in enumerate(truths):
            label = "Coverage" + f" {index + 1}/{len(truths)}" * (len(truths) > 1)
            try:
                self._run_at(truth, executor, label, rows, notes)
            except KeyboardInterrupt:
                if not rows:
                    raise
                interrupted = True
                break
        _check_answered(rows)
        distinct = tuple(dict.fromkeys(notes))
        return Coverage(self.interest.name, self.level, self.side, tuple(rows), distinct, interrupted)

    def _run_at(
        self, truth: Truth, executor: Executor | None, label: str, rows: list[CoverageRow], notes: list[str]
    ) -> None:
        """Add to `rows` and `notes`, even if interrupted."""
        samples = Samples.of(self.model, truth.theta, self.replicates, self.seed, self.may_enumerate)
        limits, direction = score_range(self.level, self.side), self.interest.scale.direction
        thresholds = tuple(sorted(direction * limit for limit in limits if math.isfinite(limit)))
        procedures = [procedure.checked(samples, self.interest, thresholds) for procedure in self.procedures.values()]
        judge = _Judge(self.interest, [procedure.method for procedure in procedures], *limits)
        chunks = samples.chunks(sum(procedure.seconds for procedure in procedures))
        totals, done = [Tally() for _ in procedures], 0
        try:
            with contextlib.closing(run(judge, chunks, samples.count, executor, label)) as results:
                for size, tallies in results:
                    totals, done = [total + tally for total, tally in zip(totals, tallies)], done + size
        finally:
            # The first outcomes of a list are no random sample, so half an enumeration says nothing.
            if done == samples.count or (done and not samples.is_exact):
                for name, procedure, total in zip(self.procedures, procedures, totals):
                    rows.append(self._row(name, procedure.label, truth, total, samples.is_exact))
                    notes += [f"{name}: {procedure.note}"] * bool(procedure.note)

    def _row(self, name: str, label: str, truth: Truth, tally: Tally, is_exact: bool) -> CoverageRow:
        replicates = self.replicates if is_exact else round(tally.total)
        scale = replicates / tally.total
        too_low, coverage, too_high = (
            part / tally.answered if tally.answered else None for part in (tally.below, tally.inside, tally.above)
        )
        causes = {basis.note: weight * scale for basis, weight in tally.causes.most_common()}
        shares: dict[str, float] = {}
        for basis, weight in tally.bases.most_common():
            shares[basis.method] = shares.get(basis.method, 0) + weight / tally.answered
        return CoverageRow(
            name, label, truth.value, truth.stated, coverage, too_high, too_low, replicates, is_exact, causes, shares
        )


@dataclass(frozen=True, eq=False)
class _Judge:
    interest: Interest
    methods: Sequence[Method]
    floor: float
    ceiling: float

    def __call__(self, chunk: Chunk) -> tuple[int, list[Tally]]:
        direction = self.interest.scale.direction
        return len(chunk), [
            Tally.of(Scores(direction * values, bases), chunk.weights, self.floor, self.ceiling)
            for values, bases in scored(chunk.point(self.interest), self.methods)
        ]


def _check_answered(rows: Sequence[CoverageRow]) -> None:
    if all(row.coverage is None for row in rows):
        raise NotAvailableError(
            f"No replicate has an answer by {rows[0].name!r}: {next(iter(rows[0].causes))}. "
            'State other true parameters with at=, or audit the method "auto".'
        )
