"""The error bands of latent variables that are integrated by sampling, against adaptive quadrature.

Independent effects are written as one term, so that they form one unit although the answer is known.

python benchmarks/draws_latent.py --seed 100
"""

import argparse
import contextlib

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


def linked(rng):
    for family, size in (("poisson", 2), ("binomial", 6)):
        for count in (10, 20, 30):
            groups = np.arange(size * count) // size
            predictor = (0.3 + rng.normal(size=count))[groups]
            y = rng.poisson(np.exp(predictor)) if family == "poisson" else rng.binomial(1, expit(predictor))
            fit = rs.from_numpyro(model, family, groups, y, latent="z", rng=rng)
            yield fit, rs.fit("y ~ (1 | g)", {"y": y, "g": groups}, family=family)


def kinked_model(x, y, is_linked):
    b, scale = numpyro.sample("b", dist.Normal(0, 5).expand([2])), numpyro.sample("scale", dist.HalfNormal(2))
    effects = numpyro.sample("z", dist.Laplace(0, scale).expand([len(y)]))
    logs = dist.Poisson(jnp.exp(b[0] + b[1] * x + effects)).log_prob(y)
    numpyro.factor("y", logs.sum() if is_linked else logs)


def kinked(rng):
    for count in (15, 20, 30, 40):
        x = rng.normal(size=count)
        y = rng.poisson(np.exp(1 + 0.3 * x + rng.laplace(0, 0.6, count)))
        yield [rs.from_numpyro(kinked_model, x, y, each, latent="z", factors="likelihood", rng=rng) for each in (1, 0)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--kinks", action="store_true", help="Laplace effects, which are integrated out by MCMC")
    options, errors, covered, tails = parser.parse_args(), [], [], []
    for fit, exact in (kinked if options.kinks else linked)(np.random.default_rng(options.seed)):
        for name in fit.names:
            truth, curve = exact.infer(name).likelihood(), fit.infer(name).likelihood()
            values = np.linspace(*truth.interval(), 14)
            errors.append(np.abs(curve(values) - truth(values)))
            covered.append(errors[-1] <= curve.error(values))
        if options.kinks:
            with contextlib.suppress(rs.NotAvailableError):
                limits = fit.infer("scale").posterior(fit.prior).ppf([0.025, 0.975])
                tails.append(np.abs(100 * exact.infer("scale").posterior(exact.prior).cdf(limits) - [2.5, 97.5]).max())
        print(fit.notes[0], flush=True)
    if tails:
        print(f"{len(tails)} posteriors were answered. The worst tail was off by {max(tails):.2f} of a point.")
    largest = np.max(errors, axis=1)
    print(f"{len(errors)} curves. Largest error: median {np.median(largest):.3f}, worst {largest.max():.3f}.")
    print(f"The bands covered {np.mean(covered):.1%} of the points, and at worst {np.mean(covered, axis=1).min():.0%}.")


if __name__ == "__main__":
    main()
