"""Refuse to count latent variables and derived quantities as parameters."""

import re
from collections.abc import Sequence

import numpy as np

from rootstar.draws.estimate.coordinates import whitened
from rootstar.draws.estimate.surface import Smoother, Tuning, quadratic_terms
from rootstar.draws.read.sample import Draws
from rootstar.errors import InputError, listed
from rootstar.numerics import Array

_MOST_UNSTATED = 30
_MOST_SCREENED = 100
_PREDICTED_SHARE = 0.15
_LATENT_NAME = re.compile(r"[_.](raw|offset|decentered|latent|true|rep|new|pred|mis|miss|missing|unobserved)$")
_ASK = "List the model's other parameters with nuisance=[...], leaving out latent variables and derived quantities."


def check_parameters(sample: Draws, names: Sequence[str], own: Sequence[str], is_stated: bool) -> None:
    """`own` are the names in the interest, and `is_stated` says whether the user listed the rest."""
    variables = list(dict.fromkeys(sample.owner(name) for name in names))
    if not is_stated and (reason := _why_unclear(sample, names, own, variables)):
        raise InputError(f"It is unclear which of {listed(variables)} are parameters: {reason}. {_ASK}")
    if len(names) > min(_MOST_SCREENED, len(sample) // 10):
        raise InputError(
            f"There are {len(names):,} parameters and {len(sample):,} draws. At most {_MOST_SCREENED} can be "
            f"handled, with ten draws for each at the very least. Run the sampler for longer, or list fewer. {_ASK}"
        )
    if tied := _tied(sample.columns(names)):
        raise InputError(
            f"One of {listed(names[index] for index in tied)} is a function of the rest, so they are not all "
            f"parameters. {_ASK} If the interest is the derived one, write it as an expression of the parameters."
        )
    if not is_stated and (predictable := _predictable(sample.columns(names))):
        raise InputError(
            f"It is unclear whether {listed(names[index] for index in predictable)} are all parameters: each is very "
            f"nearly a function of the other variables. {_ASK}"
        )
    if discrete := [name for name in names if name not in own and _is_whole(sample.column(name))]:
        raise InputError(f"{listed(discrete)} take whole values, and parameters must be continuous. {_ASK}")


def _why_unclear(sample: Draws, names: Sequence[str], own: Sequence[str], variables: list[str]) -> str | None:
    if len(names) > _MOST_UNSTATED:
        return f"together they hold {len(names):,} numbers, which suggests latent variables"
    for variable in {sample.owner(name) for name in names if name not in own}:
        if _LATENT_NAME.search(variable):
            return f"{variable!r} is named like a latent or predicted variable"
    return random_effects(sample, names)


def random_effects(sample: Draws, names: Sequence[str]) -> str | None:
    """Words for a vector among `names` that behaves like normal effects whose scale is another of them."""
    some = slice(None, None, 1 + len(sample) // 2000)
    # A table may hold a vector as the columns u1, u2, ...
    stems = {
        name: re.sub(r"[._]?\d+$", "", name) if name == sample.owner(name) else sample.owner(name) for name in names
    }
    for variable in dict.fromkeys(stems.values()):
        members = [name for name in names if stems[name] == variable]
        if len(members) < 3:
            continue
        vector = sample.columns(members)[some]
        for name in (name for name in names if name not in members):
            for scale in _readings_as_scale(sample.column(name)[some]):
                forms = (vector, vector - vector.mean(1, keepdims=True), vector * scale[:, None])
                if any(_is_pivotal(effects, scale) for effects in forms):
                    return f"{variable!r} behaves like random effects whose spread is set by {name!r}"
    return None


def _readings_as_scale(values: Array) -> list[Array]:
    """A standard deviation may be stored as itself, a variance, a precision or a logarithm."""
    readings = [np.exp(values)] if np.abs(values).max() < 30 else []
    return [*readings, values, values**0.5, values**-0.5] if values.min() > 0 else readings


def _is_pivotal(effects: Array, scale: Array) -> bool:
    """For k random effects, sum(effects^2) / scale^2 is about chi-square on k, whatever the effects are."""
    count, squares = effects.shape[1], (effects**2).sum(1)
    pivot = squares / scale**2
    if not (0.6 * count - 2 < pivot.mean() < count + 3 and pivot.min() > 0):
        return False
    log_pivot = np.log(pivot)
    if not 0.75 * np.sqrt(2 / count) < log_pivot.std() < 1.3 * np.sqrt(2 / max(count - 3.5, 0.5)):
        return False
    design = np.column_stack([np.ones(len(pivot)), np.log(squares), effects / np.sqrt(squares)[:, None]])
    return bool((log_pivot - design @ np.linalg.lstsq(design, log_pivot)[0]).var() > 0.8 * log_pivot.var())


def _is_whole(values: Array) -> bool:
    return bool((values == values.round()).all() and np.ptp(values) < 1000)


def _predictable(columns: Array) -> list[int]:
    """The columns that a smooth function of the others predicts far better than a linear one does."""
    count = columns.shape[1]
    columns = np.unique(columns[:: 1 + len(columns) // 1500], axis=0)
    wanted = count * (count + 1) // 2 + 150
    if count < 3 or len(columns) < wanted:
        return []
    columns = columns[np.linspace(0, len(columns) - 1, wanted).astype(int)]
    found = []
    for index, values in enumerate((columns - columns.mean(0)).T):
        others = whitened(np.delete(columns, index, axis=1))
        linear = values - others @ (values @ others) / wanted
        errors = Smoother(others, Tuning(0, np.full(count - 1, 2 * np.sqrt(count)), 1e-7)).left_out_errors(linear)
        if np.median(np.abs(errors)) < _PREDICTED_SHARE * np.median(np.abs(linear - np.median(linear))):
            found.append(index)
    return found


def _tied(columns: Array) -> list[int]:
    """The columns in an exact relation: linear, linear in their logarithms or logits, quadratic, or monotone."""
    columns = np.unique(columns[:: 1 + len(columns) // 1500], axis=0)
    count = columns.shape[1]
    if count < 2 or len(columns) < 4 * count + 20:
        return []
    ranks = columns.argsort(0).argsort(0)
    agreement = np.abs(np.corrcoef(ranks.T)) - np.eye(count)
    if agreement.max() > 1 - 1e-8:
        return sorted(int(index) for index in np.unravel_index(agreement.argmax(), agreement.shape))
    # Samplers write six significant digits, so a relation holds only to that.
    rounding = 3e-6 * np.abs(columns) * np.random.default_rng(0).standard_normal(columns.shape)
    for features in (_Linear, _Transformed, _Quadratic)[
        : 2 + (len(columns) > 2 * count**2 and count <= _MOST_UNSTATED)
    ]:
        expand = features(columns)
        exact = expand(columns)
        noise = expand(columns + rounding) - exact
        if _has_relation(exact, noise):
            return _involved(columns, rounding, features)
    return []


def _has_relation(features: Array, noise: Array) -> bool:
    """Whether some combination of the features varies no more than rounding alone would make it."""
    _, sizes, directions = np.linalg.svd(features - features.mean(0), full_matrices=False)
    return bool((sizes < np.linalg.norm(noise @ directions.T, axis=0) + 1e-13 * sizes[0]).any())


def _involved(columns: Array, rounding: Array, features: type["_Linear"]) -> list[int]:
    """A least set of columns that still holds a relation."""
    kept = list(range(columns.shape[1]))
    for index in list(kept):
        if len(rest := [other for other in kept if other != index]) > 1:
            expand = features(columns[:, rest])
            exact = expand(columns[:, rest])
            kept = rest if _has_relation(exact, expand((columns + rounding)[:, rest]) - exact) else kept
    return kept


class _Linear:
    def __init__(self, columns: Array) -> None:
        self._mean, self._spread = columns.mean(0), columns.std(0)

    def __call__(self, columns: Array) -> Array:
        return (columns - self._mean) / self._spread


class _Quadratic(_Linear):
    def __call__(self, columns: Array) -> Array:
        return quadratic_terms(super().__call__(columns))[:, 1:]


class _Transformed(_Linear):
    """Only columns that vary enough are transformed: over a narrow range a logarithm is itself linear."""

    def __init__(self, columns: Array) -> None:
        super().__init__(columns)
        self._logged = self._spread > 0.01 * np.abs(self._mean)
        self._logged &= (columns != 0).all(0)
        self._shares = (columns.min(0) > 0) & (columns.max(0) < 0.9999) & (self._spread > 0.03)

    def __call__(self, columns: Array) -> Array:
        parts = [
            super().__call__(columns),
            np.log(np.abs(columns[:, self._logged])),
            np.log1p(-columns[:, self._shares]),
        ]
        return np.hstack(parts)
