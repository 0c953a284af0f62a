"""Ibrahim and Chen's power prior: the likelihood of earlier data, raised to a power."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from rootstar.model.likelihood import margin_of
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks
from rootstar.optimum.estimate import Estimate
from rootstar.priors.named import Factor, Values, select
from rootstar.priors.parts import SingleParameter
from rootstar.priors.traits import Traits


@dataclass(frozen=True, eq=False)
class Historical(Factor):
    estimate: Estimate
    weight: float

    @functools.cached_property
    def traits(self) -> Traits:
        model = self.estimate.model
        names, centre = model.parameters.names, model.parameters.natural(self.estimate.finite_start[0][0])
        return Traits(names, is_opaque=model.numerics.is_rugged, is_separable=len(names) == 1, centre=centre)

    @functools.cached_property
    def _inverse(self) -> Array:
        """From working values to theta."""
        basis, aliases = self.estimate.model.parameters.basis, self.estimate.model.parameters.aliases
        return np.linalg.inv(basis if aliases is None else np.column_stack([basis, aliases]))[: basis.shape[1]]

    def log_density(self, values: Values) -> Array:
        model, parameters = self.estimate.model, self.estimate.model.parameters
        natural = select(values, parameters.names).T
        working = np.column_stack([SingleParameter(parameters, k).position(column) for k, column in enumerate(natural)])
        theta = (working - parameters.origin) @ self._inverse.T
        logs = np.concatenate([model.loglik(theta[rows]) for rows in chunks(len(theta), min(model.nobs, 256))])
        if model.bounds is not None:
            logs[((theta < model.bounds[0] - 1e-12) | (theta > model.bounds[1] + 1e-12)).any(1)] = -np.inf
        if (margin := margin_of(model, theta)) is not None:
            logs[margin < 0] = -np.inf
        return self.weight * logs

    def prepared(self, values: Values) -> Factor:
        select(values, self.traits.names)
        return self

    def __str__(self) -> str:
        return f"earlier data to the power {self.weight:g}"
