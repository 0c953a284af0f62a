"""Tables of several interests of one fit."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rootstar.errors import InputError
from rootstar.interest.scale import INNER, Scale, Step
from rootstar.methods.subject import Subject


def exponential(subject: Subject) -> Subject:
    """Under the same name."""
    scale = Scale((*subject.interest.scale.steps, Step(INNER.apply("exp"))))
    return Subject(subject.fitted, dataclasses.replace(subject.interest, scale=scale))


def each_named(interests: Any, build: Callable[[Any, str | None], Any]) -> list[Any]:
    """From a dict by name, or from a list, in which each is named for what it is."""
    if isinstance(interests, Mapping):
        built = [build(interest, name) for name, interest in interests.items()]
    else:
        is_list = isinstance(interests, Iterable) and not isinstance(interests, str)
        built = [build(interest, None) for interest in (interests if is_list else [interests])]
    names = [each.name for each in built]
    if not names or len(set(names)) < len(names):
        problem = f"two are called {max(names, key=names.count)!r}" if names else "it is empty"
        raise InputError(f"interests= takes a name for each, as in {{'LD50': ..., 'LD90': ...}}, but {problem}.")
    return built
