"""from_statsmodels keeps everything that shapes the likelihood, and refuses the rest."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rootstar as rs

sm = pytest.importorskip("statsmodels.api")
smf = pytest.importorskip("statsmodels.formula.api")
families, links = sm.families, sm.families.links

_rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": _rng.normal(size=20), "w": _rng.integers(1, 4, 20), "t": _rng.uniform(1, 3, 20)})
DATA = DATA.assign(
    y=_rng.gamma(5, size=20), k=_rng.poisson(3, 20), b=_rng.integers(0, 2, 20), s=_rng.integers(0, 6, 20)
)
DATA = DATA.assign(f=7 - DATA.s, share=DATA.s / 7, rate=DATA.k / DATA.t, n=7)


def glm(formula, family, **options):
    return smf.glm(formula, DATA, family=family, **options)


@pytest.mark.parametrize(
    "model",
    [
        smf.ols("y ~ x + C(w)", DATA),
        smf.wls("y ~ x", DATA, weights=DATA.t),
        smf.logit("b ~ x", DATA, offset=DATA.t / 3),
        smf.probit("b ~ x", DATA),
        smf.poisson("k ~ x", DATA, exposure=DATA.t, offset=DATA.w / 5),
        glm("k ~ x", families.Poisson(), exposure=DATA.t, freq_weights=DATA.w),
        glm("rate ~ x", families.Poisson(), var_weights=DATA.t),
        glm("s + f ~ x", families.Binomial(links.CLogLog()), freq_weights=DATA.w),
        glm("share ~ x", families.Binomial(links.Probit()), var_weights=DATA.n),
        glm("y ~ x", families.Gamma(links.Log()), var_weights=DATA.t),
        glm("y ~ x", families.Gaussian(links.Log()), freq_weights=DATA.w),
        glm("y ~ x", families.InverseGaussian(links.Log())),
    ],
)
def test_same_estimates(model):
    result = model.fit(**({"tol": 1e-12} if isinstance(model, sm.GLM) else {}))
    fit = rs.from_statsmodels(result)
    assert {name: fit.params[name] for name in result.params.index} == pytest.approx(dict(result.params), abs=1e-5)
    if fit.model.is_discrete and fit.model.tangent.is_full_exponential:
        assert fit.infer("x").standard_error == pytest.approx(result.bse["x"], rel=1e-5)


def test_weights_of_both_kinds():
    result = glm("y ~ x", families.Gaussian(), freq_weights=DATA.w, var_weights=DATA.t).fit(use_t=True)
    assert list(rs.from_statsmodels(result).infer("x").interval()) == pytest.approx(result.conf_int().loc["x"].tolist())


def test_a_pickled_fit_and_one_whose_model_was_fitted_again():
    model = glm("k ~ x", families.Poisson())
    result, _ = model.fit(), model.fit(scale="X2")
    assert rs.from_statsmodels(pickle.loads(pickle.dumps(result))).params == pytest.approx(dict(result.params))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: smf.ols("y ~ x", DATA).fit(cov_type="HC3"), "HC3"),
        (lambda: smf.ols("y ~ x", DATA).fit_regularized(alpha=0.01, refit=True), "penalty"),
        (lambda: smf.logit("b ~ x", DATA).fit_regularized(alpha=0.1, disp=0), "penalty"),
        (lambda: glm("k ~ x", families.Poisson()).fit_regularized(alpha=0.1), "penalty"),
        (lambda: glm("k ~ x", families.Poisson()).fit_constrained("x = 0"), "constraints"),
        (lambda: glm("k ~ x", families.Poisson()).fit(scale="X2"), "scale"),
        (lambda: glm("y ~ x", families.Gaussian()).fit(scale=2.0), "scale fixed"),
        (lambda: glm("b ~ x", families.Binomial(links.Cauchy())).fit(), "Cauchy link"),
        (lambda: glm("k ~ x", families.NegativeBinomial(alpha=1)).fit(), "fixed alpha"),
        (lambda: glm("share ~ x", families.Binomial()).fit(), "fractions"),
        (lambda: ((model := glm("k ~ x", families.Poisson())).fit(scale="X2"), model.fit())[0], "scale"),
        (lambda: ((model := glm("y ~ x", families.Gaussian())).fit(scale=2.0), model.fit())[0], "scale fixed"),
        (lambda: glm("b ~ x", families.Binomial(links.Probit(dbn=stats.t(2)))).fit(), "another distribution"),
        (lambda: smf.logit("b ~ x", DATA, freq_weights=DATA.w).fit(), "'freq_weights' and ignored"),
        (lambda: smf.ols("y ~ x", DATA, offset=DATA.t).fit(), "'offset' and ignored"),
        (lambda: glm("k ~ x", families.Poisson(), weights=DATA.w).fit(), "'weights' and ignored"),
        (lambda: smf.poisson("k ~ x", DATA).fit([3, 1], maxiter=1), "did not converge"),
        (lambda: smf.rlm("y ~ x", DATA).fit(), "not RLM"),
        (lambda: smf.ols("y ~ x", DATA), r"model.fit\(\)"),
    ],
)
def test_refuses_what_it_would_ignore(make, cause):
    result = make()
    with pytest.raises(rs.RootstarError, match=cause):
        rs.from_statsmodels(result)
