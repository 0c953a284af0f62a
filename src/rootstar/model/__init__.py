"""Concept 1, Model: a batch of data sets with their log-likelihood, derivatives, simulator and local phi."""
