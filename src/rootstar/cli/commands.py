"""One function for each command."""

import contextlib
import dataclasses
import functools
import shlex
from argparse import Namespace
from typing import Any

import rootstar as rs
from rootstar.api.fit import Fit
from rootstar.api.inference import Inference
from rootstar.cli.arguments import FILE_OPTIONS, MODEL_OPTIONS
from rootstar.cli.interests import feature, interests, settings
from rootstar.cli.output import save_plot, show
from rootstar.data.files import read_table, write_csv
from rootstar.errors import InputError, check_choice, listed

_ALTERNATIVES = {"both": "two-sided", "lower": "greater", "upper": "less"}


def _given(options: Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _model(options: Namespace) -> dict[str, Any]:
    table = read_table(options.data, **_given(options, FILE_OPTIONS))
    chosen = _given(options, MODEL_OPTIONS)
    return {"formula": options.formula, "data": table, "family": options.family, "link": options.link, **chosen}


def _fit(options: Namespace) -> Fit:
    return rs.fit(**_model(options))


def _inference(options: Namespace, fit: Any) -> Any:
    if not (asked := interests(options)):
        raise InputError(f"Say what to ask about, with --interest. The parameters are {listed(fit.names)}.")
    if len(asked) > 1:
        raise InputError(f"{options.command} takes one interest, and these flags ask for {len(asked)}. Keep one.")
    return fit.infer(*asked[0])


def _priors(options: Namespace, default: tuple[str, ...] = ()) -> dict[str, Any]:
    from rootstar.cli.priors import parse_prior

    return {text: parse_prior(text) for text in options.prior or default}


def _show(options: Namespace, fit: Fit, result: Any) -> None:
    show(options, result, lambda: {"nobs": fit.nobs, **result.as_dict()}, lambda: result.table)


def _chosen(options: Namespace) -> Any:
    """As `interests=` takes them."""
    asked = interests(options)
    named = {name: interest for interest, name in asked}
    if options.name and len(named) < len(asked):
        raise InputError("Two interests have the same --name. Give each its own.")
    return named if options.name else [interest for interest, _ in asked] or None


def infer(options: Namespace) -> None:
    fit, asked, side = _fit(options), interests(options), options.side or "both"
    if len(asked) == 1 and not options.exponentiate:
        methods, inference = options.method or ("wald", "profile", "rstar"), fit.infer(*asked[0])
        _show(
            options, fit, inference.compare(methods, options.level, side, options.value, continuity=options.continuity)
        )
        return
    if side != "both" or options.value is not None or options.continuity or len(options.method or "a") > 1:
        raise InputError(
            "--side, --value, --continuity and several methods need one interest, with no --exponentiate. "
            "Give one --interest."
        )
    chosen = _chosen(options)
    flags = {"simultaneous": options.simultaneous, "exponentiate": options.exponentiate}
    _show(options, fit, fit.summary(options.level, *(options.method or ()), interests=chosen, **flags))


def anova(options: Namespace) -> None:
    _show(options, fit := _fit(options), fit.anova(options.method))


def _hypothesis(options: Namespace) -> Any:
    """A term by itself is tested after the others."""
    return options.hypothesis[0] if options.hypothesis and len(options.hypothesis) == 1 else options.hypothesis


def test(options: Namespace) -> None:
    if bool(options.hypothesis) == bool(options.against):
        raise InputError("Say what to test, with either --hypothesis or --against. For every term, use anova.")
    fit = rs.fit(**(model := _model(options)))
    smaller = options.against and rs.fit(**model | {"formula": options.against})
    result = fit.test(_hypothesis(options), options.method, against=smaller)
    if options.size:
        methods = list(dict.fromkeys(["wald", "profile", options.method]))
        _show(options, fit, result.size(methods, options.replicates, level=options.level, rng=options.seed))
    else:
        _show(options, fit, result)


def pairwise(options: Namespace) -> None:
    if len(places := settings(options)) > 1:
        raise InputError("pairwise takes one value for each column in --where. Run it once for each setting.")
    flags = {"level": options.level, "method": options.method, "exponentiate": options.exponentiate}
    fit = _fit(options)
    _show(options, fit, fit.pairwise(options.factor, options.control, places[0], not options.separate, **flags))


def predict(options: Namespace) -> None:
    from rootstar.api import prediction
    from rootstar.questions.rows import check_sources

    if (options.rows and options.where) or len(options.asked or ()) > 1:
        raise InputError("predict takes either --rows or --where, and at most one --quantile or --survival.")
    fit, places = _fit(options), settings(options)
    rows: Any = read_table(options.rows, decimal=options.decimal, encoding=options.encoding) if options.rows else None
    if options.where and fit.design:
        check_sources(fit.design, [column for column in places[0] if column not in fit.design.data])
        rows = {column: [place[column] for place in places] for column in places[0]}
    of = feature(options.asked[0], {}) if options.asked else None
    limits = options.interval, options.level, options.method, of, options.simultaneous, options.new_trials
    result = prediction.predict(fit.estimate, fit.design, rows, *limits)
    _show(options, fit, dataclasses.replace(result, has_columns=True, notes=fit.notes))


def effects(options: Namespace) -> None:
    from rootstar.results.effects import random_effects

    _show(options, fit := _fit(options), random_effects(fit.estimate, fit.design, fit.title))


def check(options: Namespace) -> None:
    if options.along and not options.plot:
        raise InputError("--along goes with --plot. Add that.")
    fit = _fit(options)
    checks = fit.check(options.replicates, options.seed)
    residual_plots = (functools.partial(checks.plot, kind=kind) for kind in ("normal", "fitted"))
    save_plot(options, functools.partial(fit.plot, options.along, options.level), *residual_plots)
    if options.residuals:
        # Rows count from 1, as in every message.
        write_csv(fit.residuals(options.seed).rename(lambda row: row + 1).to_frame(), options.residuals)
    _show(options, fit, checks)


def sensitivity(options: Namespace) -> None:
    inference = _inference(options, _fit(options))
    priors = _priors(options, ("flat", "jeffreys", "matching"))
    result = inference.sensitivity(
        priors,
        options.level,
        value=options.value,
        coverage=options.coverage,
        replicates=options.replicates,
        rng=options.seed,
    )
    _show_table(options, inference, result)


def _studied(options: Namespace) -> tuple[Any, dict[str, Any]]:
    """A plan if the formula has no response, or else a fit; and the options of a study of it."""
    at = {name: values[0] if len(values) == 1 else values for name, values in (options.at or {}).items()}
    stops: dict[str, Any] = {"stop_time": options.stop_time, "stop_failures": options.stop_failures}
    study = {"replicates": options.replicates, "level": options.level, "rng": options.seed}
    if options.formula.strip().startswith("~"):
        first = {name: values[0] for name, values in (options.at or {}).items()}
        is_grid = any(isinstance(value, list) for value in at.values())
        return rs.plan(**_model(options), at=first or None, **stops), study | {"at": at if is_grid else None}
    if any(stop is not None for stop in stops.values()):
        raise InputError(
            '--stop-time and --stop-failures describe a planned test. Leave out the response, as in "~ 1".'
        )
    return _fit(options), study | {"at": at or None}


def _cluster(options: Namespace) -> Any:
    if not options.scheduler:
        return contextlib.nullcontext()
    from rootstar.study.cluster import dask_executor

    return dask_executor(options.scheduler)


def coverage(options: Namespace) -> None:
    source, study = _studied(options)
    inference = _inference(options, source)
    methods, priors = options.method or ("wald", "profile", "auto"), _priors(options) if options.prior else None
    study |= {"values": options.values, "side": options.side or "both"}
    with _cluster(options) as executor:
        result = inference.coverage(methods, priors, options.posterior_method, executor=executor, **study)
    _show_table(options, inference, result)
    save_plot(options, result.plot)


def power(options: Namespace) -> None:
    source, study = _studied(options)
    if not options.hypothesis:
        check_choice("side", options.side or "both", _ALTERNATIVES)
        asked = _inference(options, source)
        study |= {"value": options.value, "values": options.values, "alternative": _ALTERNATIVES.get(options.side)}
    elif interests(options) or options.side or options.values or options.value is not None:
        raise InputError("--hypothesis takes no interest, --side, --value or --values. State the truth with --at.")
    else:
        asked = source.test(_hypothesis(options))
    with _cluster(options) as executor:
        result = asked.power(methods=options.method or "auto", executor=executor, **study)
    about = {"hypothesis": result.hypothesis, "level": options.level}
    show(options, result, lambda: about | result.as_dict(), lambda: result.table)
    save_plot(options, result.plot)


def _show_table(options: Namespace, inference: Inference, result: Any) -> None:
    about = {"interest": inference.name, "level": options.level}
    show(options, result, lambda: about | result.as_dict(), lambda: result.table)


def draws(options: Namespace) -> None:
    import pandas as pd

    from rootstar.cli.priors import parse_prior

    files = options.files[0] if len(options.files) == 1 else options.files
    recovered = rs.from_draws(
        files, options.interest, parse_prior(options.prior), options.nuisance, options.log_likelihood
    )
    curves = {kind: recovered.likelihood(kind) for kind in options.kind or ("profile",)}
    limits = {kind: curve.interval(options.level) for kind, curve in curves.items()}
    best = recovered.interval(options.level)
    tests = [] if options.value is None else [recovered.test(options.value)]
    peaks = [f"The {kind} likelihood peaks at {curves[kind].estimate:.4g}.\n{limits[kind]}" for kind in curves]
    text = "\n\n".join(map(str, [*peaks, *[best] * (best.pieces != next(iter(limits.values())).pieces), *tests]))
    facts = {
        "interest": options.interest,
        "nuisance": recovered.nuisance,
        "level": options.level,
        "likelihoods": {kind: {"estimate": curves[kind].estimate, **limits[kind].as_dict()} for kind in curves},
        "intervals": {"auto": {**best.as_dict(), **({"pvalue": tests[0].pvalue} if tests else {})}},
    }
    show(
        options,
        text,
        lambda: facts,
        lambda: pd.concat({kind: curve.table() for kind, curve in curves.items()}, names=["kind"]).droplevel(1),
    )


def report(options: Namespace) -> None:
    _fit(options).report(
        options.output,
        _chosen(options),
        units=options.units,
        priors=_priors(options) or None,
        level=options.level,
        value=options.value,
        replicates=options.replicates,
        rng=options.seed,
        command=shlex.join(["rootstar", *options.arguments]),
    )
    print(f"Wrote {options.output}")


def demo(options: Namespace) -> None:
    from rootstar.cli.priors import parse_prior

    formula = "r ~ gravity + ph + osmo + cond + urea + calc"
    fit = rs.fit(formula, read_table(rs.datasets.path("urine")), family="binomial")
    urea = fit.infer("urea")
    comparison = urea.compare()
    priors = urea.sensitivity({text: parse_prior(text) for text in ("flat", "urea=normal(0, 0.02)", "matching")})
    question = "Does urea predict calcium oxalate crystals in urine? (Data: Andrews and Herzberg, 1985.)"
    show(
        options,
        f"{question}\n\n{comparison}\n\n{priors}",
        lambda: {"nobs": fit.nobs, **comparison.as_dict(), "priors": priors.records()},
        lambda: None,
    )
