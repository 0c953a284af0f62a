"""Each unit's marginal log-likelihood, by a rule that is centred and scaled at its conditional mode.

The rule's points are the same at every value of the parameters, so the result is a smooth function of them, as in
adaptive quadrature (Liu and Pierce, 1994) and Durbin and Koopman's (1997) importance sampling.
"""

from __future__ import annotations

import copy
import functools
from typing import Any, Self

import numpy as np

from rootstar.model.parameters import Parameters
from rootstar.models.latent import panels
from rootstar.models.latent.curvature import Banded, Dense
from rootstar.models.latent.modes import ConditionalModes, conditional_modes
from rootstar.models.latent.rules import MOST_FOR_QUADRATURE, integration_rule, size_of
from rootstar.models.latent.units import Latents, Units
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.numerics import Array, quietly, special
from rootstar.numerics.batching import chunks

_CELLS = 2**19
_REFERENCES, _AUDITS, _STARTS = 4, 6, 8


class MarginalFunction(UnitFunction):
    """The data are inside `joint`, so those that are passed are ignored."""

    has_inner_search = True
    order = 2
    fineness = 0

    def __init__(
        self, latents: Latents, units: Units, form: Dense | Banded, parameters: Parameters, trials: Array
    ) -> None:
        self.joint, start, self.seed = latents.joint, latents.start, (latents.seed, 0)
        self.structure, self._form, self.parameters, self.trials = units, form, parameters, trials
        self.start, self.spreads = start, np.ones(len(start))
        self.floors = np.zeros(trials.shape[1])
        """A scale s with a floor is taken as hypot(s, floor), because a density with a scale of 0 is undefined."""
        self._informative = np.ones(self.structure.count, bool)
        self.units = self.structure.count
        values = self(trials[None])[0]
        self._informative = ~(np.ptp(values, axis=0) <= 1e-10 * (1 + np.abs(values[0])))
        self._informative[0] |= not self._informative.any()
        self.units = int(self._informative.sum())

    def changed(self, **attributes: Any) -> Self:
        twin = copy.copy(self)
        vars(twin).update(attributes)
        return twin

    def started_at(self, natural: Array) -> Self:
        """Searching for every mode from the one at this point."""
        modes = self.modes(self._floored(natural[None]))
        return self.changed(start=modes.latents[0], spreads=modes.spreads[0])

    @property
    def points(self) -> int:
        """How many the rule takes."""
        return max(size_of(block.latents.shape[1], self.fineness) for block in self.structure.blocks)

    @property
    def is_sampled(self) -> bool:
        return self.fineness > 0 and self.structure.widest > MOST_FOR_QUADRATURE

    @property
    def cells(self) -> int:
        """Roughly how many numbers are worked out for each value of the parameters."""
        return (self.structure.terms + len(self.start)) * (self.points + 6 * (int(self._form.colours.max()) + 1))

    @property
    def cost(self) -> float:
        return 1e-8 * self.cells

    def _floored(self, natural: Array) -> Array:
        return np.where(self.floors > 0, np.hypot(natural, self.floors), natural)

    def modes(self, natural: Array, start: Array | None = None, spreads: Array | None = None) -> ConditionalModes:
        shape = len(natural), len(self.start)
        start = np.broadcast_to(self.start if start is None else start, shape)
        spreads = np.broadcast_to(self.spreads if spreads is None else spreads, shape)
        # A quadrature hardly depends on where it is centred.
        tolerance = 1e-7 if self.is_sampled or self.fineness < 2 else 3e-5
        return conditional_modes(self.joint, self.structure, self._form, natural, start, spreads, tolerance)

    def __call__(self, natural: Array, data: DataSets | None = None) -> Array:
        offsets, rows, size = natural.shape
        points, values = self._floored(natural).reshape(-1, size), np.empty((offsets * rows, self.units))
        starts, spreads = (np.tile(part, (rows, 1)) for part in (self.start, self.spreads))
        # The later offsets lie close to the first, so they start from its modes.
        for first, count in ((0, rows), (rows, len(points) - rows)):
            for run in chunks(count, self.cells, _CELLS):
                indices = np.arange(run.start, run.stop)
                with quietly():
                    modes = self.modes(points[first + indices], starts[indices % rows], spreads[indices % rows])
                    values[first + indices] = self._integrals(points[first + indices], modes)
                if not first:
                    starts[run], spreads[run] = modes.latents, modes.spreads
        return values.reshape(offsets, rows, -1)

    def _integrals(self, natural: Array, modes: ConditionalModes) -> Array:
        structure, values = self.structure, modes.heights.copy()
        rules = [integration_rule(block.latents.shape[1], self.fineness, self.seed) for block in structure.blocks]
        if self.fineness:
            latents = modes.latents[:, None].repeat(max(len(rule.points) for rule in rules), 1)
            self._form.spread(modes.root, [rule.points for rule in rules], latents)
            logs = np.fmax(structure.totals(self.joint(natural, latents)), -np.inf)
        for (members, _), rule in zip(structure.blocks, rules):
            if self.fineness:
                weighted = logs[:, : len(rule.points), members] + rule.log_weights[:, None]
                top = weighted.max(1)
                values[:, members] = top + np.log(np.exp(weighted - top[:, None]).sum(1))
            else:
                values[:, members] += rule.log_weights[0]
        return self._evidence(values + structure.sums(np.log(modes.spreads)))

    def _evidence(self, values: Array) -> Array:
        """A unit that is free of the parameters is only a constant, and must not count as evidence."""
        kept = values[:, self._informative]
        kept[:, 0] += values[:, ~self._informative].sum(1)
        return kept

    def totals(self, natural: Array) -> Array:
        return self(natural[None])[0].sum(1)

    def errors(self, natural: Array, level: float = 0.95, is_audit: bool = False) -> Array:
        """A bound at this level on the error of the log-likelihood at each point, relative to that at the first.

        It comes from finer rules whose errors are unrelated. A sampled rule was chosen where those happened to agree
        with it, so an audit takes new ones, and finer still.
        """
        is_new = is_audit and self.is_sampled
        count = _AUDITS if is_new else _REFERENCES
        seeds = [(self.seed[0], 1 + is_new * _REFERENCES + index) for index in range(count)]
        rules = [self.changed(fineness=self.fineness + 1 + is_new, seed=seed) for seed in seeds]
        own, *finer = ((totals := rule.totals(natural)) - totals[0] for rule in (self, *rules))
        # The spread of one finer rule, not of their mean: all of them miss the same rare, heavy weights.
        doubt = special.stdtrit(count - 1, (1 + level) / 2) * np.std(finer, axis=0, ddof=1)
        return np.abs(own - np.mean(finer, axis=0)) + doubt

    def has_corner(self, natural: Array) -> bool:
        """Zoom in on each unit's roughest place. Unless that is a kink or a jump, its roughness soon falls away."""
        grid, centre = np.linspace(-1, 1, 33), self.start
        reach, sizes = np.random.default_rng(0).uniform(4, 6, len(centre)) * self.spreads, []
        for _ in range(4):
            heights = self.structure.totals(self.joint(natural[None], (centre + grid[:, None] * reach)[None])[0])
            roughness = np.nan_to_num(np.abs(np.diff(heights, 4, axis=0)), posinf=0)
            centre, reach = centre + grid[roughness.argmax(0) + 2][self.structure.of_latent] * reach, reach / 8
            sizes.append(roughness.max(0))
        return bool((sizes[-1] > np.maximum(sizes[-2] / 24, 1e-10 * (np.abs(heights[16]) + 100))).any())

    def has_other_modes(self, natural: Array) -> bool:
        """Whether scattered starts lead any unit to another mode that holds mass. A rule would miss it unawares."""
        points, units = self._floored(np.tile(natural, (_STARTS + 1, 1))), self.structure
        moves = np.random.default_rng(0).uniform(-2, 2, (_STARTS // 2, len(self.start))) * units.is_used
        moves *= 1 + np.abs(self.start)
        first = self.modes(points, self.start + np.vstack([0 * self.start, moves, -moves]))
        modes = self.modes(points, first.latents, first.spreads)
        has_settled = units.sums(((modes.latents - first.latents) / modes.spreads) ** 2) < 1e-4
        is_apart = units.sums(((modes.latents - modes.latents[0]) / modes.spreads[0]) ** 2) > 1
        masses = modes.heights + units.sums(np.log(modes.spreads))
        return bool((has_settled & is_apart & (masses > masses[0] - 7)).any())

    @property
    def note(self) -> str:
        if self.fineness == 0:
            return "Laplace's approximation integrates the latent variables out, since finer rules agree with it."
        method = "importance sampling" if self.is_sampled else "adaptive quadrature"
        return f"The latent variables are integrated out by {method}, with {self.points:,} points."


class ByPanels(MarginalFunction):
    """For units of one latent variable. It needs no mode, so the search for one cannot fail at a kink."""

    order = 4
    points = panels.POINTS
    note = "The latent variables are integrated out by adaptive quadrature, on panels that close in on any kink."

    def started_at(self, natural: Array) -> Self:
        return self

    def __call__(self, natural: Array, data: DataSets | None = None) -> Array:
        points, ((members, latents),) = self._floored(natural).reshape(-1, natural.shape[2]), self.structure.blocks
        values, columns = np.empty((len(points), self.structure.count)), latents[:, 0]

        def log_density(first: int, rows: Array, offsets: Array) -> Array:
            moved = np.tile(self.start, (*offsets.shape[:2], 1))
            moved[..., columns] += offsets
            totals = self.structure.totals(self.joint(points[first + rows], moved))
            values[first + rows] = totals[:, 0]
            return totals[..., members]

        with quietly():
            for run in chunks(len(points), self.cells // 4, _CELLS):
                density = functools.partial(log_density, run.start)
                values[run, members] = panels.log_integrals(density, run.stop - run.start, len(members))
        return self._evidence(values).reshape(*natural.shape[:2], -1)

    def errors(self, natural: Array, level: float = 0.95, is_audit: bool = False) -> Array:
        return np.full(len(natural), panels.TOLERANCE * self.units)
