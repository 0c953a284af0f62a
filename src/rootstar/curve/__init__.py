"""From the interest's position to a normal score or a log-likelihood, and back to sets."""
