"""Frequentist likelihoods recovered from MCMC output."""

from rootstar.draws.recover import from_draws
from rootstar.draws.result import DrawsInference

__all__ = ["DrawsInference", "from_draws"]
