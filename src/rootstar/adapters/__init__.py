"""Fits from models that were written for other libraries."""
