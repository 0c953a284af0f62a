"""From start=, bounds= and variance= to a nonlinear model whose coordinates are scaled at its estimate."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from rootstar.errors import FitError, InputError, listed
from rootstar.formula.design import Design
from rootstar.model.parameters import POSITIVE, WORKING
from rootstar.models.families.base import Family, Response
from rootstar.models.families.links import Confined
from rootstar.models.nonlinear.curves import Curves, amplitude_of, periodic_names
from rootstar.models.nonlinear.model import NonlinearPredictor, NonlinearRegression
from rootstar.models.nonlinear.start import (
    Scoring,
    bends_in_amplitude,
    implied_limits,
    is_confined,
    is_peak,
    natural_scale,
    searched,
)
from rootstar.models.regression.linear import coefficients, linear_predictors, with_constants
from rootstar.numerics import Array, quietly
from rootstar.numerics.expression import Node, symbol
from rootstar.optimum.modes import Ascent, ascents
from rootstar.optimum.result import Status
from rootstar.optimum.solver import maximise

_OFFSET = "`offset`"
_MOST_RESTARTS = 4
# After so many steps the scales that were taken at the start are out of date.
_MOST_STEPS = 30


def nonlinear_model(
    design: Design, family: Family, response: Response, options: Mapping[str, Any]
) -> NonlinearRegression:
    start = _read_start(design, family, options)
    limits = _read_bounds(options.get("bounds", {}), start)
    with quietly():
        model = _Builder(design, family, response, start, limits, {}).build()
        if design.mean is None or (amplitude := amplitude_of(design.mean, start)) is None:
            return model
        index = list(start).index(amplitude)
        if not (np.isin(limits[:, index], [-np.inf, 0, np.inf]).all() and bends_in_amplitude(model, index)):
            return model
        # On its logarithm the ridge of the likelihood is straight.
        value = model.parameters.natural(model.start()[0])[index]
        limits[:, index], start[amplitude] = (-np.inf, np.inf), np.log(abs(start[amplitude] or value))
        transform = POSITIVE if value > 0 else -POSITIVE
        return _Builder(design, family, response, start, limits, {amplitude: transform}).build()


def _read_start(design: Design, family: Family, options: Mapping[str, Any]) -> dict[str, float]:
    trees = [tree for tree in (design.mean, design.expressions.get("variance")) if tree is not None]
    if not trees:
        raise InputError(
            "start= and bounds= are for a nonlinear formula, such as `y ~ a * x**b` with start={'a': 1, 'b': 1}, "
            "and variance= needs rs.fit. This model uses no parameter named in start=."
        )
    try:
        start = {name: float(value) for name, value in options.get("start", {}).items()}
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise InputError("start= must map each parameter's name to one number, as in {'a': 1, 'b': 0.5}.") from None
    used = {name for tree in trees for name in tree.names}
    if unused := [name for name in start if name not in used and name not in family.parameters]:
        raise InputError(f"start= names {listed(unused)}, which neither the formula nor variance= uses. Remove it.")
    if missing := [name for name, value in start.items() if not np.isfinite(value)]:
        raise InputError(f"The start of {listed(missing)} must be a finite number.")
    # The family starts its own parameters from the residuals.
    return {name: value for name, value in start.items() if name in used}


def _read_bounds(bounds: Any, start: Mapping[str, float]) -> Array:
    limits = dict.fromkeys(start, (-np.inf, np.inf))
    try:
        for name, (low, high) in bounds.items():
            limits[name] = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise InputError("bounds= must map a name to (low, high), with None for no bound: {'c': (0, 1)}.") from None
    for name, (low, high) in limits.items():
        if name not in start:
            raise InputError(f"bounds= names {name!r}, but only the formula's parameters take one: {listed(start)}.")
        if not (low <= start[name] <= high and low < high):
            raise InputError(f"{name!r} starts at {start[name]:g}, which must lie in a range ({low:g}, {high:g}).")
    return np.array(list(limits.values())).reshape(-1, 2).T


class _Builder:
    def __init__(
        self,
        design: Design,
        family: Family,
        response: Response,
        start: Mapping[str, float],
        limits: Array,
        transforms: Mapping[str, Node],
    ) -> None:
        """`start` and `limits` hold working values, which `transforms` turn into the named ones."""
        self.transforms = transforms
        natural = {name: step.substitute({WORKING.value: symbol(name)}) for name, step in transforms.items()}
        self.design, self.family, self.response, self.limits = design, family, response, limits
        self.variance, self.names = design.expressions.get("variance"), tuple(start)
        location, columns, linear, self.coefficients = design.mean, dict(design.columns), None, None
        if location is None:
            linear, self.coefficients = linear_predictors(family, response, design.matrix, design.names, design.offset)
        elif design.offset is not None:
            location, columns[_OFFSET] = location + symbol(_OFFSET), design.offset
        location, variance = (tree and tree.substitute(natural) for tree in (location, self.variance))
        self.periodic = np.isin(self.names, list(periodic_names(location)) if location else [])
        curves = Curves(location, variance, family, start, columns)
        origin, scale = np.zeros(len(start)), np.ones(len(start))
        self.predictor = NonlinearPredictor(
            curves.compiled, curves.columns, self.names, linear, design.nobs, origin, scale
        )
        self.plain = self._model(self.predictor)
        self.given = np.concatenate([np.zeros(self.predictor.named.start), list(start.values())])
        if family.is_discrete and family.link.name == "identity":
            self._confine()

    def _confine(self) -> None:
        """Bounds are exact and let a curve level off at 0 or 1, so they stand in for the link's walls if they can."""
        self.limits = implied_limits(self.plain, self.given, self.limits)
        self.given = np.clip(self.given, *self.limits)
        if is_confined(self.plain, self.given, self.limits):
            self.family = dataclasses.replace(self.family, link=Confined())
            self.plain = self._model(self.predictor)

    def _model(self, predictor: NonlinearPredictor) -> NonlinearRegression:
        names, basis, origin, aliases = self.names, np.diag(predictor.scale), predictor.origin, None
        if (linear := self.coefficients) is not None:
            names, origin = (*self.design.names, *names), np.concatenate([linear.origin[:-1], origin])
            basis = np.pad(linear.basis[:-1, :-1], (0, len(basis)))
            basis[len(self.design.names) :, predictor.named] = np.diag(predictor.scale)
            aliases = None if linear.aliases is None else np.pad(linear.aliases[:-1], ((0, len(self.names)), (0, 0)))
        named = dataclasses.replace(coefficients(names, basis, origin, aliases), transforms=self.transforms)
        parameters = with_constants(named, self.family)
        return NonlinearRegression(self.family, predictor, self.response, parameters, self.limits, self.variance)

    def _scaled(self, heads: list[Array], is_rough: bool) -> NonlinearRegression:
        """The model that starts from these heads, in coordinates that suit the first."""
        named = self.predictor.named
        values, scale = heads[0][named], natural_scale(self.plain, heads[0])
        if is_rough:
            scale = np.where(values == 0, scale, np.minimum(scale, np.abs(values)))
        scale = np.where(np.isfinite(scale) & (scale > 0), scale, np.abs(values) + (values == 0))
        # Measured from a bound, an estimate on it is exactly there.
        nearest = np.where(values - self.limits[0] < self.limits[1] - values, *self.limits)
        origin = np.where(np.abs(values - nearest) < 100 * scale, nearest, values)
        starts = [np.concatenate([head[: named.start], (head[named] - origin) / scale]) for head in heads]
        return self._model(dataclasses.replace(self.predictor, origin=origin, scale=scale, starts=starts))

    def _climb(self, head: Array) -> Ascent:
        model, named = self._scaled([head], is_rough=True), self.predictor.named
        top = maximise(Scoring(model), model.start(), iterations=_MOST_STEPS)
        end, loglik = top.theta[0, : named.stop].copy(), float(np.fmax(model.loglik(top.theta)[0], -np.inf))
        end[named] = model.predictor.origin + model.predictor.scale * end[named]
        return Ascent(head, end, loglik, top.status[0] == Status.CONVERGED)

    def _climbs(self) -> list[Ascent]:
        climbs = [self._climb(self.given)]
        if (linear := self.predictor.linear) is not None and climbs[0].loglik == -np.inf:
            # A straight line may dip below 0 where the variance needs a positive mean. A level one does not.
            level = linear.project(np.full(self.design.nobs, self.family.rough_location(self.response).mean()))
            climbs = [self._climb(np.concatenate([level, self.given[len(level) :]]))]
        first, named = climbs[0].start.copy(), self.predictor.named
        if np.isinf(natural_scale(self.plain, first)).any():
            # A parameter that starts at 0 can hide another, as in a * x**b.
            first[named] = np.clip(first[named] + (first[named] == 0), *self.limits)
        if not np.array_equal(first := searched(self.plain, first, self.limits, self.periodic), climbs[0].start):
            climbs.append(self._climb(first))
        return ascents(climbs, self._climb_again, _MOST_RESTARTS)

    def _climb_again(self, best: Ascent) -> Ascent | None:
        better = searched(self.plain, best.end, self.limits, self.periodic)
        return None if better is best.end and best.converged else self._climb(better)._replace(start=best.start)

    def build(self) -> NonlinearRegression:
        climbs = self._climbs()
        highest = max(climb.loglik for climb in climbs)
        if highest == -np.inf:
            self._refuse_start()
        # The first wins a tie, so that a symmetric curve keeps the labelling that the user chose.
        tied = [climb for climb in climbs if climb.loglik > highest - 0.02]
        best = next((climb for climb in tied if climb.converged), tied[0])
        rivals = [climb.end for climb in climbs if climb.converged and highest - 8 < climb.loglik < highest - 0.02]
        model = self._scaled([best.end, *rivals], is_rough=False)
        top = maximise(model, model.start())
        if top.status[0] == Status.CONVERGED and is_peak(model, top.theta[0], top.loglik[0], top.information[0]):
            polished = [top.theta[0, : model.predictor.named.stop], *model.predictor.starts[1:]]
            return self._model(dataclasses.replace(model.predictor, starts=polished))
        # The estimate may be infinite, and the plateau on the way there is no place to start other fits from.
        return self._scaled([tied[0].start, best.end], is_rough=True)

    def _refuse_start(self) -> None:
        curves = self.predictor.at(self.given[None], slice(None)).curves
        for curve, what in zip(curves, ("the mean is not a finite number", "the variance is not positive and finite")):
            if not np.isfinite(curve).all():
                row = self.design.rows[np.isfinite(curve[0]).argmin()] + 1
                raise InputError(f"At the start, {what} in row {row}. Change start=, or the expression.")
        raise FitError(
            f"At the start the mean runs from {curves[0].min():.4g} to {curves[0].max():.4g}, where the "
            f"{self.family.name} likelihood cannot be computed. Start where the data are possible, and leave some "
            "scatter about the curve."
        )
