"""A regression whose covariate is missing in some rows, checked against its closed-form likelihood."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import stats

import rootstar as rs

rng = np.random.default_rng(2)
x = rng.normal(2, 1, 30)
y = rng.normal(1 + 0.8 * x, 0.8)
# Whether x is missing depends on y, so dropping those rows would bias the slope.
missing = rng.random(30) < np.where(y > np.median(y), 0.6, 0.1)
x[missing] = np.nan
SCALES = ("sd_x", "sd_y")


def model():
    a, slope, mean = (numpyro.sample(name, dist.Normal(0, 10)) for name in ("a", "slope", "mean"))
    sd_x, sd_y = (numpyro.sample(name, dist.HalfNormal(3)) for name in SCALES)
    numpyro.sample("x_seen", dist.Normal(mean, sd_x), obs=x[~missing])
    unseen = numpyro.sample("x_unseen", dist.Normal(mean, sd_x).expand([missing.sum()]))
    filled = jnp.asarray(x).at[np.flatnonzero(missing)].set(unseen)
    numpyro.sample("y", dist.Normal(a + slope * filled, sd_y), obs=y)


slope = rs.from_numpyro(model, latent=["x_unseen"]).infer("slope")
print(slope)


def marginal(p, y):
    """Each x that was seen, each y given its x, and each other y with its x integrated out."""
    spread = np.hypot(p["sd_y"], p["slope"] * p["sd_x"])
    return np.concatenate(
        [
            stats.norm.logpdf(x[~missing], p["mean"], p["sd_x"]),
            stats.norm.logpdf(y[~missing], p["a"] + p["slope"] * x[~missing], p["sd_y"]),
            stats.norm.logpdf(y[missing], p["a"] + p["slope"] * p["mean"], spread),
        ],
        axis=-1,
    )


start = dict.fromkeys(("a", "slope", "mean", *SCALES), 1.0)
exact = rs.fit_likelihood(marginal, y, start, dict.fromkeys(SCALES, (0, None))).infer("slope")
for kind in ("profile", "modified"):
    truth = exact.likelihood(kind)
    values = np.linspace(*truth.interval(), 41)
    print(f"Largest error in the {kind} likelihood: {np.abs(slope.likelihood(kind)(values) - truth(values)).max():.3f}")
