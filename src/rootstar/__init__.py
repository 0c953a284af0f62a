"""Accurate likelihood inference from small samples."""
