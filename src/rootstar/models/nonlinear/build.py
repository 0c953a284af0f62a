"""From start=, bounds= and variance= to a nonlinear model whose coordinates are scaled at its estimate."""

import dataclasses
import functools
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from rootstar.errors import FitError, InputError
from rootstar.formula.design import Design, PredictorDesign
from rootstar.model.parameters import WORKING
from rootstar.models.families.base import Family, Response
from rootstar.models.families.links import Confined
from rootstar.models.nonlinear.curves import LINEAR, Curves, amplitude_of, linear_names, periodic_names
from rootstar.models.nonlinear.model import NonlinearRegression, Structure
from rootstar.models.nonlinear.options import Named, read_named
from rootstar.models.nonlinear.predictor import CurveInput, NonlinearPredictor
from rootstar.models.nonlinear.reading import elements
from rootstar.models.nonlinear.start import (
    Scoring,
    bends_in_amplitude,
    implied_limits,
    is_confined,
    is_peak,
    natural_scale,
    rounding_of,
    searched,
    standard_errors,
    varied,
)
from rootstar.models.regression.counted import Frequencies, each_unit, in_rows, sketched
from rootstar.models.regression.linear import coefficients, linear_predictors, with_constants
from rootstar.numerics import Array, quietly
from rootstar.numerics.expression import Node, solve_for, symbol
from rootstar.optimum.modes import Ascent, ascents
from rootstar.optimum.result import Status
from rootstar.optimum.solver import maximise

_OFFSET, _DISPERSION, _DISPERSION_OFFSET = "`offset`", "`dispersion`", "`dispersion offset`"
_MOST_RESTARTS = 4
# After so many steps the scales that were taken at the start are out of date.
_MOST_STEPS = 30


def nonlinear_model(
    design: Design, family: Family, response: Response, options: Mapping[str, Any]
) -> NonlinearRegression:
    if "frequencies" in design.extras:
        return _counted(design, family, response, options)
    with quietly():
        named = read_named(design, family, response, options)
        model = _Builder(design, family, response, named).build()
        if design.mean is None or (amplitude := amplitude_of(design.mean, named.variables)) not in named.names:
            return model
        index = named.names.index(amplitude)
        if not (np.isin(named.limits[:, index], [-np.inf, 0, np.inf]).all() and bends_in_amplitude(model, index)):
            return model
        # On its logarithm the ridge of the likelihood is straight.
        value = model.parameters.natural(model.start()[0])[index]
        named.start[index] = named.start[index] or value
        return _Builder(design, family, response, named.logged(design, amplitude, value)).build()


def _counted(design: Design, family: Family, response: Response, options: Mapping[str, Any]) -> NonlinearRegression:
    """The start and the scales come from a sketch, in which the rows stand about in proportion to their counts."""
    extras = dict(design.extras)
    rows = sketched(counts := extras.pop("frequencies"))
    sketch = nonlinear_model(
        dataclasses.replace(design, extras=extras).take(rows), family, in_rows(response, rows), options
    )
    once = np.searchsorted(rows, np.arange(design.nobs))
    return sketch.in_rows(
        once, response, Frequencies(counts, sketch, functools.partial(_repeated, sketch, once, design, response))
    )


def _repeated(sketch: NonlinearRegression, once: Array, design: Design, response: Response) -> NonlinearRegression:
    return sketch.in_rows(once[rows := each_unit(design)], in_rows(response, rows))


