"""The figure of a search: each measure against the number of topics."""

from matplotlib.ticker import NullLocator

from scholar_jax.analysis.comparison import Comparison
from scholar_jax.reporting.canvas import COLOURS, GREY, Chart, apply_chart_style, create_chart

_MEASURES = {
    "completion_perplexity": "Completion perplexity (lower is better)",
    "npmi": "Coherence (NPMI)",
    "diversity": "Diversity",
    "stability": "Stability",
    "coverage": "Coverage of the median topic",
    "lowest_coverage": "Lowest coverage",
}
_MAX_TICKS = 10


@apply_chart_style
def search_figure(comparison: Comparison) -> Chart:
    """Draw a dot for each fit of `comparison`, a line through the means, and the recommended number of topics."""
    table, fits, best = comparison.table, comparison.fits, comparison.recommendation.num_topics
    minimums = {"diversity": comparison.options.min_diversity, "stability": comparison.options.min_stability}
    ticks = table.num_topics[:: -(-len(table) // _MAX_TICKS)]
    figure = create_chart(6.5, 6.4, f"Recommended: {best} topics")
    for axes, (name, title) in zip(figure.subplots(3, 2, sharex=True).flat, _MEASURES.items(), strict=True):
        axes.axvline(best, color=COLOURS[1], linewidth=0.8)
        axes.plot(table.num_topics, table[name], color=COLOURS[0])
        axes.plot(fits.num_topics, fits[name], "o", color=COLOURS[0], alpha=0.5, markeredgewidth=0)
        if name in minimums:
            axes.axhline(minimums[name], color=GREY, linewidth=0.6, linestyle=":")
            axes.set_ylim(0, 1.04)
        axes.set(title=title, xscale="log")
        axes.set_xticks(ticks, map(str, ticks))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid(axis="y")
    figure.supxlabel("Number of topics (a dot for each seed)")
    return figure
