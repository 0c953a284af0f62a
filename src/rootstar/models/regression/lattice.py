"""A regression of counts or failures as a lattice: the steps that its events take, and every outcome in turn."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rootstar.model.base import Lattice, Model, is_full_exponential
from rootstar.models.families.enumeration import NEGLIGIBLE, enumerate_counts
from rootstar.numerics import Array
from rootstar.numerics.spacing import spacing

if TYPE_CHECKING:
    from rootstar.models.regression.model import Regression

_MOST_ENUMERATED_ROWS = 2_000


def lattice_of(model: Regression) -> Lattice:
    return Lattice(partial(_events, model), partial(_half_steps, model), partial(_is_empty, model))


def _events(model: Regression, theta: Array) -> tuple[Array, Array]:
    local = model.predictor.at(theta, slice(None))
    return model._counted(model.family.event_variance(model.response, local.values)), local.location_gradient()


def _is_empty(model: Regression) -> Array:
    return (model._counted(model.response[0]).max(1) == 0) & model.is_discrete


def _half_steps(model: Regression, direction: Array) -> tuple[Model, Model] | None:
    if not is_full_exponential(model) or model.parameters.aliases is not None:
        return None
    design = model.predictor.at(np.zeros((1, len(direction))), slice(None)).location_gradient()
    inverse = np.linalg.inv(model.parameters.basis)
    shares = direction @ inverse * np.linalg.norm(model.parameters.basis, axis=1)
    index = int(np.abs(shares).argmax())
    step = _spacing(design @ inverse[:, index])
    if step is None or np.abs(shares).sum() > (1 + 1e-6) * abs(shares[index]):
        return None
    # The likelihood is linear in the counts, so a fractional change moves this statistic and no other.
    change = np.linalg.lstsq(design.T, model.parameters.basis[index])[0] * np.sign(shares[index]) * step / 2
    counts, *rest = model.response
    return model.with_response((counts - change, *rest)), model.with_response((counts + change, *rest))


def _spacing(column: Array) -> float | None:
    """The largest step of which every difference in a column is a multiple, if there are at most 1,000 steps."""
    gaps = np.unique(column) - column.min()
    if gaps[-1] < 1e-9 * np.abs(column).max():
        return float(abs(column[0]))
    return spacing(gaps, 1000, tolerance=1e-5)


def outcomes(model: Regression, theta: Array, most: int) -> tuple[Model, Array] | None:
    """As `Sampling.outcomes`."""
    if model._rows > _MOST_ENUMERATED_ROWS:
        return None
    predictors = model.predictors(theta[None])
    ranges = model.family.count_range(model.response, predictors)
    if ranges is None or not (ranges[1] - ranges[0]).max() < 4 * most + 100:
        return None
    fixed = [np.broadcast_to(part, (1, model._rows))[0] for part in model.response[1:]]

    def distribution(row: int) -> tuple[Array, Array]:
        counts = np.arange(ranges[0][0, row], ranges[1][0, row] + 1)
        response = (counts, *(part[row] for part in fixed))
        log = next(model.family.terms(response, [predictors[0][:, row]])) + model.family.constant(response)
        likely = log > np.log(NEGLIGIBLE)
        return counts[likely], np.exp(log[likely])

    found = enumerate_counts(map(distribution, range(model._rows)), _pooling_keys(model, theta), most)
    return found and (model.with_response((found[0], *model.response[1:])), found[1])


def _pooling_keys(model: Regression, theta: Array) -> Array:
    """Generic numbers, one for each row, such that data sets with equal `counts @ keys` have equal likelihoods."""
    rng = np.random.default_rng(0)
    direction = rng.standard_normal(len(theta))
    local = model.predictor.at(theta[None] + 1e-3 * direction, slice(None))
    if is_full_exponential(model):
        return local.location_gradient() @ direction
    location = local.values[0][0]
    _, groups = np.unique(np.round(location / np.abs(location).max(), 13), return_inverse=True)
    return rng.random(model._rows)[groups]
