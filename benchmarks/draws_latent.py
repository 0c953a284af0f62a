"""The error bands of latent variables that are integrated by sampling, against adaptive quadrature.

Independent effects are written as one multivariate normal, so that they form one unit although the answer is known.

python benchmarks/draws_latent.py --seed 100
"""

import argparse
import time

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import expit

import rootstar as rs


def model(family, groups, y):
    mean, sd = numpyro.sample("Intercept", dist.Normal(0, 5)), numpyro.sample("sd_g", dist.HalfNormal(2))
    count = int(groups.max()) + 1
    predictor = mean + sd * numpyro.sample("z", dist.MultivariateNormal(0, scale_tril=np.eye(count)))[groups]
    numpyro.sample(
        "y", dist.Poisson(jnp.exp(predictor)) if family == "poisson" else dist.Bernoulli(logits=predictor), obs=y
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    rng, errors, covered = np.random.default_rng(parser.parse_args().seed), [], []
    for family, size in (("poisson", 2), ("binomial", 6)):
        for count in (10, 20, 30):
            start, groups = time.process_time(), np.arange(size * count) // size
            predictor = (0.3 + rng.normal(size=count))[groups]
            y = rng.poisson(np.exp(predictor)) if family == "poisson" else rng.binomial(1, expit(predictor))
            fit = rs.from_numpyro(model, family, groups, y, latent="z", rng=rng)
            exact = rs.fit("y ~ (1 | g)", {"y": y, "g": groups}, family=family)
            for name in fit.names:
                truth, curve = exact.infer(name).likelihood(), fit.infer(name).likelihood()
                values = np.linspace(*truth.interval(), 14)
                errors.append(np.abs(curve(values) - truth(values)))
                covered.append(errors[-1] <= curve.error(values))
            print(f"{family}, {count} effects: {time.process_time() - start:.0f} s. {fit.notes[0]}", flush=True)
    largest = np.max(errors, axis=1)
    print(f"{len(errors)} curves. Largest error: median {np.median(largest):.3f}, worst {largest.max():.3f}.")
    print(f"The bands covered {np.mean(covered):.1%} of the points, and at worst {np.mean(covered, axis=1).min():.0%}.")


if __name__ == "__main__":
    main()
