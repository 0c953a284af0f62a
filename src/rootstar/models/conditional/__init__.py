"""Counts given the total of each stratum, which removes the strata's own levels from the likelihood."""
