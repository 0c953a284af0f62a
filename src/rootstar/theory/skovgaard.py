"""Skovgaard's (1996) approximation to phi, and the expected information, as sums over outcomes.

phi(theta) is the covariance, at the estimate, of the score there with the log-likelihood at theta. A model chooses the
outcomes: all of them, a quadrature, a sample or, for Severini's (1999) version, the observed units with weight 1.
Any axes in front are a batch.
"""

import numpy as np

from rootstar.numerics import Array


def weighted_scores(probabilities: Array, scores: Array) -> Array:
    """The centred scores (outcomes, p) times the probabilities, as (p, outcomes). Centring lessens any error."""
    scores = np.where(probabilities[..., None] > 0, scores, 0).mT
    return probabilities[..., None, :] * (scores - scores @ probabilities[..., None])


def score_covariance(weights: Array, scores: Array) -> Array:
    """From `weighted_scores` and any scores (outcomes, p). With the same scores it is the expected information."""
    return weights @ scores


def skovgaard_phi(weights: Array, logliks: Array, scores: Array) -> tuple[Array, Array]:
    """phi and its Jacobian, from `weighted_scores` at the estimate, and the outcomes' log-likelihoods and scores."""
    return (weights @ logliks[..., None])[..., 0], score_covariance(weights, scores)
