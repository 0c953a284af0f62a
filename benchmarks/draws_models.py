"""Models with a known likelihood, samplers for them, and their true curves by direct maximisation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import interpolate, optimize, special, stats

import rootstar as rs


@dataclass
class Problem:
    """The interest is the first parameter. `units` maps (draw, parameter) to log-likelihoods (draw, unit)."""

    name: str
    units: Callable
    start: np.ndarray
    positive: tuple = ()
    """The parameters that are sampled, and maximised, on the log scale."""
    prior: dict = field(default_factory=dict)
    """SciPy distributions by index, for the priors that are not flat."""

    def natural(self, free):
        theta = np.array(np.atleast_2d(free), dtype=float)
        theta[:, self.positive] = np.exp(theta[:, self.positive])
        return theta

    def loglik(self, free):
        return self.units(self.natural(free)).sum(1)

    def log_posterior(self, free):
        theta = self.natural(free)
        log_prior = sum(density.logpdf(theta[:, index]) for index, density in self.prior.items())
        return self.loglik(free) + log_prior + free[:, self.positive].sum(1)

    def derivatives(self, free, step=1e-3):
        """Each unit's score and the total information, by central differences."""
        steps = step * np.eye(len(free))
        points = (free + np.vstack([steps, -steps]))[:, None] + np.vstack([steps, -steps])
        values = self.loglik(points.reshape(-1, len(free))).reshape(2, len(free), 2, len(free))
        information = -(values[0, :, 0] - values[0, :, 1] - values[1, :, 0] + values[1, :, 1]) / (4 * step**2)
        return self.scores(free), information

    def scores(self, free, step=1e-5):
        steps = step * np.eye(len(free))
        return (self.units(self.natural(free + steps)) - self.units(self.natural(free - steps))).T / (2 * step)

    def maximise(self, free, first):
        def objective(rest):
            point = np.concatenate([free[:first], rest])
            return -self.loglik(point)[0], -self.scores(point).sum(0)[first:]

        rest = optimize.minimize(objective, free[first:], jac=True).x if first < len(free) else []
        return np.concatenate([free[:first], rest])

    @cached_property
    def truth(self):
        """The profile, Severini's modified profile and r*, each as (values, heights) on a fine grid."""
        top = self.maximise(self.start, 0)
        top_scores, top_information = self.derivatives(top)
        spread, rows = np.sqrt(np.linalg.inv(top_information)[0, 0]), []
        top_jacobian, top_units = top_scores.T @ top_scores, self.units(self.natural(top))[0]
        for side in (-1, 1):
            fit, drop, distance = top, 0, 0.15
            while drop < 3 and distance < 12:
                fit = self.maximise(np.append(top[0] + side * distance * spread, fit[1:]), 1)
                drop, distance = (self.loglik(top) - self.loglik(fit))[0], distance + 0.3
                scores, information = self.derivatives(fit)
                jacobian, nuisance = top_scores.T @ scores, np.linalg.det(information[1:, 1:])
                rescaled = top_information @ np.linalg.solve(top_jacobian, jacobian)
                shift = top_scores.T @ (top_units - self.units(self.natural(fit))[0])
                q = np.linalg.det(np.column_stack([shift, jacobian[:, 1:]])) / np.linalg.det(top_jacobian)
                q, r = q * np.sqrt(np.linalg.det(top_information) / nuisance), -side * np.sqrt(2 * drop)
                modified = np.log(nuisance) / 2 - np.linalg.slogdet(rescaled[1:, 1:])[1] - drop
                rows.append((fit[0], -drop, modified, r + np.log(q / r) / r))
        table = np.array(sorted(rows))
        grid = np.linspace(table[0, 0], table[-1, 0], 600)
        profile, modified, rstar = interpolate.CubicSpline(table[:, 0], table[:, 1:])(grid).T
        values = np.exp(grid) if 0 in self.positive else grid
        curves = {"profile": profile - profile.max(), "modified": modified - modified.max()}
        found = {kind: (values[curve > -1.9207], curve[curve > -1.9207]) for kind, curve in curves.items()}
        return found | {"rstar": (values[np.abs(rstar) < 1.96], rstar[np.abs(rstar) < 1.96])}

    @cached_property
    def proposal(self):
        """A t distribution fitted to the posterior by repeated importance sampling."""
        top = self.maximise(self.start, 0)
        mean, covariance = top, np.linalg.inv(self.derivatives(top)[1])
        for seed in range(5):
            trial = stats.multivariate_t(mean, covariance, df=8, seed=seed)
            points = trial.rvs(8_000).reshape(-1, len(top))
            weights = special.softmax(self.log_posterior(points) - trial.logpdf(points))
            mean, covariance = weights @ points, np.atleast_2d(np.cov(points.T, aweights=weights))
        return stats.multivariate_t(mean, covariance, df=8)

    def sample(self, size, seed, persistence=0.0, chains=4):
        """Independence Metropolis, shaped (chain, draw, parameter). Rejections repeat a draw.

        With `persistence`, a chain that mixes slowly: the proposal is an autoregression on the current draw.
        """
        rng, length, count = np.random.default_rng(seed), size // chains + 100, len(self.start)
        if persistence:
            return self._autoregressive(rng, length, chains, persistence)
        points = self.proposal.rvs(2 * length * chains, random_state=rng).reshape(-1, count)
        ratio = np.concatenate([self.log_posterior(x) - self.proposal.logpdf(x) for x in np.array_split(points, 40)])
        kept, current = [], 0
        for index, threshold in enumerate((ratio + rng.exponential(size=len(ratio))).tolist()):
            current = index if threshold > ratio[current] else current
            kept.append(current)
        return self.natural(points[kept[::2]]).reshape(chains, length, count)[:, 100:]

    def _autoregressive(self, rng, length, chains, persistence):
        mean, root = self.proposal.loc, np.linalg.cholesky(self.proposal.shape * 1.2)
        state, ratio, kept = np.zeros((chains, len(mean))), np.full(chains, -np.inf), []
        for _ in range(length):
            trial = persistence * state + np.sqrt(1 - persistence**2) * rng.standard_normal(state.shape)
            trial_ratio = self.log_posterior(mean + trial @ root.T) + (trial**2).sum(1) / 2
            moves = trial_ratio + rng.exponential(size=chains) > ratio
            state, ratio = np.where(moves[:, None], trial, state), np.where(moves, trial_ratio, ratio)
            kept.append(mean + state @ root.T)
        return self.natural(np.concatenate(kept)).reshape(length, chains, -1).swapaxes(0, 1)[:, 100:]

    def arguments(self, theta):
        """The draws and the prior, as `from_draws` takes them. The interest is named p0."""
        draws = {f"p{index}": theta[..., index] for index in range(theta.shape[-1])}
        return draws, "p0", {f"p{index}": density for index, density in self.prior.items()} or "flat"

    def stored(self, theta):
        return np.stack([self.units(chain) for chain in theta])


