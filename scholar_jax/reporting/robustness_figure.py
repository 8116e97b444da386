"""The figure of a robustness check: each effect in the model and in its refits."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scholar_jax.reporting.canvas import COLOURS, GREY, Chart, apply_chart_style, create_row_chart, shorten_text

_MAX_ROWS = 100


@apply_chart_style
def draw_robustness_figure(table: pd.DataFrame, titles: Sequence[str] | None = None) -> Chart:
    """Draw each effect size with its interval, and below it a dot for each refit.

    Args:
        table: A result of `check_effect_robustness`. The 100 effects with the smallest p-values are drawn.
        titles: A label for each topic number; by default the number.

    Returns:
        The figure.
    """
    original, refits = table[table["is_original"]], table[~table["is_original"]]
    plotted = (
        original.sort_values("p_value").head(_MAX_ROWS).sort_values(["term", "effect_size"], ascending=[True, False])
    )
    terms, sizes = plotted["term"].unique(), sorted(refits["num_topics"].unique())
    labels = [shorten_text(titles[topic] if titles else f"Topic {topic}", 36) for topic in plotted["topic"]]
    if len(terms) > 1:
        labels = [f"{label}: {shorten_text(term, 36)}" for label, term in zip(labels, plotted["term"], strict=True)]
    title = f"{shorten_text(terms[0], 50) if len(terms) == 1 else 'Effects'} in refitted models"
    if len(plotted) < len(original):
        title += f" (the {len(plotted)} of {len(original):,} smallest p-values)"
    figure, panels = create_row_chart(labels, title, "Effect size (a hollow dot has another conclusion than the model)")
    for axes, span in panels:
        rows = plotted[span].assign(y=lambda rows: np.arange(len(rows)))
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.hlines(rows["y"] - 0.17, rows["effect_size_low"], rows["effect_size_high"], "black", linewidth=1)
        handles = axes.plot(rows["effect_size"], rows["y"] - 0.17, "s", color="black", markersize=3)
        dots = refits.merge(rows[["topic", "term", "y"]])
        for index, num_topics in enumerate(sizes):
            color, of_size = COLOURS[index % len(COLOURS)], dots[dots["num_topics"] == num_topics]
            for is_same in (False, True):
                points = of_size[of_size["same_conclusion"] == is_same]
                style: dict = {"color": color, "markerfacecolor": color if is_same else "none", "markeredgewidth": 0.7}
                lines = axes.plot(points["effect_size"], points["y"] + 0.2, "o", alpha=0.8, markersize=3.5, **style)
            handles += lines
    names = ["The model, with its interval", *(f"{num_topics} topics" for num_topics in sizes)]
    figure.legend(handles, names, loc="outside lower center", ncols=min(len(names), 5))
    return figure
