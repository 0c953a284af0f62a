"""Posteriors of one interest: priors, the integration over the nuisance parameters, and Reid and Sun's formula."""