def logistic(name, design, outcome, **options):
    def units(theta):
        predictor = theta @ design.T
        return outcome * predictor - np.logaddexp(0, predictor)

    return Problem(name, units, np.zeros(design.shape[1]), **options)


def urine(interest, name=None, **options):
    data = rs.datasets.urine().dropna()
    covariates = data[[interest, *data.columns.drop(["r", interest])]].to_numpy(float)
    design = np.column_stack([(covariates - covariates.mean(0)) / covariates.std(0), np.ones(len(data))])
    return logistic(name or f"urine, {interest}", design, data["r"].to_numpy(), **options)


def bacteria(name, scale_index):
    data = rs.datasets.bacteria()
    factors = [data[column].to_numpy()[:, None] == np.unique(data[column])[1:] for column in ("trt", "week")]
    design = np.column_stack([*factors, np.ones(len(data))])
    sign, members = np.where(data["y"] == "y", 1, -1), data["ID"].to_numpy()[:, None] == np.unique(data["ID"])
    nodes, weights = special.roots_hermitenorm(24)

    def units(theta):
        fixed = np.delete(theta, scale_index, axis=1) @ design.T
        total = 0
        for node, weight in zip(nodes, weights):
            predictor = sign * (fixed + node * theta[:, [scale_index]])
            total = total + weight * np.exp(-np.log1p(np.exp(-predictor.clip(-600))) @ members)
        return np.log(total)

    return Problem(name, units, np.ones(8), prior={scale_index: stats.uniform(0, 100)})


