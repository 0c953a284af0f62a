"""Independent rows from one family, with linear predictors."""
