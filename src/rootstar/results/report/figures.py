"""The report's pictures, as data addresses."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.figure import Figure

from rootstar.plotting import side_by_side

# The browser draws the text, so names in any script show. A fixed salt makes the page the same on every run.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "rootstar", "font.size": 10, "text.parse_math": False}


class Picture(NamedTuple):
    address: str
    result: Any
    """What its plot returned."""


def drawn(plot: Callable[..., Any], size: tuple[float, float] = (4.6, 3.1)) -> Picture:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size, layout="constrained")
        result = plot(ax=side_by_side(figure)[0])
        figure.savefig(picture := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
    return Picture(f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}", result)
