"""What the integration needs to know of a factor of a prior, beside its density."""

import math
from typing import Any, NamedTuple


class Traits(NamedTuple):
    """The defaults are those of a function about which nothing is known."""

    names: tuple[str, ...] = ()
    """The parameters that it is a density for."""
    is_proper: bool = False
    is_opaque: bool = True
    """Whether it may have an edge or a mode that `support` and `centre` do not show."""
    is_normal: bool = False
    """Whether its logarithm is a parabola, which shows from afar where its peak is."""
    is_separable: bool = False
    """Whether it is a product of densities for one number each."""
    support: tuple[Any, Any] = (-math.inf, math.inf)
    centre: Any = math.nan
    """An ordinary value, where it may make a mode. Like the support, one number or one for each scalar of `names`."""
    peaks: tuple[float, ...] = ()
    """Where a density for one number is known to peak, however narrowly, if it may do so more than once."""
    poles: tuple[str, ...] = ()
    """Parameters at whose meeting it may be infinite."""


NORMAL = Traits(is_proper=True, is_opaque=False, is_normal=True, is_separable=True)
