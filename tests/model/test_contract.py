import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import rootstar as rs
from rootstar.model.transformed import Transformed
from rootstar.numerics import quietly

RNG = np.random.default_rng(1)
X, G = np.linspace(0, 1, 12), np.arange(12) % 4
DATA = {"x": X, "g": G, "k": [0, 1, 0, 2, 1, 3, 1, 2, 3, 2, 4, 3], "y": np.exp(X + G / 2 + RNG.normal(0, 0.3, 12))}
MODELS = {
    "normal": ("y ~ x", {}),
    "logistic": ("k ~ g", {"family": "binomial", "trials": 4}),
    "identity link": ("k ~ x", {"family": "poisson", "link": "identity"}),
    "censored": ("y ~ x", {"family": "weibull", "event": G > 0}),
    "mixed": ("y ~ x + (1 | g)", {}),
    "mixed counts": ("k ~ x + (1 | g)", {"family": "poisson"}),
    "conditional": ("k ~ x", {"family": "poisson", "strata": "g"}),
}
CAPABILITIES = ("inequalities", "tangent", "sampling", "lattice", "exact", "prediction", "extended")


@pytest.mark.parametrize("name", MODELS)
def test_other_coordinates_keep_every_capability_and_every_answer(name):
    fit = rs.fit(MODELS[name][0], DATA, **MODELS[name][1])
    whole, size = fit.model, fit.estimate.best.theta.shape[1]
    is_free = np.ones(size, bool) if whole.bounds is None else np.isinf(whole.bounds[0])
    matrix = np.eye(size) + np.triu(np.outer(is_free, is_free), 1) * 0.3
    model = Transformed(whole, matrix, 0.2 * is_free, whole.bounds)
    assert [getattr(model, own) is None for own in CAPABILITIES] == [
        getattr(whole, own) is None for own in CAPABILITIES
    ]
    moved = rs.Fit.of(model, fit.design)
    assert moved.params == approx(fit.params, abs=1e-5) and moved.loglik == approx(fit.loglik)
    for parameter in fit.names:
        assert list(moved.infer(parameter).interval()) == approx(
            list(fit.infer(parameter).interval()), rel=2e-3, abs=1e-4
        )
    with quietly():
        theta = moved.estimate.best.theta
        information = whole.sampling.expected_information(fit.estimate.best.theta)
        assert model.sampling.expected_information(theta) == approx(matrix.T @ information @ matrix, rel=1e-3, abs=1e-6)
        assert len(model.sampling.simulate(theta[0], 3, RNG).start()) == 3


def test_the_engine_knows_no_model_by_name():
    source = Path(rs.__file__).parent
    by_name = re.compile(
        r"""(in \S*\.description|\.description\s*(==|\.)|(family|link)\.name|link_name|["'](sd_|tau["']))"""
    )
    layers = [
        "interest",
        "optimum",
        "theory",
        "curve",
        "priors",
        "posterior",
        "simulation",
        "methods",
        "study",
        "results",
        "api",
    ]
    files = [path for layer in layers for path in (source / layer).rglob("*.py")]
    assert len(files) > 50 and [path.name for path in files if by_name.search(path.read_text())] == []


def test_a_family_cannot_be_changed():
    with pytest.raises(AttributeError):
        rs.fit("y ~ x", DATA, family="gamma").model.family.link = None
