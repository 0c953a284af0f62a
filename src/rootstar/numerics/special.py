"""`scipy.special`, imported when a function is first used, because that takes a fifth of a second."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    import scipy.special

    globals()[name] = function = getattr(scipy.special, name)
    return function
