"""Priors written as text, for the command line. The text is parsed and never evaluated."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable
from typing import Any

from rootstar.errors import InputError, listed
from rootstar.limits import check_length
from rootstar.numerics.expression import constant, parse
from rootstar.priors import ready
from rootstar.priors.named import Prior, read_prior

_CALL = re.compile(r"(?:(?:rs\.)?priors\.|stats\.)?([A-Za-z][\w-]*)\s*(?:\((.*)\))?", re.DOTALL)
_BRACKETS = {"(": ")", "[": "]", "{": "}"}


def _distributions() -> dict[str, Callable[..., Any]]:
    """With the parameters of Stan's, in its order."""
    from scipy import stats

    return {
        "normal": lambda mean, sd: stats.norm(mean, sd),
        "student_t": lambda df, mean=0, scale=1: stats.t(df, mean, scale),
        "cauchy": lambda location, scale: stats.cauchy(location, scale),
        "laplace": lambda location, scale: stats.laplace(location, scale),
        "logistic": lambda location, scale: stats.logistic(location, scale),
        "uniform": lambda low, high: stats.uniform(low, high - low),
        "beta": lambda a, b: stats.beta(a, b),
        "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
        "inverse_gamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
        "exponential": lambda rate: stats.expon(scale=1 / rate),
        "lognormal": lambda mean, sd: stats.lognorm(sd, scale=math.exp(mean)),
        "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
        "half_normal": lambda sd: stats.halfnorm(0, sd),
        "half_cauchy": lambda scale: stats.halfcauchy(0, scale),
        "truncated_normal": lambda mean, sd, low, high=math.inf: stats.truncnorm(
            (low - mean) / sd, (high - mean) / sd, mean, sd
        ),
    }


_SYNONYMS = {
    "n": "normal",
    "norm": "normal",
    "t": "student_t",
    "inv_gamma": "inverse_gamma",
    "invgamma": "inverse_gamma",
}
_SYNONYMS |= {"halfnormal": "half_normal", "halfcauchy": "half_cauchy", "double_exponential": "laplace"}


def _split(text: str, separators: str) -> list[str]:
    """At the separators that stand outside brackets, quotes and backticks."""
    parts = [""]
    closers: list[str] = []
    for character in text:
        if closers and character == closers[-1]:
            closers.pop()
        elif closers and closers[-1] in "`'\"":
            pass
        elif character in _BRACKETS or character in '`"' or (character == "'" and not parts[-1][-1:].isalnum()):
            closers.append(_BRACKETS.get(character, character))
        elif not closers and character in separators:
            parts.append("")
            continue
        parts[-1] += character
    if closers:
        raise InputError(f"The prior {text!r} lacks a closing {closers[-1]}")
    return [part.strip() for part in parts]


def _name(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "`'\"" else text


def _number(text: str) -> float:
    text = text.replace("\N{MINUS SIGN}", "-")
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return float(text)
    if (node := parse(text)).names:
        raise InputError(f"A prior takes numbers, and {text!r} is not one.")
    return constant(node)


def _argument(name: str, text: str) -> Any:
    if name == "distribution":
        return _distribution(text)
    if name == "replaces":
        return _name(text)
    if name == "names":
        return [_name(part) for part in _split(text[1:-1], ",")] if text.startswith("[") else _name(text)
    return _number(text)


def _called(name: str, function: Callable[..., Any], arguments: str | None) -> Any:
    signature = inspect.signature(function)
    given = [_split(part, "=") for part in _split(arguments, ",")] if arguments and arguments.strip() else []
    try:
        bound = signature.bind(
            *(part[0] for part in given if len(part) == 1), **dict(part for part in given if part[1:])
        )
        for key, text in bound.arguments.items():
            is_many = isinstance(text, tuple)
            bound.arguments[key] = tuple(map(_name, text)) if is_many else _argument(key, text)
        return function(*bound.args, **bound.kwargs)
    except InputError:
        raise
    except (TypeError, ValueError, ArithmeticError):
        form = f"{name}({', '.join(signature.parameters)})"
        raise InputError(f"Cannot use {name}({arguments or ''}) as a prior. Write it as {form}.") from None


def _call(text: str) -> tuple[str, str | None]:
    match = _CALL.fullmatch(text)
    return (match[1].lower().replace("-", "_"), match[2]) if match else (text, None)


def _distribution(text: str) -> Any:
    (name, arguments), known = _call(text), _distributions()
    if (name := _SYNONYMS.get(name, name)) not in known:
        raise InputError(f"Unknown distribution {text!r}. Choose from {listed(['flat', 'log_flat', *known])}.")
    distribution = _called(name, known[name], arguments)
    if math.isnan(distribution.support()[0]):
        raise InputError(f"The prior {text} has an impossible number, such as a scale that is not positive.")
    return distribution


def _part(text: str) -> Any:
    *names, last = _split(text, "=~")
    name, arguments = _call(last)
    if names:
        # A level of a factor may itself hold an equals sign.
        parameter = _name(text[: text.rindex(last)].rstrip()[:-1].strip())
        if name == "log_flat" and not arguments:
            return ready.log_flat(parameter)
        return {parameter: "flat" if name == "flat" else _distribution(last)}
    if name in ("flat", "jeffreys", "matching") and not arguments:
        return name
    if name in ready.__all__ and not (name == "normal" and re.match(r"\s*[-+.\d]", arguments or "0")):
        return _called(name, getattr(ready, name), arguments)
    raise InputError(
        f"Cannot read the prior {text!r}. Write flat, jeffreys, matching, name=normal(0, 1) with commas between "
        f"several parameters, or one of {listed(ready.__all__)}."
    )


def parse_prior(text: str) -> Prior:
    """Read a prior such as `jeffreys`, `weakly_informative(2.5)` or `urea=normal(0, 0.02), sigma=log_flat`."""
    check_length(text)
    parts = [part for part in _split(text, ",;") if part] or [text]
    return Prior(read_prior([_part(part) for part in parts]).factors, text.strip())
