"""The concrete models, each with its builder."""
