"""Concept 6, Study: simulate or enumerate data sets, and run the same inference on each."""
