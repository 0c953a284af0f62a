"""Ready-made priors. Each is a density in the parameters as they are named, and flat in those that it leaves out.

A list of priors stands for their product, as in `[rs.priors.log_flat("sigma"), {"dose": stats.norm(0, 1)}]`.
"""

from rootstar.priors.ready import (
    common_mean,
    gamma_precision,
    hierarchical,
    log_flat,
    normal,
    on_interest,
    power,
    weakly_informative,
)

__all__ = [
    "common_mean",
    "gamma_precision",
    "hierarchical",
    "log_flat",
    "normal",
    "on_interest",
    "power",
    "weakly_informative",
]
