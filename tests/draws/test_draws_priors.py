"""Other priors from one set of draws, against conjugate answers."""

import pickle

import numpy as np
import pytest
from draws_support import longer_line
from scipy import stats

import rootstar as rs

COVARIANCE = np.array([[1, 0.6], [0.6, 1]])
ESTIMATE, OWN = np.array([2.2, 1.0]), {"a": stats.norm(0, 3), "b": stats.norm(0, 3)}


def exact(sds):
    covariance = np.linalg.inv(np.linalg.inv(COVARIANCE) + np.diag(np.asarray(sds, float) ** -2))
    return covariance @ np.linalg.solve(COVARIANCE, ESTIMATE), covariance


def recovered(count, is_stored, interest="a"):
    both = np.random.default_rng(0).multivariate_normal(*exact([3, 3]), (4, count // 4))
    stored = is_stored and stats.multivariate_normal.logpdf(both, ESTIMATE, COVARIANCE)
    return rs.from_draws({"a": both[..., 0], "b": both[..., 1]}, interest, OWN, log_likelihood=stored)


@pytest.mark.parametrize(("count", "is_stored", "points"), [(40_000, False, 0.5), (2000, True, 0.15)])
def test_tails_under_another_prior(count, is_stored, points):
    result = recovered(count, is_stored, "a + b")
    mean, covariance = exact([3, 1.5])
    limits = stats.norm.interval(0.95, mean.sum(), covariance.sum() ** 0.5)
    posterior = result.posterior(result.prior.replace(b=stats.norm(0, 1.5)))
    assert [posterior.cdf(limits[0]), posterior.sf(limits[1])] == pytest.approx([0.025, 0.025], abs=points / 100)


def test_the_table_and_the_tipping_point():
    result = pickle.loads(pickle.dumps(recovered(4000, True)))
    table = pickle.loads(pickle.dumps(result.sensitivity())).table
    assert list(table.index) == ["frequentist", "own", "flat"]
    assert table["lower"].tolist() == pytest.approx(
        [0.24, exact([3, 3])[0][0] - 1.96 * exact([3, 3])[1][0, 0] ** 0.5, 0.24], abs=0.02
    )
    sweep = result.sweep(lambda sd: {"a": stats.norm(0, sd)}, [1.2, 2, 3])
    assert sweep.tipping_point == pytest.approx(((2.2 / 1.96) ** 2 - 1) ** -0.5, rel=0.05)


@pytest.mark.parametrize(
    ("is_stored", "prior", "words"),
    [
        (False, {"a": stats.norm(0, 1)}, "could be off"),
        (True, {"b": stats.norm(8, 0.7)}, "where there are none"),
        (True, {"b": stats.uniform(50, 1)}, "zero"),
    ],
)
def test_a_prior_that_the_draws_do_not_reach(is_stored, prior, words):
    with pytest.raises(rs.NotAvailableError, match=f"too far from the draws.*{words}"):
        recovered(2000, is_stored).posterior(prior)


def test_a_prior_with_a_wider_range_is_refused():
    draws = stats.truncnorm(-1, np.inf, 1).rvs((4, 10_000), random_state=0)
    with pytest.raises(rs.NotAvailableError, match="ruled out"):
        rs.from_draws({"x": draws}, "x", {"x": stats.halfnorm(0, 100)}).posterior({"x": stats.norm(0, 100)})


def test_a_stored_log_likelihood_that_lacks_some_rows():
    line = longer_line()
    draws = line.draws()
    with pytest.raises(rs.InputError, match="lack a term"):
        rs.from_draws(draws, "beta[1]", "flat", log_likelihood=line.units(draws)[..., :-3])
