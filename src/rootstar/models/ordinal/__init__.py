"""The cumulative link model for ordered categories."""
