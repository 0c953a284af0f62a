"""The coverage of an interest's limits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.api.frequentist import Frequentist
from rootstar.curve.results import score_range
from rootstar.numerics import quietly

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from rootstar.study.coverage import Coverage


class Auditing(Frequentist):
    """The part of `Inference` that simulates."""

    def coverage(
        self,
        methods: str | Sequence[str] = ("wald", "profile", "auto"),
        priors: Mapping[str, Any] | None = None,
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
        from rootstar.study.audit import Audit, Procedure
        from rootstar.study.truths import truths_along, truths_at

        score_range(level, side)
        names = [methods] if isinstance(methods, str) else methods
        procedures = {name: Procedure(self._method(name), name) for name in names}
        seed = int(np.random.default_rng(rng).integers(2**63))
        audit = Audit(self.fit.model, self.interest, procedures, level, side, replicates, seed, exact)
        with quietly():
            truths = truths_at(self.profile(), at) if values is None else truths_along(self.profile(), values)
            return audit.run(truths, executor)
