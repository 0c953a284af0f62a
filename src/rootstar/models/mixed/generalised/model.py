"""Any row-wise family with normal random effects on its location."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rootstar.errors import FitError, RootstarError
from rootstar.formula.design import Design
from rootstar.formula.random_terms import RandomTerm
from rootstar.model.base import Lattice, Model, Prediction, Sampling, Tangent
from rootstar.model.likelihood import Numerics
from rootstar.model.observations import Observations
from rootstar.models.mixed.covariance import Kind, effect_scales
from rootstar.models.mixed.generalised.axes import Axes, EffectsCovariance, as_matrix, to_entries
from rootstar.models.mixed.generalised.effects import fitted_effects
from rootstar.models.mixed.generalised.joint import Candidate, JointMode, LoadedRows
from rootstar.models.mixed.generalised.laplace import Laplace
from rootstar.models.mixed.generalised.layout import EffectsLayout
from rootstar.models.mixed.generalised.product import Product
from rootstar.models.mixed.generalised.tangent import canonical, working_information
from rootstar.models.mixed.variances import rival_starts, singular_starts
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks
from rootstar.numerics.linalg import outer, spectrum

# In units of the sampling variance of the largest group. A root's derivatives are 0/0 at a variance of 0, so the score
# is taken at the first of these. The information divides the integral's error by the variance, and needs the second.
_NOTHING, _LITTLE = 1e-10, 3e-3
# With fewer groups than this for each effect, the likelihood can be nearly flat, or have a second mode.
MANY_GROUPS = 8
# Past this standard deviation on the link's scale, counts have all but stopped telling one value from another.
_HUGE_SD = 20.0
# Dividing the location by sqrt(1 + this * variance) gives that of the mean over groups, apart from a shift. So it makes
# the coefficients nearly orthogonal to the variance.
ATTENUATION = {"logit": 0.3, "probit": 1.0, "log": 0.0}
# Random number generators refuse a larger mean.
_HIGHEST_LOG_MEAN = 30.0


class Generalised(Model):
    """theta is that of `fixed`, the same model without the random terms, and then their covariance's components."""

    owners: Array
    """The row of `fixed` that holds each row of the design."""
    rough_estimate: Array | None = None
    """If one was found while the model was built."""

    def __init__(self, fixed: Regression, terms: Sequence[RandomTerm]) -> None:
        self.fixed, self.terms, self.family = fixed, terms, fixed.family
        self.layout = layout = EffectsLayout.of(terms)
        is_product = Product.serves(layout)
        self.integrator = Product.of(layout, self.family, fixed.response) if is_product else Laplace(layout)
        self.nobs, self.is_discrete, self.constant = fixed.nobs, fixed.is_discrete, fixed.loglik_constant
        groups = " and ".join(dict.fromkeys(term.group for term in terms))
        self.description = f"{fixed.description}, random effects for {groups}"
        between, blur, self._least_blur = self._rough_variances()
        # A count's information grows exponentially with its location, far out faster than the likelihood falls. Unless
        # that stops well above the data, Jeffreys' posterior is improper.
        is_endless = self.is_discrete and self.family.link.name == "log"
        self._highest = self.family.rough_location(fixed.response).max() + np.log(100) if is_endless else np.inf
        self.unit = between + blur
        self._first_variance = max(between / self.unit, 0.1) / len(layout.spans)
        self.covariance = EffectsCovariance(terms, layout, float(np.sqrt(self.unit)))
        components = {part.name: (part.transform, part.role) for part in self.covariance.components}
        self.parameters = fixed.parameters.with_scalars(components, "random")
        self._size, size = fixed.parameters.basis.shape[1], self.parameters.basis.shape[1]
        low, high = np.full(size, -np.inf), np.full(size, np.inf)
        if fixed.bounds is not None:
            low[: self._size], high[: self._size] = fixed.bounds
        low[self.indices(Kind.VARIANCE, Kind.SD)] = 0
        low[self.indices(Kind.CORRELATION)], high[self.indices(Kind.CORRELATION)] = -1, 1
        self.bounds: tuple[Array, Array] = low, high
        self._ceilings = np.full(size, np.inf)
        self._ceilings[self.indices(Kind.VARIANCE)] = _HUGE_SD**2 / self.unit
        self._ceilings[self.indices(Kind.SD)] = _HUGE_SD / np.sqrt(self.unit)
        self.numerics = Numerics(
            cost=fixed.numerics.cost * (3 * 9 ** layout.matrix.shape[1] if is_product else 30 * size),
            tolerance=1e-4,
            # A rule's score is not exactly the slope of its value, which matters as rounding does.
            noise=4e-16 + (3e-8 if is_product else 1e-10) / max(1, abs(fixed.loglik(fixed.start())[0])),
            slack=1e-3 * is_product,
            is_rugged=any(term.size < MANY_GROUPS * len(term.names) for term in terms),
        )

    def indices(self, *kinds: Kind) -> list[int]:
        return [self._size + index for index in self.covariance.indices(*kinds)]

    @property
    def located(self) -> int:
        """How many entries of theta, from the first, are on the link's scale: coefficients, and gaps of thresholds."""
        return self._size if self.family.name == "ordinal" else self.fixed.predictor.design.shape[1]  # type: ignore[attr-defined]

    def _rough_terms(self, coefficients: Array) -> tuple[Array, Array]:
        """Each row's information on its location, and its slope there, by a parabola about its own rough guess."""
        location, *others = self.fixed.predictors(coefficients)
        rough = np.broadcast_to(self.family.rough_location(self.fixed.response), location.shape)
        _, first, second = self.family.terms(self.fixed.response, [rough, *others])
        weights = np.broadcast_to(np.fmax(second[0][0], 0), location.shape)
        counts = 1 if self.fixed.frequencies is None else self.fixed.frequencies.counts
        return counts * weights, counts * (first[0] + weights * (rough - location))

    def _rough_variances(self) -> tuple[float, float, float]:
        """Roughly the variance of the groups' own estimates of their effects, that of their errors, and the least."""
        (weights,), (slopes,) = self._rough_terms(self.fixed.start())
        variances = []
        for term in self.terms:
            for column in (term.matrix / effect_scales(term)).T:
                precision = np.bincount(term.codes, weights * column**2) + 0.01 / self.fixed.predictor.unit**2  # type: ignore[attr-defined]
                levels = np.bincount(term.codes, slopes * column) / precision
                variances.append([levels.var(), 1 / precision.mean(), 1 / precision.max()])
        return tuple(np.mean(variances, axis=0).tolist())

    def _around(self, fixed: Regression) -> Self:
        twin = copy.copy(self)
        twin.fixed, twin.constant, twin.rough_estimate = fixed, fixed.loglik_constant, None
        return twin

    def take(self, rows: Any) -> Self:
        fixed = self.fixed.take(rows)
        return self if fixed is self.fixed else self._around(fixed)

    def _candidates(self, theta: Array, *floors: float) -> tuple[Axes, list[Candidate]]:
        """With each variance raised to each of `floors`. A theta outside the bounds gets NaN."""
        coefficients, axes = theta[:, : self._size], Axes(self.covariance, theta[:, self._size :])
        blur = 1 / np.multiply.outer(self._rough_terms(coefficients)[0].mean(1), self.layout.largest_groups)
        blur[~((theta >= self.bounds[0]) & (theta <= self.bounds[1] + 1e-9))[:, self._size :].all(1)] = np.nan
        roots = (np.sqrt(np.maximum(axes.variances, floor * blur))[:, None] * np.eye(blur.shape[1]) for floor in floors)
        return axes, [Candidate(self.fixed, coefficients, axes.rotation, root) for root in roots]

    def unit_logliks(self, theta: Array) -> Array:
        runs = chunks(len(theta), len(self.layout.groups), 2**20)
        return np.vstack(
            [self.integrator.logliks(self.take(run)._candidates(theta[run], _NOTHING)[1][0]) for run in runs]
        )

    def loglik_constant(self) -> float:
        return self.constant()

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        axes, (exact, raised) = self._candidates(theta, _NOTHING, _LITTLE)
        loglik, *derivatives = self.integrator.derivatives(raised, 2)
        score, information = to_entries(self.layout, raised.root, *derivatives)
        if (rows := np.flatnonzero((exact.root < raised.root).any((1, 2)))).size:
            loglik[rows], own = self.integrator.derivatives(exact.take(rows), 1)
            (score[rows],) = to_entries(self.layout, exact.root[rows], own)
        score, information = axes.to_theta(score, information)
        if self.is_discrete and (is_held := (theta > self._ceilings) & (score > 0)).any():
            # No rule can follow a standard deviation to infinity, so one that is still rising here is held still.
            score[is_held] = 0
            information = information * outer(~is_held, ~is_held) + is_held[:, None] * np.eye(theta.shape[1])
        return loglik, score, information

    def start(self) -> Array:
        if self.rough_estimate is not None:
            return self.rough_estimate.copy()
        fixed = self.fixed.start()
        theta = np.pad(fixed, ((0, 0), (0, len(self.covariance.components))))
        theta[:, self.indices(Kind.VARIANCE)] = self._first_variance
        theta[:, self.indices(Kind.SD)] = np.sqrt(self._first_variance / 2)
        return theta

    def restarts(self, fits: Array, is_constrained: bool) -> list[Array]:
        sds, is_rugged = self.indices(Kind.SD), self.numerics.is_rugged
        starts = singular_starts(fits, sds, self.indices(Kind.CORRELATION))
        if starts and (is_constrained or not is_rugged):
            is_trapped: Array = np.isfinite(starts[0].sum(1))
            if not is_rugged and max(len(term.names) for term in self.terms) == 2:
                # With many groups there is one mode, and two effects hide no way to it unless one of them is 0.
                is_trapped &= (fits[:, sds] <= 0).any(1)
            if (rows := np.flatnonzero(is_trapped)).size:
                is_trapped[rows] = ~self.take(rows)._is_peak(fits[rows])
            starts = [np.where(is_trapped[:, None], start, np.nan) for start in starts if is_trapped.any()]
        if is_constrained or not self.numerics.is_rugged:
            return starts
        return rival_starts(fits, self.indices(Kind.VARIANCE, Kind.SD), self._expected_information(fits)) + starts

    def _is_peak(self, theta: Array) -> Array:
        """Whether more variance in any direction would lower the likelihood, so that a singular fit is no trap."""
        _, (exact, blurred) = self._candidates(theta, _NOTHING, 1.0)
        (score,) = to_entries(self.layout, exact.root, self.integrator.derivatives(exact, 1)[1])
        return spectrum(blurred.root @ as_matrix(self.layout, score) @ blurred.root)[0][:, -1] < 1e-2

    def irregular(self, fitted: Array) -> dict[int, RootstarError]:
        return self.fixed.irregular(fitted[:, : self._size]) | self.runaways(fitted)

    def runaways(self, fitted: Array) -> dict[int, RootstarError]:
        errors: dict[int, RootstarError] = {}
        for row, index in np.argwhere((fitted > self._ceilings) & self.is_discrete).tolist():
            errors[row] = FitError(
                f"The estimate of {self.parameters.names[index - fitted.shape[1]]} is infinite, or all but so: within "
                "each group the outcomes are all alike, or are split perfectly by the covariates. Drop a random term "
                "or a slope, or add rows within the groups."
            )
        return errors

    def random_effects(self, theta: Array) -> list[tuple[Array, Array]]:
        mode = self._mode_at(theta[None])[0]
        return fitted_effects(self.terms, (mode.candidate.rotation @ mode.candidate.root)[0], mode.effects, mode.arrow)

    def _mode_at(self, theta: Array) -> tuple[JointMode, Axes]:
        axes, (candidate,) = self._candidates(theta, _NOTHING)
        return JointMode(self.layout, candidate, 1e-11), axes

    def observations(self, design: Design | None, theta: Array) -> Observations | None:
        from rootstar.models.mixed.generalised.observations import observations

        return observations(self, design, theta)

    @property
    def tangent(self) -> Tangent:
        version = "Davison, Fraser and Reid's" if self.is_discrete else "Fraser, Reid and Wu's"
        return Tangent(functools.partial(canonical, mode_at=self._mode_at), version)

    @property
    def sampling(self) -> Sampling:
        return Sampling(self._simulate, self._expected_information)

    def _expected_information(self, theta: Array) -> Array:
        runs = []
        for run in chunks(len(theta), len(self.layout.groups) * theta.shape[1]):
            model = self.take(run)
            axes, (candidate,) = model._candidates(theta[run], _LITTLE)
            chain = axes.chain(self._size)
            runs.append(chain @ working_information(self.layout, candidate, self._highest) @ chain.mT)
        return np.concatenate(runs)

    def each_unit(self) -> Self:
        """The same model with a row for each unit that was counted."""
        if (frequencies := self.fixed.frequencies) is None:
            return self
        fixed, layout = frequencies.drawn_singly(), self.layout
        assert isinstance(fixed, Regression)
        twin, rows = self._around(fixed), np.arange(len(layout.groups)).repeat(frequencies.counts.astype(int))
        arrays = {name: getattr(layout, name)[rows] for name in ("matrix", "groups", "units", "slots")}
        twin.layout = dataclasses.replace(layout, **arrays)
        twin.terms = [
            dataclasses.replace(term, codes=term.codes[rows], matrix=term.matrix[rows]) for term in self.terms
        ]
        twin.integrator = self.integrator.over(twin.layout)
        return twin

    def _simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        if self.fixed.frequencies is not None:
            return self.each_unit()._simulate(theta, size, rng)
        rows = LoadedRows(self.layout, self._candidates(theta[None], 0)[1][0])
        effects = self.layout.gather(rng.standard_normal((len(self.layout.effect_units), size)))
        location = (rows.offset + np.vecdot(rows.loadings, effects)).T
        if self.is_discrete:
            location = np.minimum(location, _HIGHEST_LOG_MEAN)
        response = self.family.sample(self.fixed.response, [location, *rows.local.values[1:]], location.shape, rng)
        twin = self._around(self.fixed.with_response(response))
        # A replicate is only judged against a limit, and the solver takes its last step unchecked.
        twin.numerics = dataclasses.replace(self.numerics, tolerance=2e-3)
        return twin

    @property
    def lattice(self) -> Lattice | None:
        if (own := self.fixed.lattice) is None:
            return None

        def events(theta: Array) -> tuple[Array, Array]:
            rows = LoadedRows(self.layout, self._candidates(theta, 0)[1][0])
            spread = 1 + ATTENUATION.get(self.family.link.name, 0.0) * np.vecdot(rows.loadings, rows.loadings)
            marginal = [(rows.offset / np.sqrt(spread)).T, *rows.local.values[1:]]
            variances = self.fixed._counted(self.family.event_variance(self.fixed.response, marginal))
            steps = own.events(theta[:, : self._size])[1]
            return variances, np.pad(steps, [*[(0, 0)] * (steps.ndim - 1), (0, theta.shape[1] - self._size)])

        return Lattice(events)

    @property
    def prediction(self) -> Prediction | None:
        """The features are those of the median cluster, whose random effects are 0."""
        variance = functools.partial(self.covariance.of_new_row, self.parameters.names)
        own = self.fixed.prediction
        # Without a cdf, a response with a variance would be taken as normal.
        return dataclasses.replace(own, variance=variance) if own and (own.cdf or own.categories) else own
