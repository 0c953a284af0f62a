"""Models that users write themselves, as a log-likelihood or as a SciPy distribution."""
