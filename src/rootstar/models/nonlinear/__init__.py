"""Regression whose mean or variance is an expression in named parameters."""
