"""A regression on a covariate that is measured twice with error, checked against its closed-form likelihood."""

import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import stats

import rootstar as rs

rng = np.random.default_rng(1)
true_x = rng.normal(2, 1, 30)
w, y = rng.normal(true_x, 0.5, (2, 30)), rng.normal(1 + 0.8 * true_x, 0.8)
SCALES = ("sd_x", "sd_w", "sd_y")


def model():
    a, slope, mean = (numpyro.sample(name, dist.Normal(0, 10)) for name in ("a", "slope", "mean"))
    sd_x, sd_w, sd_y = (numpyro.sample(name, dist.HalfNormal(3)) for name in SCALES)
    x = numpyro.sample("x", dist.Normal(mean, sd_x).expand([30]))
    numpyro.sample("w", dist.Normal(x, sd_w), obs=w)
    numpyro.sample("y", dist.Normal(a + slope * x, sd_y), obs=y)


slope = rs.from_numpyro(model, latent=["x"]).infer("slope")
print(slope)


def marginal(p, data):
    """The difference of the two measurements, then their mean, then y given that mean."""
    w, y = data
    variance = p["sd_x"] ** 2 + p["sd_w"] ** 2 / 2
    reliability = p["sd_x"] ** 2 / variance
    expected_x = p["mean"] + reliability * (w.mean(0) - p["mean"])
    spread = np.sqrt(p["sd_y"] ** 2 + (p["slope"] * p["sd_x"]) ** 2 * (1 - reliability))
    return (
        stats.norm.logpdf(w[0] - w[1], 0, np.sqrt(2) * p["sd_w"])
        + stats.norm.logpdf(w.mean(0), p["mean"], np.sqrt(variance))
        + stats.norm.logpdf(y, p["a"] + p["slope"] * expected_x, spread)
    )


start = dict.fromkeys(("a", "slope", "mean", *SCALES), 1.0)
exact = rs.fit_likelihood(marginal, (w, y), start, dict.fromkeys(SCALES, (0, None))).infer("slope")
for kind in ("profile", "modified"):
    truth = exact.likelihood(kind)
    values = np.linspace(*truth.interval(), 41)
    print(f"Largest error in the {kind} likelihood: {np.abs(slope.likelihood(kind)(values) - truth(values)).max():.3f}")
