"""From a formula and a table to a design: terms, matrices, and the predictor at new values."""
