"""Starting a log-logistic curve from its data, and keeping it from its mirror image."""

from collections.abc import Mapping

import numpy as np

from rootstar.errors import InputError, listed
from rootstar.formula.design import Design
from rootstar.models.nonlinear.reading import CURVE, LogLogistic, elements
from rootstar.numerics import Array
from rootstar.numerics.expression import solve_for, symbol

# How many logits a curve may rise over the range of the doses, and where in that range its middle may lie.
_RISES = np.array([1.5, 3, 5, 8, 13, 22, 40])
_MIDDLES = np.linspace(-0.1, 1.1, 25)
_SPARES = ((-0.5, 4), (0.1, 20), (0.3, 6), (0.5, 20), (0.7, 6), (0.9, 20), (1.1, 20), (1.5, 4), (0.5, -6), (0.5, 0.01))
_MOST_ROWS = 300
_ASYMPTOTES = ("bottom", "top")


def self_start(
    curve: LogLogistic, design: Design, target: Array, given: Mapping[str, float], limits: tuple[float, float]
) -> dict[str, float]:
    """The best curve on a grid, in each group that has its own. `target` is a rough location for each row."""
    rows = {name: by.matrix @ [given.get(each, np.nan) for each in by.parameters] for name, by in design.by.items()}
    values = {**design.columns, **given, **rows}
    if missing := sorted(curve.mean.names - {*values, *curve.free}):
        raise InputError(f"Give {listed(missing)} a value in start=.")
    dose = _checked_dose(curve, design, np.broadcast_to(curve.dose.evaluate(values), design.nobs))
    if (inverse := solve_for(CURVE, curve.around, symbol(CURVE))) is not None and inverse.names <= {CURVE, *values}:
        target = inverse.evaluate({**values, CURVE: target})
    parts = {name: getattr(curve, name) for name in (*_ASYMPTOTES, "ec50", "slope")}
    known = {name: part.evaluate(values) for name, part in parts.items() if part.names <= values.keys()}
    known = {name: np.broadcast_to(part, design.nobs) for name, part in known.items() if not np.isnan(part).any()}
    _check_fixed(known, curve.free, limits)
    codes = [by.matrix.argmax(1) for by in design.by.values()] or [np.zeros(design.nobs)]
    cells = np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1] if design.by else codes[0].astype(int)
    groups = [np.flatnonzero(cells == cell) for cell in range(cells.max() + 1)]
    groups = [group[:: 1 + len(group) // _MOST_ROWS] for group in groups]
    start: dict[str, float] = {}
    # What the groups share is settled first, and then each is fitted again with that known.
    for names in ([name for name in curve.free if name not in design.by], curve.free) if design.by else [curve.free]:
        fits = [_best_on_grid(np.log(dose), target, known, group, limits) for group in groups]
        weights = np.array([fit["explained"] for fit in fits]) + 1e-300
        for name in (name for name in names if name not in known):
            indicators = design.by[name].matrix if name in design.by else np.ones((design.nobs, 1))
            shares = weights[:, None] * indicators[[group[0] for group in groups]]
            if name == "slope":
                shares *= (
                    np.sign([fit[name] for fit in fits])[:, None] * (np.sign([f[name] for f in fits]) @ shares) >= 0
                )
            means = np.array([fit[name] for fit in fits]) @ shares / shares.sum(0)
            means = np.exp(means) if name == "ec50" else means
            start.update(zip(elements(design, name), means.tolist()))
            known[name] = indicators @ means
    return start


def _checked_dose(curve: LogLogistic, design: Design, dose: Array) -> Array:
    if (wrong := np.flatnonzero(~(dose >= 0))).size:
        raise InputError(
            f"log_logistic needs doses of 0 or more, but row {design.rows[wrong[0]] + 1} has {dose[wrong[0]]:g}. "
            "If the column holds logarithms, write log_logistic(10**x) or log_logistic(exp(x))."
        )
    count = len(np.unique(dose))
    if count < len(curve.free) or not dose.any():
        raise InputError(
            f"With {count} different dose{'s' * (count != 1)} the data cannot determine {listed(curve.free)}. "
            "Fix some of them, as in log_logistic(dose, bottom=0), or add doses."
        )
    return dose


def _check_fixed(known: Mapping[str, Array], free: list[str], limits: tuple[float, float]) -> None:
    if "ec50" in known and not (known["ec50"] > 0).all():
        raise InputError("In log_logistic, ec50 must be above 0.")
    for name in _ASYMPTOTES:
        if name in known and not ((limits[0] <= known[name]) & (known[name] <= limits[1])).all():
            raise InputError(
                f"In log_logistic, {name} is a mean, so it must lie between {limits[0]:g} and {limits[1]:g}."
            )
    if not np.all(known.get("bottom", limits[0]) < known.get("top", limits[1])):
        raise InputError("In log_logistic, top must be above bottom. A curve that falls has a negative slope.")


def _best_on_grid(
    logs: Array, target: Array, known: Mapping[str, Array], rows: Array, limits: tuple[float, float]
) -> dict[str, float]:
    """By least squares, with ec50 as its logarithm."""
    low, high = logs[np.isfinite(logs)].min(), logs.max()
    span, rows = high - low or 1.0, rows[np.isfinite(target[rows])]
    y, held = target[rows], {name: values[rows] for name, values in known.items()}
    slope = held.get("slope", np.concatenate([_RISES, -_RISES])[:, None, None] / span)
    middle = np.log(held["ec50"]) if "ec50" in held else low + span * _MIDDLES[:, None]
    share = 1 / (1 + np.exp(slope * (middle - logs[rows])))

    def total(values: Array) -> Array:
        return values.sum(-1, keepdims=True)

    centred = share - total(share) / len(y)
    bottom = held.get("bottom", y.mean() - total(centred * y) / total(centred**2) * total(share) / len(y))
    if "top" in held and "bottom" not in held:
        bottom = total((1 - share) * (y - held["top"] * share)) / total((1 - share) ** 2)
    # An asymptote starts within reach of the data, and off the edge of its range, where a count may be impossible.
    reach = np.ptp(target[np.isfinite(target)])
    least, most = max(y.min() - reach, limits[0] + 0.01 * reach), min(y.max() + reach, limits[1] - 0.01 * reach)
    bottom = held.get("bottom", np.clip(bottom, least, most))
    top = held.get("top", np.clip(total(share * (y - bottom * (1 - share))) / total(share**2), least, most))
    misfit = total((y - bottom - (top - bottom) * share) ** 2)
    misfit = np.where((top >= bottom).all(-1, keepdims=True) & np.isfinite(misfit), misfit, np.inf)
    best = np.unravel_index(misfit.argmin(), misfit.shape)[:-1]
    found = {"bottom": bottom, "top": top, "ec50": middle, "slope": slope}
    fit = {name: float(np.broadcast_to(values, share.shape)[best].mean()) for name, values in found.items()}
    return fit | {"explained": max(float(len(y) * y.var() - misfit.min()), 0.0)}


def spare_starts(curve: LogLogistic, design: Design, owners: list[str], start: Array) -> Array:
    """Gentle and steep curves across the doses and beyond them, one that runs the other way, and one all but level.

    The last makes a step between a dose of 0 and the others, wherever ec50 is. That is logged.
    """
    logs = np.log(np.atleast_1d(curve.dose.evaluate(design.columns)))
    low, high = logs[np.isfinite(logs)].min(), logs.max()
    span, is_middle, is_slope = high - low or 1.0, np.equal(owners, "ec50"), np.equal(owners, "slope")
    spares = [start]
    for middle, rise in _SPARES:
        slopes = np.copysign(1, start) * rise / span
        spares.append(np.where(is_middle, low + span * middle, np.where(is_slope, slopes, start)))
    # A very steep curve can be moved only while one dose lies on its rise, so the two nearest are each put there.
    doses = np.unique(logs[np.isfinite(logs)])
    for nearest in doses[np.argsort(np.abs(doses - start[:, None]))[:, :2]].T:
        spares.append(np.where(is_middle, nearest, np.where(is_slope, 10 * start, start)))
    if design.by:
        # With several curves, the one in trouble is more easily mended if the others stay where they are.
        spares += [np.where(is_slope, start * factor, start) for factor in (0.4, 2.5)]
    return np.unique(spares, axis=0)


def order_of(curve: LogLogistic, design: Design, names: list[str]) -> tuple[Array, dict[str, tuple[float, float]]]:
    """What keeps the top above the bottom: weights on `names` if both are free, or a bound if one is a number."""
    ordered, bounds = np.zeros((0, len(names))), {}
    if all(name in curve.free for name in _ASYMPTOTES):
        places = [
            names.index(elements(design, name)[0])
            + (design.by[name].matrix.argmax(1) if name in design.by else np.zeros(1, int))
            for name in _ASYMPTOTES
        ]
        below, above = np.unique(np.broadcast_arrays(*places), axis=1)
        ordered = np.eye(len(names))[above] - np.eye(len(names))[below]
    elif "top" in curve.free and not curve.bottom.names:
        bounds["top"] = float(curve.bottom.evaluate({})), np.inf
    elif "bottom" in curve.free and not curve.top.names:
        bounds["bottom"] = -np.inf, float(curve.top.evaluate({}))
    return ordered, bounds
