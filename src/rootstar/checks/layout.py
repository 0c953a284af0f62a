"""What the checks hold fixed: the rows' replicates, leverages and fitted values."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.formula.design import Design
from rootstar.model.observations import Observations
from rootstar.numerics import Array, quietly
from rootstar.optimum.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Layout:
    observations: Observations
    design: Design | None

    @staticmethod
    def of(fitted: Estimate, design: Design | None) -> Layout:
        with quietly():
            observations = fitted.model.observations(design, fitted.best.theta[0])
        if observations is None:
            raise NotAvailableError(
                f"This model ({fitted.model.description}) gives a likelihood, and no distribution for each response, "
                "so it has no residuals to check or plot. Write it as a formula, or for fit_distribution."
            )
        return Layout(observations, design)

    @property
    def labels(self) -> Array:
        """Each row's position in the user's data, from 0."""
        return np.arange(len(self.observations.counts)) if self.design is None else self.design.rows

    @property
    def is_clustered(self) -> bool:
        return bool(self.design and self.design.random)

    @functools.cached_property
    def information(self) -> Array:
        return np.broadcast_to(self.observations.predictor.information, self.observations.counts.shape)

    @property
    def coefficients(self) -> int:
        gradient = self.observations.predictor.gradient
        return 0 if gradient is None else gradient.shape[1]

    @property
    def residual_df(self) -> int:
        return int(self.observations.counts @ (self.information > 0)) - self.coefficients - self.observations.absorbed

    @functools.cached_property
    def groups(self) -> Array:
        """Numbers the sets of rows that have the same covariates."""
        assert self.design is not None
        design, keys = self.design, np.zeros(self.design.nobs)
        columns = [*design.matrix.T, *(column for by in design.by.values() for column in by.matrix.T)]
        columns += [column for name, column in design.columns.items() if design.mean and name in design.mean.names]
        # A generic sum of columns on one scale tells rows apart.
        for column, weight in zip(columns, np.sqrt(np.arange(len(columns)) + np.pi)):
            if reach := np.ptp(column):
                keys += (column - column[0]) * (weight / reach)
        return np.unique(keys, return_inverse=True)[1]

    @functools.cached_property
    def _axes(self) -> Array:
        """Orthonormal columns for what the fit takes out of the residuals, each row counted for all its units."""
        gradient = self.observations.predictor.gradient
        assert gradient is not None
        weighted = gradient * np.sqrt(self.information * self.observations.counts)[:, None]
        axes, lengths, _ = np.linalg.svd(weighted / (np.linalg.norm(weighted, axis=0) + 1e-300), full_matrices=False)
        return axes[:, lengths > 1e-8]

    @functools.cached_property
    def leverages(self) -> Array:
        return (self._axes**2).sum(1) / self.observations.counts if self.coefficients else np.zeros(len(self.labels))

    @functools.cached_property
    def _standard(self) -> Array | None:
        """The fitted values with mean 0 and variance 1, unless they are all the same."""
        values, counts = self.observations.predictor.values, self.observations.counts
        if not np.isfinite(values).all() or np.ptp(values) <= 1e-10 * np.abs(values).max():
            return None
        centred = values - np.average(values, weights=counts)
        return centred / np.sqrt(np.average(centred**2, weights=counts))

    @functools.cached_property
    def trend(self) -> Array | None:
        """The fitted values, as a direction of length 1."""
        return None if self._standard is None else self._standard / np.sqrt(self.observations.counts.sum())

    @functools.cached_property
    def bend(self) -> Array | None:
        """The part of their square that the model cannot fit, as a direction of length 1."""
        if self._standard is None or not self.coefficients:
            return None
        roots, values = np.sqrt(self.observations.counts), self.observations.predictor.values

        def unfitted(direction: Array) -> Array | None:
            weighted = direction * np.sqrt(self.information) * roots
            rest = weighted - self._axes @ (weighted @ self._axes)
            return rest / size / roots if (size := np.linalg.norm(rest)) > 1e-6 * np.linalg.norm(weighted) else None

        # A model that has no free level is held to its origin, so the square is taken from there.
        has_level = self.observations.absorbed or unfitted(np.ones(len(values))) is None
        return unfitted((self._standard if has_level else values) ** 2)
