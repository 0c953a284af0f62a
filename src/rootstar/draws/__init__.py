"""Likelihoods and posteriors recovered from MCMC output."""
