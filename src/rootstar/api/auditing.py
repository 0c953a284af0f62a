"""The coverage of an interest's limits."""

from rootstar.api.frequentist import Frequentist


class Auditing(Frequentist):
    """The part of `Inference` that simulates."""
