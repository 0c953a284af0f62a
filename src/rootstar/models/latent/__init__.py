"""The marginal likelihood of a model with continuous latent variables."""
