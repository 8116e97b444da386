"""What all figures share: their style, their handling of text, and layouts that hold any number of topics."""

import io
import math
import os
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text

from scholar_jax.io.names import escape_control_characters
from scholar_jax.reporting.fonts import BASE_FONT, add_new_fonts, find_font_families, use_compact_font

# Okabe and Ito's colours, which colour-blind readers can distinguish.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#F0E442")
GREY = "#666666"
ROW_HEIGHT, MAX_ROWS_PER_COLUMN = 0.2, 50
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # an automatic position is computed again in each draw
    "figure.labelsize": 8,
    "figure.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "legend.frameon": False,
    "text.usetex": False,
    "text.parse_math": False,
}
_SAVING_STYLE: dict[Any, Any] = {
    "figure.autolayout": False,  # this and the next would replace a layout engine of None
    "figure.constrained_layout.use": False,
    "text.hinting": "no_hinting",  # hinting is slow, and vector formats have none
}
_PNG_COMPRESSION_LEVEL = 3
Arguments = ParamSpec("Arguments")


class Chart(Figure):
    """A figure that needs no pyplot: it shows itself in a notebook, and saves text that journals accept."""

    font_type = 42  # TrueType; many journals refuse Type 3

    def savefig(self, fname: Any, **options: Any) -> None:  # type: ignore[override]
        """Save the figure to `fname` with its PDF font type. `options` go to matplotlib's `savefig`."""
        with mpl.rc_context({"pdf.fonttype": self.font_type}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")  # `find_font_families` has warned already
            super().savefig(fname, **options)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[misc]
        if self.font_type != Chart.font_type:  # its fallback fonts may be registered only in the process that drew it
            add_new_fonts()

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=110)
        return buffer.getvalue()


def apply_chart_style(draw: Callable[Arguments, Chart]) -> Callable[Arguments, Chart]:
    """Run `draw` in the package's style, then escape panels text and assign fonts that have its characters."""

    @wraps(draw)
    def draw_styled(*args: Arguments.args, **options: Arguments.kwargs) -> Chart:
        with mpl.rc_context(_STYLE):
            figure = draw(*args, **options)
            texts = figure.findobj(Text)
        for text in texts:
            text.set_text(escape_control_characters(text.get_text()))
        families = find_font_families("".join(text.get_text() for text in texts))
        for text in texts:
            text.set_fontfamily(families)
        if families != [BASE_FONT]:  # CJK fonts have PostScript outlines, which are not valid as TrueType
            figure.font_type = 3
        return figure

    return draw_styled


def create_chart(width: float, height: float, title: str = "") -> Chart:
    """Return an empty chart of `width` by `height` inches, with the heading `title`."""
    figure = Chart(figsize=(width, height), layout="constrained")
    if title:
        figure.suptitle(title, x=0.08 / width, ha="left")
    return figure


def shorten_text(text: Any, width: int) -> str:
    """Return `text` on one line, truncated to the width of about `width` Latin letters."""
    text = escape_control_characters(" ".join(str(text).split()))
    ends = np.cumsum([1.8 if ord(character) >= 0x2E80 else 1 for character in text])
    if not text or ends[-1] <= width:
        return text
    max_length = int(np.searchsorted(ends, width - 1, "right"))
    space = text.rfind(" ", 2 * max_length // 3, max_length + 1)  # cut between words, unless that drops a third
    return text[: space if space > 0 else max_length].rstrip(" ,") + "…"


def create_row_chart(
    labels: Sequence[str], title: str, x_label: str, width: float = 7
) -> tuple[Chart, list[tuple[Axes, slice]]]:
    """Create a chart with a row for each of `labels`, continued in further columns of `width` inches.

    Returns:
        The chart, headed `title`, and each column's axes, labelled `x_label`, with its slice of `labels`.
    """
    columns = math.ceil(len(labels) / MAX_ROWS_PER_COLUMN)
    length = math.ceil(len(labels) / columns)
    figure, parts = create_chart(width * columns, 1.15 + ROW_HEIGHT * max(length, 1.4 * min(length, 8)), title), []
    for column, axes in enumerate(figure.subplots(1, columns, sharex=True, squeeze=False)[0]):
        part = slice(column * length, (column + 1) * length)
        axes.set_yticks(range(len(labels[part])), list(map(escape_control_characters, labels[part])))
        axes.set(ylim=(length - 0.4, -0.6), xlabel=x_label)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x")
        parts.append((axes, part))
    return figure, parts


def create_panel_chart(
    titles: Sequence[str], title: str, height: float = 1.35, columns: int = 4
) -> tuple[Chart, list[Axes]]:
    """Return a chart headed `title` and its panels: one for each of `titles`, `height` inches tall, in `columns`."""
    columns = len(titles) if len(titles) <= columns else min(columns, math.ceil(len(titles) / 2))
    num_rows = math.ceil(len(titles) / columns)
    figure = create_chart(max(2.2 * columns, 5), 0.7 + height * num_rows, title)
    panels = [figure.add_subplot(num_rows, columns, index + 1) for index in range(len(titles))]
    for axes, text in zip(panels, titles, strict=True):
        axes.set_title(shorten_text(text, 29))
    return figure, panels


def add_legend(figure: Chart, names: Sequence[Any]) -> None:
    """Add a legend below `figure` that assigns `names` to the first colours."""
    handles = [Patch(color=colour) for colour in COLOURS[: len(names)]]
    labels = [shorten_text(name, 40) for name in names]
    figure.legend(handles, labels, loc="outside lower center", ncols=max(90 // (max(map(len, labels)) + 8), 1))


def save_figure(figure: Figure, stem: str | os.PathLike, formats: Sequence[str]) -> None:
    """Write `figure` to `stem` with the suffix of each of `formats`. The figure cannot be drawn again afterwards."""
    dpi = min(200, 6000 / max(figure.get_size_inches()))
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    figure.set_dpi(dpi)
    FigureCanvasAgg(figure)  # the layout and the PNG then share a renderer, which caches the sizes of texts
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if not axis.get_label_text():  # to position even an empty label, each draw measures every tick label
                axis.set_label_coords(0.5, 0.5)
    with mpl.rc_context(_SAVING_STYLE), use_compact_font(figure.findobj(Text)):
        if layout_engine := figure.get_layout_engine():
            layout_engine.execute(figure)
        figure.set_layout_engine(None)  # with any engine, even "none", `savefig` draws the figure twice
        for suffix in formats:
            options: Any = {"pil_kwargs": {"compress_level": _PNG_COMPRESSION_LEVEL}} if suffix == "png" else {}
            figure.savefig(f"{stem}.{suffix}", dpi=dpi, **options)
