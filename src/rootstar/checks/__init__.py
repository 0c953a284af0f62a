"""Whether a model fits its data: statistics of the residuals, and their p-values."""
