"""Each formula against the textbook's partitioned form, for a gamma regression with theta = (psi, lambda)."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats

import rootstar as rs
from rootstar.numerics import differences
from rootstar.theory import roots, skovgaard

X = np.linspace(-1, 1, 9)
Y = np.array([0.7, 1.9, 0.8, 1.1, 2.6, 1.2, 3.9, 2.2, 5.3])
PSI = 0.2


def law(theta):
    slope, level, log_shape = theta
    return stats.gamma(np.exp(log_shape), scale=np.exp(level + slope * X - log_shape))


def loglik(theta, y=Y):
    return law(theta).logpdf(y).sum()


def batched(function):
    return lambda points: np.array([[function(point[0])] for point in points])


def information(theta):
    return -differences.hessian(batched(loglik), theta[None], np.full(3, 1e-2))[2][0]


def slopes(function, at):
    return differences.jacobian(batched(function), at[None], np.full(len(at), 1e-2 / 3))[1][0]


def peak(function, start):
    return optimize.root(lambda point: slopes(function, point), start, tol=1e-12).x


@pytest.fixture(scope="module")
def book():
    """The fits, and Fraser, Reid and Wu's phi, with no use of rootstar's models."""
    hat = peak(loglik, [0.8, 0.6, 1.8])
    tilde = np.append(PSI, peak(lambda rest: loglik([PSI, *rest]), [0.6, 1.2]))
    moves = -slopes(lambda theta: law(theta).cdf(Y), hat) / law(hat).pdf(Y)[:, None]

    def phi(theta):
        return moves.T @ ((np.exp(theta[2]) - 1) / Y - np.exp(theta[2] - theta[1] - theta[0] * X))

    j_hat, j_tilde, m_hat, m_tilde = information(hat), information(tilde), slopes(phi, hat), slopes(phi, tilde)
    det, nuisance = np.linalg.det, np.linalg.det(j_tilde[1:, 1:])
    r = np.sqrt(2 * (loglik(hat) - loglik(tilde)))
    q = det(np.column_stack([phi(hat) - phi(tilde), m_tilde[:, 1:]])) / det(m_hat) * np.sqrt(det(j_hat) / nuisance)
    mixed = (j_hat @ np.linalg.solve(m_hat, m_tilde))[1:, 1:]
    return {
        "r": r,
        "q": q,
        "q_bayes": slopes(loglik, tilde)[0] * np.sqrt(nuisance / det(j_hat)),
        "modified": np.log(nuisance) / 2 - np.log(det(mixed)) + np.log(det(j_hat[1:, 1:])) / 2,
        "parts": (hat, tilde, phi, j_hat, j_tilde, m_hat, m_tilde),
    }


@pytest.mark.parametrize("seed", range(3))
def test_the_bordered_forms_are_the_partitioned_ones_in_any_coordinates(book, seed):
    hat, tilde, phi, j_hat, j_tilde, m_hat, m_tilde = book["parts"]
    change, mixing = np.random.default_rng(seed).normal(size=(2, 3, 3))
    j_hat, j_tilde = ((change.T @ j @ change)[None] for j in (j_hat, j_tilde))
    m_hat, m_tilde = ((mixing @ m @ change)[None] for m in (m_hat, m_tilde))
    gradient, (phi_hat, phi_tilde) = change[:1], [(mixing @ phi(theta))[None] for theta in (hat, tilde)]
    top = roots.at_estimate(j_hat, np.linalg.inv(j_hat), gradient, phi_hat, m_hat)
    at_top, nuisance = (roots.log_nuisance_information(j, gradient) for j in (j_hat, j_tilde))
    sign, log_q = roots.q(top, phi_tilde, m_tilde, gradient, nuisance)
    assert sign * np.exp(log_q) == approx(book["q"])
    sign, log_q = roots.q_bayes(top.log_information, slopes(loglik, tilde)[:1], nuisance, np.log([3.0]))
    assert sign * np.exp(log_q) == approx(3 * book["q_bayes"])
    there, here = (roots.modified_profile(top, m, gradient, log) for m, log in ((m_tilde, nuisance), (m_hat, at_top)))
    assert there - here == approx(book["modified"])


def test_the_whole_engine_gives_the_same_numbers(book):
    slope, r, q = rs.fit("y ~ x", {"x": X, "y": Y}, family="gamma").infer("x"), book["r"], book["q"]
    row = slope.adjustments([PSI]).iloc[0]
    assert [row["r"], row["q"], row["rstar"]] == approx([r, q, r + np.log(q / r) / r], rel=1e-5)
    assert row["nuisance"] == approx(-book["modified"] / r, rel=1e-4)
    area = special.ndtr(r) + stats.norm.pdf(r) * (1 / r - 1 / q)
    assert slope.test(PSI, "lugannani_rice", "less").pvalue == approx(area, rel=1e-6)


def test_the_normal_circle_has_reid_and_sun_s_equations_14_and_16():
    y = np.array([3.0, 0, 4, 0, 0])
    fit = rs.fit_distribution(lambda p: stats.norm(p["mu"], 1), y, start={"mu": y + 0.1})
    length, r = fit.infer(lambda p: (p["mu"] ** 2).sum() ** 0.5), 5 - 3.5
    shift = 2 * np.log(5 / 3.5) / r
    assert length.test(3.5, "rstar").statistic == approx(r - shift, abs=1e-4)
    assert length.posterior("flat", "rstar").sf(3.5) == approx(special.ndtr(r + shift), abs=1e-4)


def test_skovgaard_s_phi_of_a_poisson_mean_is_its_canonical_parameter():
    counts = np.arange(60.0)
    weights = skovgaard.weighted_scores(stats.poisson(4).pmf(counts), (counts / 4 - 1)[:, None])
    assert skovgaard.score_covariance(weights, (counts / 4 - 1)[:, None]) == approx(1 / 4)
    phi, jacobian = skovgaard.skovgaard_phi(weights, counts * np.log(7) - 7, (counts / 7 - 1)[:, None])
    assert phi == approx(np.log(7)) and jacobian == approx(1 / 7)


def test_cox_and_reid_s_likelihood_for_a_gamma_shape_is_the_formula_in_the_orthogonal_mean():
    shapes = np.array([1.5, 3, 6])
    formula = np.array([stats.gamma(k, scale=Y.mean() / k).logpdf(Y).sum() - np.log(k) / 2 for k in shapes])
    curve = rs.fit("y ~ 1", {"y": Y}, family="gamma").infer("shape").likelihood("cox_reid")
    assert np.diff(curve(shapes)) == approx(np.diff(formula), abs=1e-5)
