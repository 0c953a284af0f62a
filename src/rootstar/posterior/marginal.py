"""The marginal density across a family of planes: add planes, then points, until the estimated error is small."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.numerics import Array
from rootstar.posterior.modes import Mode
from rootstar.posterior.piecewise import Interpolant, PiecewiseDensity, tabulate
from rootstar.posterior.planes import Planes, SinhGrid
from rootstar.posterior.proposal import BLOCKS
from rootstar.posterior.propriety import ImproperError
from rootstar.posterior.sampling import relative_errors
from rootstar.posterior.slices import Slices, Sums
from rootstar.priors.bound import BoundPrior

TOLERANCE = 0.002
"""For the standard error of a tail area F, as a multiple of sqrt(F (1 - F)): 0.03 of a point at 2.5%."""
_GAP_TOLERANCE = 3e-4
_UNEXPLORED = 1e-7
_STEP = 0.2
_FINE = np.arange(32) / 32
_BEYOND = np.geomspace(0.005, 16, 24)
_AROUND = np.concatenate([-np.geomspace(1e-9, 0.03, 14), np.geomspace(1e-9, 0.03, 14)])
_ACROSS_MODE = np.array([-9, -6, -4.5, -3, -2, -1, 0, 1, 2, 3, 4.5, 6, 9])
_MOST_ROUNDS = 60
_MOST_NODES = 400
_MOST_POINTS = 2**17
_MOST_SECONDS = 40.0


class Along(NamedTuple):
    """The log of a factor that depends on the position alone, and where it may have a peak or an edge."""

    function: Callable[[Array], Array] | None = None
    landmarks: Sequence[float] = ()


def along_of(prior: BoundPrior) -> Along:
    return Along(prior.at if prior.on_interest else None, prior.landmarks)


class Marginal(NamedTuple):
    table: PiecewiseDensity
    grid: SinhGrid
    error: float
    """The standard error of a tail area F, as a multiple of sqrt(F (1 - F))."""

    @property
    def tail_error(self) -> float:
        return self.error * (0.025 * 0.975) ** 0.5


class Interpolated:
    """A marginal without its factor along the interest, on cells fine enough to serve for most such factors."""

    def __init__(self, sums: Sums, grid: SinhGrid) -> None:
        self.sums, self.grid = sums, grid
        nodes, (low, high) = sums.nodes, grid.ends
        inner = (nodes[:-1, None] + (nodes[1:] - nodes[:-1])[:, None] * _FINE).ravel()
        edges = np.concatenate([nodes[0] - _BEYOND[::-1], inner, nodes[-1:], nodes[-1] + _BEYOND])
        self.edges = np.concatenate([[low], edges[(edges > low + 1e-12) & (edges < high - 1e-12)], [high]])
        interpolant = Interpolant(nodes, sums.logs)
        self.curve: Callable[[Array], Array] = interpolant
        self.logs, self.positions = interpolant(self.edges), grid.position(self.edges)
        noise = 2 * (sums.blocks[1:] - sums.blocks[:-1]).std(1) / np.sqrt(BLOCKS)
        self.doubts = np.minimum(interpolant.errors - noise, 20)
        """How far the log density may be off within each gap between planes, beyond what more planes cannot cure."""
        self._borders = np.concatenate([(nodes[1:] + nodes[:-1]) / 2, [np.inf]])

    def table(self, along: Along) -> PiecewiseDensity | None:
        """None if the density is zero wherever it is known."""

        def function(u: Array) -> Array:
            return self.curve(u) + (along.function(self.grid.position(u)) if along.function else 0)

        edges, logs = self.edges, self.logs + along.function(self.positions) if along.function else self.logs
        if len(along.landmarks):
            marks = (self.grid.locate(np.array(along.landmarks))[:, None] + _AROUND).ravel()
            marks = marks[(marks > edges[0]) & (marks < edges[-1])]
            edges, order = np.unique(np.concatenate([edges, marks]), return_index=True)
            logs = np.concatenate([logs, function(marks)])[order]
        table = tabulate(function, edges, logs)
        return table if np.isfinite(table.masses[0]) else None

    def wanted(self, table: PiecewiseDensity, looseness: float = 1.0) -> Array:
        """New planes: within gaps that the interpolation may have wrong, and beyond an end that has mass past it."""
        nodes, (low, high) = self.sums.nodes, self.grid.ends
        below = table.rough_cdf(nodes)
        tails = np.minimum(below[1:], 1 - below[:-1])
        excess = (below[1:] - below[:-1]) * np.expm1(self.doubts) / (looseness * _GAP_TOLERANCE * np.sqrt(tails + 1e-9))
        if not (excess > 1).any() and max(below[0], 1 - below[-1]) <= _UNEXPLORED:
            return np.empty(0)
        fresh = [
            np.linspace(nodes[gap], nodes[gap + 1], 3 if excess[gap] < 30 else 5)[1:-1]
            for gap in np.flatnonzero((excess > 1) & (nodes[1:] - nodes[:-1] > 1e-9))
        ]
        for mass, end, inner, limit in (
            (below[0], nodes[0], nodes[1], low),
            (1 - below[-1], nodes[-1], nodes[-2], high),
        ):
            if mass > _UNEXPLORED and end != limit:
                step = np.sign(end - inner) * min(max(1.3 * abs(end - inner), _STEP), 1)
                fresh.append(np.clip(end + step * np.array([1, 2.2]), low, high))
        return np.unique(np.concatenate(fresh)) if fresh else np.empty(0)

    def live(self, table: PiecewiseDensity) -> Array:
        """The planes that hold mass."""
        return np.flatnonzero(np.diff(table.cdf(self._borders), prepend=0) > 1e-4)

    def error(self, table: PiecewiseDensity) -> tuple[float, float]:
        """That of `Marginal`, and the efficiency of the points where the mass is."""
        below = table.rough_cdf(self._borders)
        shares = below - np.concatenate([[0], below[:-1]])
        errors = relative_errors((shares[:, None] * self.sums.blocks).cumsum(0), below)
        efficiency = float(1 / (shares @ (1 / np.maximum(self.sums.efficiencies, 1e-3))))
        # Where the weights are even, the blocks together are two or three times as accurate as independent ones.
        return float(errors.max() / np.clip(3 * efficiency - 0.3, 1, 1.8)), efficiency


def first_nodes(planes: Planes, found: list[Mode], is_cheap: bool) -> Array:
    grid, modes = planes.grid, planes.index(np.array([mode.x for mode in found]))
    low, high = grid.ends
    first = _STEP * np.arange(-7, 8) if is_cheap else 1.3 * _STEP * np.arange(-5, 6)
    nodes = [first, *(mode + _STEP / np.cosh(mode) * np.arange(-2, 3) for mode in modes[1:])]
    if grid.is_closed:
        nodes.append(grid.index(np.linspace(grid.low, grid.high, 9)))
    spaced = np.unique(np.clip(np.concatenate(nodes), low, high))
    spaced = spaced[(np.diff(spaced, append=np.inf) * np.cosh(spaced) > _STEP / 5) | (spaced == low)]
    # A mode that is much narrower than the grid would fall between those.
    for mode, u in zip(found, modes) if len(found) > 1 else ():
        width = np.linalg.norm(planes.index(mode.x + 1e-3 * mode.root.T) - u) / 1e-3
        if width * np.cosh(u) < _STEP / 3:
            spaced = np.union1d(spaced[np.abs(spaced - u) > 10 * width], (u + width * _ACROSS_MODE).clip(low, high))
    return spaced


def _check_ends(table: PiecewiseDensity, grid: SinhGrid, sums: Sums) -> None:
    for side, part, reached in ((-1, table, sums.nodes[0]), (1, table.mirror, sums.nodes[-1])):
        if not grid.is_closed and reached == grid.ends[int(side > 0)]:
            end, before = part.log_density(part.edges[0] + np.array([1e-9, 0.3]))
            if end > -np.inf and (end > before - 0.01 or np.exp(end) * 0.3 / (before - end) > 1e-3):
                raise ImproperError(side=side)


def integrate(slices: Slices, along: Along, looseness: float = 1.0) -> Marginal:
    grid, adaptations = slices.planes.grid, 0
    for _ in range(_MOST_ROUNDS):
        interpolated = Interpolated(slices.sums, grid)
        if (table := interpolated.table(along)) is None:
            slices.add(_search(slices))
            continue
        error, efficiency = interpolated.error(table)
        error /= looseness
        is_poor = efficiency < 0.25 / len(slices.layers) and slices.planes.size > 0
        if is_poor and not slices.is_adapted:
            slices.resample(slices.count, True, interpolated.live(table))
        elif (wanted := interpolated.wanted(table, looseness)).size and len(slices.nodes) < _MOST_NODES / min(
            looseness, 5
        ):
            slices.add(wanted)
        elif wanted.size and slices.planes.is_exact and interpolated.wanted(table, 10 * looseness).size:
            break
        else:
            _check_ends(table, grid, slices.sums)
            most = min(most_points(slices, len(interpolated.live(table))), _MOST_POINTS if looseness < 5 else 4096)
            is_sparing = slices.joint.is_costly and slices.count < 128
            # With few effective points, the blocks may agree only because they all miss the same region.
            if slices.planes.size and efficiency * slices.count < 0.3 * min(most, 64 if is_sparing else 256):
                error = max(error, 2 * TOLERANCE)
            if error <= TOLERANCE or slices.count >= most:
                # The planes of a curved interest only guide its points, whose own error is checked.
                return Marginal(table, grid, (checked(error) if slices.planes.is_exact else error) * looseness)
            count = grown(slices.count, error, most)
            adapt = adaptations < 2 and (count > 2048 or is_poor) and (efficiency < 0.6 or slices.planes.size < 3)
            adaptations += adapt
            slices.resample(count, adapt, interpolated.live(table))
    raise _too_rough()


def _search(slices: Slices) -> Array:
    """Planes to try when none so far has any mass."""
    low, high = slices.planes.grid.ends
    if len(slices.nodes) > 150:
        raise NotAvailableError(
            "The prior is zero at every value of the interest that the likelihood allows. Check its range and its "
            "units. For a narrow range, use a dict of SciPy distributions."
        )
    middles = (slices.nodes[1:] + slices.nodes[:-1]) / 2
    return np.setdiff1d(np.concatenate([middles, np.linspace(low, high, 9)]), slices.nodes)


def most_points(slices: Slices, rows: int) -> int:
    """For each of so many rows, within the time that one posterior may take. It does not depend on the clock."""
    # Each point also takes the density of every layer's proposal.
    seconds = slices.joint.model.numerics.cost * (1 + len(slices.joint.prior.on_theta)) + 1e-7 * len(slices.layers)
    affordable = _MOST_SECONDS / seconds / rows / len(slices.layers)
    return int(min(2 ** int(np.log2(max(affordable, 256))), _MOST_POINTS * max(1, 16 // rows)))


def grown(count: int, error: float, most: int) -> int:
    return min(count * 2 ** int(np.clip(np.ceil(1.5 * np.log2(error / TOLERANCE)), 1, 3)), most)


def checked(error: float) -> float:
    if not error < 3 * TOLERANCE:
        raise _too_rough()
    return error


def _too_rough() -> NotAvailableError:
    return NotAvailableError(
        "The posterior is too irregular to integrate to 0.15 of a point in each tail. Give the nuisance parameters "
        "smoother or more informative priors, or use a sampler."
    )
