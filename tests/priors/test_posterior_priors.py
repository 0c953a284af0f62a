"""Ways of writing a prior, the sensitivity table, sweeps, and tail areas for coverage studies."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import rootstar as rs
from rootstar.cli.priors import parse_prior
from rootstar.curve.point import Point
from rootstar.curve.reason import Reason
from rootstar.numerics import quietly
from rootstar.optimum.estimate import estimate
from rootstar.optimum.profile import Profile
from rootstar.posterior import tails
from rootstar.posterior.tails import tail_scores
from rootstar.priors.named import log_density
from rootstar.theory import orthogonal

DOSES = {"x": np.arange(1.0, 13), "y": [0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1]}
VALUES = {"a": np.linspace(0.2, 0.9, 7), "mu": np.random.default_rng(0).standard_normal((7, 3))}


@pytest.fixture(scope="module")
def urea():
    return rs.fit("r ~ gravity + ph + osmo + cond + urea + calc", rs.datasets.urine(), family="binomial").infer("urea")


@pytest.fixture(scope="module")
def slope():
    return rs.fit("y ~ x", DOSES, family="binomial").infer("x")


def same_density(prior, expected, values=VALUES):
    found = log_density(prior, values)
    assert found - found[0] == pytest.approx(expected - expected[0], abs=1e-6)


def test_ways_of_writing_a_prior():
    a, mu = VALUES.values()
    same_density({"mu": stats.norm([0, 1, 2], 2)}, stats.norm([0, 1, 2], 2).logpdf(mu).sum(1))
    same_density({"mu[1]": stats.t(3), "a": "flat"}, stats.t(3).logpdf(mu[:, 1]))
    same_density({"a": stats.Normal(mu=1, sigma=2)}, -((a - 1) ** 2) / 8)
    joint = stats.multivariate_normal([0, 1], [[1, 0.5], [0.5, 2]])
    same_density({("a", "mu[2]"): joint}, joint.logpdf(np.column_stack([a, mu[:, 2]])))
    same_density([rs.priors.log_flat("a"), lambda p: -p["mu"].sum()], -np.log(a) - mu.sum(1))
    same_density(lambda p: 0.0 if p["a"] < 0.5 else -1.0, -1.0 * (a >= 0.5))


def test_hierarchies_are_the_integrals_over_their_layers():
    mu = VALUES["mu"]
    same_density(rs.priors.normal("mu", 2), stats.norm(0, 2).logpdf(mu).sum(1))
    same_density(rs.priors.common_mean("mu", 2), stats.multivariate_normal(cov=4 * np.eye(3) + 1e8).logpdf(mu))
    same_density(rs.priors.gamma_precision("mu", 2, 3), stats.multivariate_t(shape=np.eye(3) / 6, df=4).logpdf(mu))
    precisions = np.linspace(1e-4, 80, 8_000)[:, None]
    layers = stats.gamma(2, scale=3).pdf(precisions) * precisions * np.exp(-precisions * 3 * mu.var(1) / 2)
    found = log_density(rs.priors.hierarchical("mu", 2, 3), VALUES) - np.log(layers.sum(0))
    assert np.ptp(found) < 1e-3


@pytest.mark.parametrize(
    ("text", "distribution"),
    [
        ("a=normal(0, 0.02)", stats.norm(0, 0.02)),
        (" `a` ~ Normal(sd=1/4, mean=\N{MINUS SIGN}1e-1) ", stats.norm(-0.1, 0.25)),
        ("a=uniform(0.1, 1); mu=flat", stats.uniform(0.1, 0.9)),
        ("a=gamma(2, 4)", stats.gamma(2, scale=0.25)),
        ("a=student_t(3, 0, 2.5)", stats.t(3, 0, 2.5)),
        ("a=half-cauchy(2)", stats.halfcauchy(0, 2)),
        ("a=lognormal(1, 2)", stats.lognorm(2, scale=np.e)),
        ("log_flat(a)", stats.loguniform(0.01, 10)),
        ("normal([a], sd=2)", stats.norm(0, 2)),
    ],
)
def test_priors_as_text(text, distribution):
    same_density(pickle.loads(pickle.dumps(parse_prior(text))), distribution.logpdf(VALUES["a"]))


@pytest.mark.parametrize("name", ["trt[T.drug+]", "C(g, Treatment('b'))[T.a=1]", "log(wbc):sex[T.men's]", "dose µg"])
def test_odd_names_as_text(name):
    a = VALUES["a"]
    same_density(parse_prior(f"{name}=normal(0, 1), a=exponential(2)"), -(a**2) / 2 - 2 * a, {name: a, "a": a})


@pytest.mark.parametrize(
    "text", ["", "jefreys", "normal(0, 1)", "a=normal(0)", "a=normal(0, -1)", "a=normal(0, b)", "a=print(1)", "a=t(3"]
)
def test_unreadable_text_is_refused(text):
    with pytest.raises(rs.InputError):
        parse_prior(text)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("vague", "Choose from"),
        ({"z": stats.norm()}, "not a parameter"),
        ({"x": stats.norm}, "numbers filled in"),
        ({"x": stats.poisson(3)}, "continuous"),
        ({"x": stats.norm(0, -1)}, "impossible number"),
        ({"x": stats.norm([0, 1], 1)}, "shape"),
        (stats.norm(), "on_interest"),
        (lambda p: p["z"], "keys of p"),
        (lambda p: None, "returned nothing"),
        (lambda p: -np.inf, "zero or undefined"),
        (["jeffreys", "matching"], "Choose one"),
    ],
)
def test_an_unusable_prior_is_refused(slope, prior, message):
    with pytest.raises(rs.RootstarError, match=message):
        slope.posterior(prior)


def test_draws_cannot_take_a_prior_that_needs_a_model():
    with pytest.raises(rs.NotAvailableError, match="needs a model"):
        log_density("jeffreys", VALUES)


def test_weakly_informative_is_on_standardised_columns(slope):
    stated = slope.posterior({"x": stats.norm(0, 1 / DOSES["x"].std())})
    assert slope.posterior(rs.priors.weakly_informative(1)).cdf(stated.ppf(0.025)) == pytest.approx(0.025, abs=1e-5)


def test_the_general_matching_prior_has_the_closed_form(urea, monkeypatch):
    values = [-0.07, -0.04, 0.01]
    closed = urea.prior_ratios(["matching"], values)["matching"]
    monkeypatch.setattr(orthogonal, "is_canonical_component", lambda *_: False)
    assert list(urea.prior_ratios(["matching"], values)["matching"]) == pytest.approx(list(closed), abs=1e-4)


def test_each_row_is_that_priors_own_posterior(urea):
    spreads = rs.datasets.urine().dropna().drop(columns="r").std()
    priors = {sd: {name: stats.norm(0, sd / spread) for name, spread in spreads.items()} for sd in (1, 10)}
    priors |= {"far": {"urea": stats.norm(0.2, 0.005)}, "kink": {"urea": stats.laplace(0, 0.01)}}
    table = urea.sensitivity(priors, 0.9, value=-0.01).table
    assert list(table.index) == ["frequentist", *priors]
    assert list(table.loc["frequentist", ["lower", "upper"]]) == pytest.approx(list(urea.interval(0.9)))
    for name, prior in priors.items():
        posterior, row = urea.posterior(prior), table.loc[name]
        assert posterior.cdf(row[["lower", "median", "upper"]]) == pytest.approx([0.05, 0.5, 0.95], abs=0.002)
        assert row["probability"] == pytest.approx(posterior.sf(-0.01), abs=0.002)
        assert row["shift"] == pytest.approx((row["median"] - urea.estimate) / urea.standard_error)


def test_the_change_in_rstar_is_that_of_the_formula(urea):
    sceptical = {"urea": stats.norm(0, 0.05)}
    scores = [special.ndtri(urea.posterior(prior, "rstar").sf(0)) for prior in (sceptical, "matching")]
    assert urea.sensitivity([sceptical]).table["rstar_change"].iloc[1] == pytest.approx(scores[0] - scores[1], abs=1e-4)


def test_further_priors_need_no_further_likelihood(urea, monkeypatch):
    model, calls = type(urea.fit.model), []
    loglik = model.loglik
    monkeypatch.setattr(model, "loglik", lambda self, theta: calls.append(len(theta)) or loglik(self, theta))

    def points(count):
        calls.clear()
        urea.sensitivity(
            {sd: {"urea": stats.norm(0, sd), "calc": stats.norm(0, 5)} for sd in np.linspace(0.05, 1, count)}
        )
        return sum(calls)

    assert points(30) == points(2) > 0


def test_an_improper_row_raises_unless_skipped():
    separated = rs.fit("y ~ x", {"x": range(6), "y": [0, 0, 0, 1, 1, 1]}, family="binomial").infer("x")
    with pytest.raises(rs.NotAvailableError, match=r"improper.*'flat'"):
        separated.sensitivity(["flat", "jeffreys"])
    result = separated.sensitivity(["flat", "jeffreys"], skip_improper=True)
    assert list(result.table["lower"].isna()) == [False, True, False]
    assert "improper" in str(pickle.loads(pickle.dumps(result)))


def test_the_tipping_point_puts_a_limit_on_the_value(slope):
    sweep = slope.sweep(lambda sd: {"x": stats.norm(0, sd)}, [0.05, 0.2, 1, 5])
    assert slope.posterior({"x": stats.norm(0, sweep.tipping_point)}).interval().lower == pytest.approx(0, abs=5e-4)
    assert list(sweep.table["excludes"]) == list(sweep.table.index > sweep.tipping_point)
    assert "include 0 below it and exclude it above" in str(sweep)
    assert slope.sweep(lambda sd: {"x": stats.norm(0, sd)}, [1, 5]).tipping_point is None


def test_the_coverage_column_is_the_audits(slope):
    table = slope.sensitivity(["flat"], coverage=True, replicates=150, rng=3).table
    audit = slope.coverage(["auto"], {"flat": "flat"}, replicates=150, rng=3).table
    assert list(table["coverage"]) == list(audit["coverage"])


def test_plots_show_names_as_text(slope):
    matplotlib = pytest.importorskip("matplotlib")
    matplotlib.use("Agg")
    import matplotlib.pyplot as plt

    name = r"_cost $\odd$"
    result = slope.sensitivity({name: {"x": stats.norm(0, 1)}})
    forest, *curves = (result.plot(kind) for kind in ("forest", "survivor", "ratios"))
    assert forest.get_yticklabels()[1].get_text() == name
    assert all(ax.get_legend().get_texts()[1].get_text() == name for ax in curves)
    for ax in (forest, *curves, slope.posterior().plot(), slope.sweep(rs.priors.weakly_informative, [0.1, 3]).plot()):
        ax.figure.canvas.draw()
    plt.close("all")


@pytest.mark.parametrize("interest", ["x", "-Intercept / x"])
@pytest.mark.parametrize("prior", ["flat", "matching", {"x": stats.laplace(0, 1)}])
def test_a_batch_of_tail_areas_agrees_with_single_posteriors(slope, interest, prior):
    inference, theta = slope.fit.infer(interest), slope.fit.estimate.best.theta
    batch = slope.fit.model.sampling.simulate(theta[0], 8, np.random.default_rng(2))
    position = inference.interest.position(theta)
    with quietly():
        point = Point(Profile(estimate(batch), inference.interest), np.repeat(position, 8))
        scores = tail_scores(point, prior)
    for y, score, basis in zip(batch.response[0], *scores):
        single = rs.fit("y ~ x", {"x": DOSES["x"], "y": y}, family="binomial").infer(interest)
        if np.isnan(score):
            with pytest.raises(rs.NotAvailableError, match="improper" if basis == Reason.IMPROPER else "infinite"):
                single.posterior(prior)
        else:
            assert special.ndtr(score) == pytest.approx(single.posterior(prior).sf(inference.estimate), abs=0.006)


@pytest.mark.parametrize("prior", ["flat", "matching"])
def test_ordinary_replicates_need_no_posterior_of_their_own(prior, monkeypatch):
    monkeypatch.setattr(tails, "_alone", None)
    spread = rs.fit("Yield ~ 1 + (1 | Batch)", rs.datasets.dyestuff()).infer("sd_Batch")
    assert spread.coverage([], [prior], replicates=60, rng=1).table["coverage"].iloc[0] > 0.85
