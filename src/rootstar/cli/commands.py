"""One function for each command."""

import contextlib
import shlex
from argparse import Namespace
from typing import Any

import rootstar as rs
from rootstar.api.fit import Fit
from rootstar.api.inference import Inference
from rootstar.cli.arguments import FILE_OPTIONS, MODEL_OPTIONS
from rootstar.cli.output import records, show
from rootstar.data.files import read_table
from rootstar.errors import InputError, listed


def _given(options: Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _model(options: Namespace) -> dict[str, Any]:
    table = read_table(options.data, **_given(options, FILE_OPTIONS))
    settings = _given(options, MODEL_OPTIONS)
    return {"formula": options.formula, "data": table, "family": options.family, "link": options.link, **settings}


def _fit(options: Namespace) -> Fit:
    return rs.fit(**_model(options))


def _interest(options: Namespace) -> Any:
    where = options.where or {}
    if options.effective_dose:
        mean, column = options.effective_dose
        return rs.effective_dose(mean, column, where)
    if options.quantile is not None:
        return rs.quantile_at(options.quantile, where)
    if options.survival is not None:
        return rs.survival_at(options.survival, where)
    if where and not options.mean:
        raise InputError("--where goes with --mean, --quantile, --survival or --effective-dose. Add one of them.")
    return rs.mean_at(where) if options.mean else options.interest


def _inference(options: Namespace, fit: Any) -> Inference:
    if (interest := _interest(options)) is None:
        raise InputError(f"Say what to ask about, with --interest. The parameters are {listed(fit.names)}.")
    return fit.infer(interest, options.name)


def _priors(options: Namespace, default: tuple[str, ...] = ()) -> dict[str, Any]:
    from rootstar.cli.priors import parse_prior

    return {text: parse_prior(text) for text in options.prior or default}


def infer(options: Namespace) -> None:
    fit = _fit(options)
    result: Any
    if _interest(options) is not None:
        methods = options.method or ("wald", "profile", "rstar")
        inference = _inference(options, fit)
        result = inference.compare(methods, options.level, options.side, options.value, continuity=options.continuity)
    elif options.side != "both" or options.value is not None or options.continuity or len(options.method or "a") > 1:
        raise InputError("--side, --value, --continuity and several methods need one interest. Add --interest.")
    else:
        result = fit.summary(options.level, *(options.method or ()))
    show(options, result, lambda: {"nobs": fit.nobs, **result.as_dict()}, lambda: result.table)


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


def coverage(options: Namespace) -> None:
    is_planned = options.formula.strip().startswith("~")
    stops: dict[str, Any] = {"stop_time": options.stop_time, "stop_failures": options.stop_failures}
    if not is_planned and any(stop is not None for stop in stops.values()):
        raise InputError(
            '--stop-time and --stop-failures describe a planned test. Leave out the response, as in "~ 1".'
        )
    source = rs.plan(**_model(options), at=options.at, **stops) if is_planned else _fit(options)
    inference = _inference(options, source)
    cluster: Any = contextlib.nullcontext()
    if options.scheduler:
        from rootstar.study.cluster import dask_executor

        cluster = dask_executor(options.scheduler)
    with cluster as executor:
        result = inference.coverage(
            options.method or ("wald", "profile", "auto"),
            _priors(options) if options.prior else None,
            options.posterior_method,
            options.replicates,
            None if is_planned else options.at,
            options.level,
            options.seed,
            executor,
            values=options.values,
            side=options.side,
        )
    _show_table(options, inference, result)


def _show_table(options: Namespace, inference: Inference, result: Any) -> None:
    about = {"interest": inference.name, "level": options.level}
    show(
        options, result, lambda: {**about, "table": records(result.table), "notes": result.notes}, lambda: result.table
    )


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
    _inference(options, _fit(options)).report(
        options.output,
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
        lambda: {"nobs": fit.nobs, **comparison.as_dict(), "priors": records(priors.table)},
        lambda: None,
    )
