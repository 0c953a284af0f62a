"""A logistic mixed model written in NumPyro, checked against adaptive quadrature."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import rootstar as rs

data = rs.datasets.bacteria()
X = pd.get_dummies(data[["trt", "week"]].astype(str), drop_first=True).assign(one=1).to_numpy(float)
child, present = pd.factorize(data["ID"])[0], (data["y"] == "y").to_numpy(int)


def model():
    b = numpyro.sample("b", dist.Normal(0, 10).expand([X.shape[1]]))
    sd = numpyro.sample("sd", dist.HalfNormal(5))
    z = numpyro.sample("z", dist.Normal().expand([child.max() + 1]))
    numpyro.sample("y", dist.Bernoulli(logits=X @ b + sd * z[child]), obs=present)


sd = rs.from_numpyro(model, latent=["z"]).infer("sd")
print(sd)

exact = rs.fit("y ~ trt + C(week) + (1 | ID)", data, family="binomial").infer("sd_ID")
for kind in ("profile", "modified"):
    truth = exact.likelihood(kind)
    values = np.linspace(*truth.interval(), 41)
    print(f"Largest error in the {kind} likelihood: {np.abs(sd.likelihood(kind)(values) - truth(values)).max():.3f}")
