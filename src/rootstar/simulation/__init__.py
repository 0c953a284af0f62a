"""Simulated or enumerated data sets, and the workers that fit them."""