def problems():
    rng = np.random.default_rng(7)
    design = np.column_stack([rng.standard_normal((20, 3)), np.ones(20)])
    normal = design @ [1, 0.5, 0, 2] + rng.standard_normal(20)
    times = 3 * rng.weibull(1.5, 15)
    wide = np.column_stack([rng.standard_normal((300, 20)), np.ones(300)])
    outcome = rng.random(300) < special.expit(wide @ np.append(0.5, rng.normal(0, 0.2, 20)))

    gamma_priors = {0: stats.gamma(3, scale=0.5), 1: stats.gamma(4, scale=1)}

    def regression(coefficients, sigma):
        return -np.log(sigma) - ((normal - coefficients @ design.T) / sigma) ** 2 / 2

    def weibull(shape, scale):
        return np.log(shape / scale) + (shape - 1) * np.log(times / scale) - (times / scale) ** shape

    return [
        urine("urea"),
        urine("calc"),
        urine("urea", "urine, N(0, 8²) priors", prior=dict.fromkeys(range(7), stats.norm(0, 8))),
        bacteria("bacteria, SD", 0),
        bacteria("bacteria, treatment", 7),
        Problem("exponential rate", lambda p: np.log(p) - p * times[:8], np.zeros(1), (0,)),
        Problem("Weibull shape", lambda p: weibull(p[:, :1], p[:, 1:]), np.zeros(2), (0, 1)),
        Problem("Weibull scale", lambda p: weibull(p[:, 1:], p[:, :1]), np.zeros(2), (0, 1)),
        Problem("Weibull, gamma priors", lambda p: weibull(p[:, :1], p[:, 1:]), np.zeros(2), (0, 1), gamma_priors),
        Problem("normal slope", lambda p: regression(p[:, :4], p[:, 4:]), np.zeros(5), (4,)),
        Problem("normal sigma", lambda p: regression(p[:, 1:], p[:, :1]), np.zeros(5), (0,)),
        logistic("logistic, 20 nuisance", wide, outcome),
    ]


def fresh_problems(seed):
    """Models that set none of the estimators' constants, each with new data for each seed."""
    rng = np.random.default_rng(seed)

    def design(rows, columns):
        return np.column_stack(
            [rng.standard_normal((rows, columns - 1)) + rng.standard_normal((rows, 1)) / 2, np.ones(rows)]
        )

    small, medium, wide = design(30, 3), design(60, 5), design(150, 12)
    signs = np.sign(medium @ [0.6, 0.3, 0, -0.3, 0.2] + rng.standard_normal(60))
    counts = rng.poisson(np.exp(wide @ np.append(rng.normal(0, 0.15, 11), -0.5)))
    waits = rng.gamma(2, np.exp(small @ [0.4, 0.2, 1]) / 2)
    errors = small @ [1, 0.5, 0] + rng.logistic(size=30)
    clumped = rng.negative_binomial(1.5, 1.5 / (1.5 + np.exp(medium @ [0.3, 0.2, 0, 0, 1.5])))

    def gamma(shape, coefficients):
        return stats.gamma.logpdf(waits, shape, scale=np.exp(coefficients @ small.T) / shape)

    def logistic_errors(p):
        return stats.logistic.logpdf(errors, p[:, :3] @ small.T, p[:, 3:])

    def negative_binomial(p):
        return stats.nbinom.logpmf(clumped, p[:, 5:], p[:, 5:] / (p[:, 5:] + np.exp(p[:, :5] @ medium.T)))

    return [
        Problem("probit, 4 nuisance", lambda p: special.log_ndtr(signs * (p @ medium.T)), np.zeros(5)),
        Problem("Poisson, 11 nuisance", lambda p: counts * (p @ wide.T) - np.exp(p @ wide.T), np.zeros(12)),
        Problem("gamma slope", lambda p: gamma(p[:, 3:], p[:, :3]), np.zeros(4), (3,)),
        Problem("gamma shape", lambda p: gamma(p[:, :1], p[:, 1:]), np.zeros(4), (0,)),
        Problem("logistic errors", logistic_errors, np.zeros(4), (3,), {0: stats.norm(0, 2)}),
        Problem("negative binomial", negative_binomial, np.zeros(6), (5,), {5: stats.expon(0, 5)}),
    ]
