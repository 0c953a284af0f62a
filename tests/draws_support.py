"""A straight line with normal errors: its posterior can be sampled exactly, and its profiles have closed forms."""

import numpy as np

X = np.arange(1.0, 13.0)
Y = np.array([1.9, 2.1, 3.9, 3.2, 5.1, 4.4, 6.8, 5.9, 7.7, 6.6, 8.1, 9.4])


class Line:
    def __init__(self, x=X, y=Y):
        self.x, self.y, self.n = x, y, len(y)
        self.design = np.column_stack([np.ones(self.n), x])
        self.inverse = np.linalg.inv(self.design.T @ self.design)
        self.beta = self.inverse @ self.design.T @ y
        self.squares = ((y - self.design @ self.beta) ** 2).sum()

    def draws(self, seed=0, shape=(4, 1000), sigma=None):
        """Under the prior that is flat in beta and sigma, or with sigma fixed."""
        rng = np.random.default_rng(seed)
        sigma = np.sqrt(self.squares / rng.chisquare(self.n - 3, shape)) if sigma is None else np.full(shape, sigma)
        noise = rng.multivariate_normal([0, 0], self.inverse, shape)
        return {"beta": self.beta + sigma[..., None] * noise, "sigma": sigma}

    def units(self, draws):
        sigma = draws["sigma"][..., None]
        return -np.log(sigma) - ((self.y - draws["beta"] @ self.design.T) / sigma) ** 2 / 2

    def contrast_profile(self, weights, value=0.0):
        """For the hypothesis weights @ beta = value."""
        weights = np.asarray(weights, dtype=float)
        extra = (weights @ self.beta - value) ** 2 / np.vecdot(weights @ self.inverse, weights)
        return -self.n / 2 * np.log1p(extra / self.squares)

    def slope_values(self):
        return self.beta[1] + np.sqrt(self.squares * self.inverse[1, 1] * np.expm1(3.84 / self.n)) * np.linspace(
            -1, 1, 9
        )

    def slope_error(self, curve):
        return np.abs(curve(self.slope_values()) - self.contrast_profile([0, 1], self.slope_values())).max()

    def sigma_error(self, curve, ratios=(0.8, 0.9, 1, 1.2, 1.4)):
        ratios = np.array(ratios)
        truth = -self.n * (np.log(ratios) + (ratios**-2 - 1) / 2)
        return np.abs(curve(ratios * np.sqrt(self.squares / self.n)) - truth).max()


def longer_line(n=40):
    x = np.linspace(0, 10, n)
    return Line(x, 2 + 0.5 * x + np.random.default_rng(1).standard_normal(n))


def one_way(seed=0, groups=8, size=4000):
    """A centred hierarchy with known errors of 1: exact draws, and log-likelihoods with and without the effects."""
    rng = np.random.default_rng(seed)
    y = 2 * np.random.default_rng(3).standard_normal(groups) + 5
    variance = ((y - y.mean()) ** 2).sum() / rng.chisquare(groups - 3, 3 * size)
    variance = variance[variance > 1][:size, None]
    mu = y.mean() + np.sqrt(variance / groups) * rng.standard_normal((size, 1))
    share = 1 - 1 / variance
    theta = mu + share * (y - mu) + np.sqrt(share) * rng.standard_normal((size, groups))
    draws = {"mu": mu[:, 0], "tau": np.sqrt(variance[:, 0] - 1), "theta": theta}
    return draws, y, -((y - theta) ** 2) / 2, -(np.log(variance) + (y - mu) ** 2 / variance) / 2
