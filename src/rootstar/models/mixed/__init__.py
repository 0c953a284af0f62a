"""Models with random effects or correlated errors."""
