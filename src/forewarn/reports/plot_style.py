"""The style that all plots share, and their conversion to data URIs."""

import base64
import io
from typing import Any

from matplotlib.figure import Figure

# The Okabe-Ito palette, which stays distinguishable under color blindness.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GUIDE_LINE_STYLE: dict[str, Any] = {"color": "#8a929b", "linestyle": ":", "linewidth": 1.0}
PLOT_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.size": 10,
    "date.converter": "concise",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 9,
}


def encode_svg_data_uri(figure: Figure) -> str:
    """Return `figure` as an SVG data URI, without metadata so that it is reproducible."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
