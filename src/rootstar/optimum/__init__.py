"""One batched Newton solver, for free and constrained fits, with a status for each row."""
