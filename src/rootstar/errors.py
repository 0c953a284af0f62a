"""What rootstar raises when it cannot answer. Each message names the cause and the way out."""

import importlib
import numbers
from collections.abc import Iterable
from types import ModuleType


class RootstarError(Exception):
    """The base of every refusal."""


class InputError(RootstarError, ValueError):
    """The data, a formula, a name or an option is not usable as given."""


class FitError(RootstarError):
    """The likelihood has no usable maximum, or the solver did not reach it."""


class NotAvailableError(RootstarError):
    """The request is well formed, but has no answer for this model and these data."""


class MissingExtraError(RootstarError, ImportError):
    """An optional dependency is not installed."""


def listed(names: Iterable[object], most: int = 30) -> str:
    """Names for a message, quoted, and cut short when there are very many."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def check_choice(what: str, value: object, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {what} {value!r}. Choose from {listed(choices)}.")


def check_level(level: float) -> None:
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise InputError(f"The level is {level!r}, but it must be a fraction between 0 and 1: write 0.95 for 95%.")


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module}, which is not installed. In the rootstar folder, run: pip install ".[{extra}]"'
        ) from error
