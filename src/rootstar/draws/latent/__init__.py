"""Likelihoods with latent variables integrated out, from the model's own sampler and Fisher's identity."""
