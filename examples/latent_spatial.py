"""A regression with a latent spatial field, checked against its closed-form likelihood."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import stats

import rootstar as rs

rng = np.random.default_rng(3)
sites = rng.random((25, 2))
distance = np.linalg.norm(sites[:, None] - sites, axis=2)
site, x = np.arange(25).repeat(2), rng.normal(size=50)
y = rng.normal(1 + 0.5 * x + rng.multivariate_normal(np.zeros(25), np.exp(-distance / 0.25))[site], 0.5)
SCALES = ("sd_field", "reach", "sd_y")


def model():
    a, slope = (numpyro.sample(name, dist.Normal(0, 10)) for name in ("a", "slope"))
    sd_field, reach, sd_y = (numpyro.sample(name, dist.HalfNormal(1)) for name in SCALES)
    field = numpyro.sample("field", dist.MultivariateNormal(a, sd_field**2 * jnp.exp(-distance / reach)))
    numpyro.sample("y", dist.Normal(slope * x + field[site], sd_y), obs=y)


sd_field = rs.from_numpyro(model, latent=["field"]).infer("sd_field")
print(sd_field)


def marginal(p, y):
    covariance = p["sd_field"] ** 2 * np.exp(-distance / p["reach"])[np.ix_(site, site)] + p["sd_y"] ** 2 * np.eye(50)
    return stats.multivariate_normal.logpdf(y, p["a"] + p["slope"] * x, covariance)


start = dict.fromkeys(("a", "slope", *SCALES), 0.5)
truth = rs.fit_likelihood(marginal, y, start, dict.fromkeys(SCALES, (0, None))).infer("sd_field").likelihood()
values = np.linspace(*truth.interval(), 41)
print(f"Largest error in the profile likelihood: {np.abs(sd_field.likelihood()(values) - truth(values)).max():.3f}")
