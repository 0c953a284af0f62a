"""Normal random effects of any structure on the location of any row-wise family."""