class _Builder:
    def __init__(self, design: Design, family: Family, response: Response, named: Named) -> None:
        self.design, self.family, self.response, self.named = design, family, response, named
        location, columns, linear, self.coefficients = design.mean, dict(design.columns), None, None
        if location is None:
            linear, self.coefficients = linear_predictors(family, response, design.matrix, design.names, design.offset)
        elif design.offset is not None:
            location, columns[_OFFSET] = location + symbol(_OFFSET), design.offset
        variance = design.expressions.get("variance")
        trees = [named.in_working_values(location or symbol(LINEAR))]
        if variance is not None:
            mean = {} if "mu" in named.variables else {"mu": family.link.mean(trees[0])}
            trees.append(named.in_working_values(variance).substitute(mean).apply("log") / 2)
        names, limits, self.given = named.names, named.limits, named.start
        designs = {name: design.by.get(name) for name in named.variables}
        if (dispersion := design.predictors.get("dispersion")) is not None:
            columns[_DISPERSION_OFFSET] = np.zeros(design.nobs) if dispersion.offset is None else dispersion.offset
            trees.append(_dispersion_curve(family))
            designs[_DISPERSION], names = dispersion, [*names, *dispersion.parameters]
            self.given = np.append(self.given, np.zeros(len(dispersion.names)))
            limits = np.column_stack([limits, np.outer([-np.inf, np.inf], np.ones(len(dispersion.names)))])
        first = 0 if linear is None else linear.design.shape[1]
        self.given = np.append(np.zeros(first), self.given)
        blocks = {} if linear is None else {LINEAR: CurveInput(slice(0, first), linear.design)}
        for name, part in designs.items():
            count, matrix = (1, None) if part is None else (len(part.names), part.matrix)
            blocks[name], first = CurveInput(slice(first, first + count), matrix), first + count
        curves = Curves(trees, {name: self.given[block.columns].mean() for name, block in blocks.items()}, columns)
        origin, scale = np.zeros(len(names)), np.ones(len(names))
        self.predictor = NonlinearPredictor(
            curves.compiled, curves.columns, blocks, names, linear, design.nobs, origin, scale
        )
        self.predictor = dataclasses.replace(self.predictor, modelled=design.predictors, rounded=curves.rounded)
        self.periodic, self.logged = self._marked(periodic_names(trees[0])), self._marked(named.transforms)
        ordered = np.pad(named.ordered, ((0, 0), (0, len(names) - len(named.names))))
        self.structure = Structure(limits, ordered, self._marked(linear_names(trees[0], named.variables)), variance)
        self.structure = self.structure._replace(slopes=tuple(map(list(names).index, named.slopes)))
        if family.is_discrete and family.link.name == "identity":
            self._confine()
        self.plain = self._model(self.predictor)
        if dispersion is not None:
            self._start_dispersion(dispersion, trees[1])

    def _marked(self, variables: Collection[str]) -> Array:
        return np.isin(self.predictor.names, [each for name in variables for each in elements(self.design, name)])

    def _confine(self) -> None:
        """Bounds are exact and let a curve level off at 0 or 1, so they stand in for the link's walls if they can."""
        plain, named = self._model(self.predictor), self.predictor.named
        limits = implied_limits(plain, self.given, self.structure.limits) if self.design.mean else self.structure.limits
        self.structure, self.given[named] = self.structure._replace(limits=limits), np.clip(self.given[named], *limits)
        if self.design.mean and is_confined(plain, self.given, limits):
            self.family = dataclasses.replace(self.family, link=Confined())

    def _start_dispersion(self, dispersion: PredictorDesign, curve: Node) -> None:
        location = self.predictor.at(self.given[None], slice(None)).curves[0]
        working = self.family.rough_parameters(self.response, location)[0]
        inverse = solve_for(_DISPERSION, curve, WORKING)
        assert inverse is not None
        levels = inverse.evaluate({**self.predictor.columns, WORKING.value: working})
        # A dispersion on the edge of its range is at infinity on this scale.
        levels = np.nan_to_num(np.broadcast_to(levels, self.design.nobs), nan=-3, neginf=-3, posinf=3)
        self.given[self.predictor.blocks[_DISPERSION].columns] = np.linalg.lstsq(dispersion.matrix, levels)[0]

    def _model(self, predictor: NonlinearPredictor) -> NonlinearRegression:
        names, basis, origin, aliases = tuple(predictor.names), np.diag(predictor.scale), predictor.origin, None
        if (linear := self.coefficients) is not None:
            aliases = None if linear.aliases is None else np.pad(linear.aliases[:-1], ((0, len(names)), (0, 0)))
            names, origin = (*self.design.names, *names), np.concatenate([linear.origin[:-1], origin])
            basis = np.pad(linear.basis[:-1, :-1], (0, len(basis)))
            basis[len(self.design.names) :, predictor.named] = np.diag(predictor.scale)
        steps = self.named.transforms
        transforms = {each: step for name, step in steps.items() for each in elements(self.design, name)}
        named = dataclasses.replace(coefficients(names, basis, origin, aliases), transforms=transforms)
        parameters = with_constants(named, self.family, predictor.modelled)
        return NonlinearRegression(self.family, predictor, self.response, parameters, self.structure)

    def _scaled(self, heads: list[Array], is_rough: bool) -> NonlinearRegression:
        """The model that starts from these heads, in coordinates that suit the first."""
        named = self.predictor.named
        self.structure = self.structure._replace(rounding=max(rounding_of(self.plain, head) for head in heads))
        values, scale = heads[0][named], natural_scale(self.plain, heads[0])
        if is_rough:
            scale = np.where(
                (values == 0) | self.logged,
                np.minimum(scale, np.where(self.logged, 1, np.inf)),
                np.minimum(scale, np.abs(values)),
            )
        else:
            # Where parameters trade off, a large step in one of them is as large as its standard error allows.
            scale = np.fmax(scale, standard_errors(self.plain, heads[0]) / 2)
        scale = np.where(np.isfinite(scale) & (scale > 0), scale, np.abs(values) + (values == 0))
        # Measured from a bound, an estimate on it is exactly there.
        nearest = np.where(
            values - self.structure.limits[0] < self.structure.limits[1] - values, *self.structure.limits
        )
        origin = np.where(np.abs(values - nearest) < 100 * scale, nearest, values)
        starts = [np.concatenate([head[: named.start], (head[named] - origin) / scale]) for head in heads]
        return self._model(dataclasses.replace(self.predictor, origin=origin, scale=scale, starts=starts))

    def _climb(self, head: Array, is_projected: bool = False) -> Ascent:
        """From a rough start, solving for the linear parameters can swap their roles, so that comes only later."""
        model, named = self._scaled([head], is_rough=True), self.predictor.named
        top = maximise(Scoring(model, is_projected), model.start(), iterations=_MOST_STEPS)
        end, loglik = top.theta[0, : named.stop].copy(), float(np.fmax(model.loglik(top.theta)[0], -np.inf))
        end[named] = model.predictor.origin + model.predictor.scale * end[named]
        return Ascent(head, end, loglik, top.status[0] == Status.CONVERGED, is_projected)

    def _climbs(self) -> list[Ascent]:
        climbs = [self._climb(self.given)]
        if (linear := self.predictor.linear) is not None and climbs[0].loglik == -np.inf:
            # A straight line may dip below 0 where the variance needs a positive mean. A level one does not.
            level = linear.project(np.full(self.design.nobs, self.family.rough_location(self.response).mean()))
            climbs = [self._climb(np.concatenate([level, self.given[len(level) :]]))]
        if self.named.spares is not None and climbs[0].loglik > -np.inf:
            return climbs
        first, named = climbs[0].start.copy(), self.predictor.named
        if np.isinf(natural_scale(self.plain, first)).any():
            # A parameter that starts at 0 can hide another, as in a * x**b.
            first[named] = np.clip(first[named] + (first[named] == 0), *self.structure.limits)
        if not np.array_equal(
            first := searched(self.plain, first, self.structure.limits, self.periodic, self.logged), climbs[0].start
        ):
            climbs.append(self._climb(first))
        climbs = ascents(climbs, self._climb_again, _MOST_RESTARTS)
        if not climbs[0].converged and self.structure.linear.any():
            # A climb that crawled along a ridge, as for a sum of exponentials, goes on by variable projection.
            onward = self._climb(climbs[0].end, True)._replace(start=climbs[0].start)
            if not onward.loglik > climbs[0].loglik + 1:
                # It had sunk onto a plateau.
                onward = self._climb(climbs[0].start, True)
            climbs += ascents([onward], self._climb_again, _MOST_RESTARTS)
        return climbs

    def _climb_again(self, best: Ascent) -> Ascent | None:
        if self.named.spares is not None:
            return None
        better = searched(self.plain, best.end, self.structure.limits, self.periodic, self.logged)
        return (
            None
            if better is best.end and best.converged
            else self._climb(better, best.state)._replace(start=best.start)
        )

    def build(self) -> NonlinearRegression:
        climbs = self._climbs()
        highest = max(climb.loglik for climb in climbs)
        if highest == -np.inf:
            self._refuse_start()
        # The first wins a tie, so that a symmetric curve keeps the labelling that the user chose.
        tied = [climb for climb in climbs if climb.loglik > highest - 0.02]
        best = next((climb for climb in tied if climb.converged), tied[0])
        rivals = [climb.end for climb in climbs if climb.converged and highest - 8 < climb.loglik < highest - 0.02]
        named, is_varied = self.predictor.named, ~self.structure.linear & ~self.periodic
        if (spares := self.named.spares) is None:
            centre = best.end if best.converged else best.start
            spares = varied(centre[named], is_varied, self.logged, self.structure.limits)
        spares = np.column_stack([spares, np.tile(best.end[named][spares.shape[1] :], (len(spares), 1))])
        self.structure = self.structure._replace(spares=spares if self.design.mean and is_varied.any() else None)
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


def _dispersion_curve(family: Family) -> Node:
    """The working value of the family's first parameter."""
    submodel, predictor = family.submodels()["dispersion"], symbol(_DISPERSION) + symbol(_DISPERSION_OFFSET)
    if (transform := family.parameters[submodel.parameter]) == submodel.natural:
        return predictor
    working = solve_for(WORKING.value, transform, submodel.natural.substitute({WORKING.value: predictor}))
    assert working is not None
    return working
