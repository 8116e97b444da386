"""A model's figures, each a matplotlib `Figure`."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator, PercentFormatter

from scholar_jax.analysis.embeddings import list_embedded_covariates, project_embeddings
from scholar_jax.analysis.topic_words import check_active_topics, list_top_words, list_topic_labels
from scholar_jax.analysis.wording import build_covariate_words, build_topic_wording, choose_covariates
from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.io.names import find_column, format_list
from scholar_jax.metadata.encodings import LabelEncoding
from scholar_jax.reporting.canvas import (
    COLOURS,
    GREY,
    ROW_HEIGHT,
    Chart,
    add_legend,
    apply_chart_style,
    create_chart,
    create_panel_chart,
    create_row_chart,
    shorten_text,
)
from scholar_jax.reporting.dendrogram import build_dendrogram
from scholar_jax.workflows.report_regressions import format_level

Topics = Sequence[Any] | None
_LIGHT_GREY = "#9aa3ad"
_MAX_TERMS = 3  # that fit in one row
_EMBEDDING_SIZE = 4.5, 3.6  # the inches that an embedding's points span, at least
_DIRECTIONS = (0, 1), (0, -1), (1, 0), (-1, 0), (0.7, 1), (-0.7, 1), (0.7, -1), (-0.7, -1)
_MEASURES = {  # the columns, the factor applied to them, and the axis label
    "estimate": (["estimate", "ci_low", "ci_high"], 100, "Difference in share, percentage points"),
    "effect_size": (["effect_size", "effect_size_low", "effect_size_high"], 1, "Effect size, standard deviations"),
}
_LOSS_TITLES = {"words": "Words", "kl": "KL divergence", "labels": "Labels", "penalties": "Penalties"}


def _draw_intervals(axes: Axes, values: np.ndarray, positions: np.ndarray, colours: np.ndarray) -> None:
    """Draw `values`, (rows, 3), as an estimate and its two limits. An estimate without an interval is hollow."""
    estimate, low, high = values.T
    has_interval = np.isfinite(low)
    axes.hlines(positions[has_interval], low[has_interval], high[has_interval], list(colours[has_interval]), lw=1.2)
    fill = np.where(has_interval, colours, "white")
    axes.scatter(estimate, positions, 14, fill, edgecolors=list(colours), linewidths=0.9, zorder=3)


def _limit_word_lists(table: pd.DataFrame, n: int, max_levels: int) -> pd.DataFrame:
    """Keep `n` words of each list in `table`, and the `max_levels` levels that have the most words."""
    if table["covariate"].nunique() != 1:
        raise ScholarError(f"table must hold one covariate, not {format_list(table['covariate'].unique().tolist())}.")
    lists = {
        name: [(values.split() if isinstance(values, str) else values)[:n] for values in table[name]]
        for name in ("words", "ratios")
    }
    table = table.assign(words=lists["words"], ratios=[list(map(float, ratios)) for ratios in lists["ratios"]])
    levels = table["words"].map(len).groupby(table["level"], sort=False).sum().nlargest(max_levels).index
    return table[table["level"].isin(levels)]


def _set_x_ticks(axes: Axes, values: pd.Series) -> None:
    """Limit the x ticks of `axes`, which show `values`, to a number that fits a small panel."""
    if values.dtype.kind == "M":
        locator = dates.AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, show_offset=False))
    else:
        whole = values.dtype.kind != "f" or bool((values % 1 == 0).all())
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=whole, steps=[1, 2, 5, 10]))


def _label_points(axes: Axes, points: np.ndarray, labels: Sequence[str]) -> None:
    """Put `labels` at the nearest free positions to `points`, with a line if far. Omit those that do not fit."""
    inches = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-12) * _EMBEDDING_SIZE
    boxes = np.column_stack([inches, np.full(inches.shape, 0.035)])  # centres, and half sizes
    for index in np.argsort(-np.linalg.norm(inches - inches.mean(axis=0), axis=1))[:300]:
        half = np.array([0.029 * len(labels[index]) + 0.02, 0.055])
        for gap, direction in itertools.product((0.04, 0.14, 0.26), _DIRECTIONS):
            offset = np.multiply(direction, half + gap)
            centre = inches[index] + offset
            inside = centre[0] - half[0] > -0.35 and centre[0] + half[0] < _EMBEDDING_SIZE[0] + 0.35
            if inside and (np.abs(boxes[:, :2] - centre) > boxes[:, 2:] + half).any(axis=1).all():
                boxes = np.vstack([boxes, [*centre, *half]])
                line = {"arrowstyle": "-", "color": _LIGHT_GREY, "linewidth": 0.5, "shrinkA": 0} if gap > 0.1 else None
                style: dict[str, Any] = {"ha": "center", "va": "center", "size": 7, "textcoords": "offset points"}
                axes.annotate(labels[index], tuple(points[index]), tuple(72 * offset), arrowprops=line, **style)
                break


@dataclasses.dataclass(frozen=True)
class Figures:
    """`Scholar.plot`. The parameter `topics` selects topics by number."""

    fitted: FittedModel

    def _select_topics(self, topics: Topics) -> list[int]:
        if topics is None:
            topics = np.flatnonzero(self.fitted.active_topics).tolist()
        selected = np.atleast_1d(np.array(topics, object)).tolist()
        check_active_topics(self.fitted, selected)
        if not selected:
            raise ScholarError("There are no topics to draw.")
        return list(dict.fromkeys(selected))

    def _list_titles(self, topics: Sequence[Any], words: int = 3, width: int = 40) -> list[str]:
        """Return a title for each of `topics`; that of a group of topics is its name."""
        labels: dict[Any, str] = dict(enumerate(list_topic_labels(self.fitted, words)))
        return [shorten_text(labels.get(topic, topic), width) for topic in topics]

    def _select_rows(self, table: pd.DataFrame, key: str, topics: Topics, source: str) -> pd.DataFrame:
        if not {"topic", key, "estimate", "ci_low", "ci_high"} <= set(getattr(table, "columns", ())):
            raise ScholarError(f"This figure draws the table that {source} returns.")
        selected = table["topic"].unique() if topics is None else np.atleast_1d(np.array(topics, object))
        if missing := [topic for topic in selected if topic not in set(table["topic"])]:
            raise ScholarError(f"The table has no topic {format_list(missing)}.")
        if not len(selected):
            raise ScholarError("There are no topics to draw.")
        return table[table["topic"].isin(selected)]

    @apply_chart_style
    def topics(
        self,
        topics: Topics = None,
        *,
        n: int = 7,
        ranking: str = "default",
        mean_over: str = "documents",
        table: pd.DataFrame | None = None,
    ) -> Chart:
        """Draw each topic's share as a bar, beside its words.

        Args:
            topics: The topics to draw; by default the active ones.
            n: The number of words.
            ranking: The ranking of the words.
            mean_over: "documents", or "tokens" to weight documents by their length.
            table: The shares to draw, with the columns of `Scholar.topics`; by default those of the training corpus.
        """
        key = {"documents": "share", "tokens": "token_share"}.get(mean_over, "")
        shares = self.fitted.summary if table is None else table.set_index("topic")
        if key not in shares:
            raise ScholarError(f'mean_over must be "documents" or, in a version 2 model, "tokens", not {mean_over!r}.')
        share, words = shares[key], list_top_words(self.fitted, n, ranking)
        order = sorted(self._select_topics(topics), key=lambda topic: -share[topic])
        names = self.fitted.topic_names or ("",) * len(words)
        titles = [shorten_text(f"{topic}: {names[topic]}" if names[topic] else topic, 32) for topic in order]
        figure, parts = create_row_chart(
            titles, "Topics", "Mean share of a document" if key == "share" else "Share of all tokens"
        )
        largest = share[order].max()
        for axes, part in parts:
            axes.barh(range(len(order[part])), share[order[part]], 0.62, color=COLOURS[0])
            for position, topic in enumerate(order[part]):
                text = shorten_text(", ".join(words[topic]), 58 if self.fitted.topic_names else 74)
                axes.text(share[topic] + 0.04 * largest, position, text, va="center").set_in_layout(False)
            ticks = MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, largest)
            axes.set(xticks=[tick for tick in ticks if tick <= 1.2 * largest], xlim=(0, 3.2 * largest))
            axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
            axes.spines["bottom"].set_bounds(0, max(largest, *axes.get_xticks()))
            axes.xaxis.label.set(x=0, horizontalalignment="left")
            axes.grid(False, axis="x")
        return figure

    @apply_chart_style
    def dendrogram(self, topics: Topics = None, *, n: int = 5) -> Chart:
        """Draw the hierarchical clustering of `topics` by their word distributions, labelled with `n` words each."""
        tree = build_dendrogram(self.fitted, self._select_topics(topics))
        if len(tree.topics) < 2:
            raise ScholarError(f"A dendrogram needs at least 2 active topics, not {len(tree.topics)}.")
        figure = create_chart(7, 1.2 + 0.9 * ROW_HEIGHT * len(tree.topics), "Topics, clustered by their words")
        axes = figure.add_subplot(xlabel="Cosine distance (average linkage)")
        axes.add_collection(LineCollection(list(tree.links), colors=COLOURS[0], linewidths=1.1))
        axes.set_yticks(range(len(tree.topics)), self._list_titles(tree.topics, n, 56))
        axes.set(xlim=(0, 1.03 * max(tree.merges[-1][2], 1e-3)), ylim=(len(tree.topics) - 0.4, -0.6))
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x")
        return figure

    @apply_chart_style
    def effects(
        self,
        table: pd.DataFrame,
        terms: Sequence[str] | str | None = None,
        topics: Topics = None,
        *,
        title: str = "",
        measure: str = "estimate",
        confidence: float = 0.95,
    ) -> Chart:
        """Draw effects or contrasts with their intervals, sorted by the first term.

        Args:
            table: A result of `effects` or `regression(...).contrasts`.
            terms: Up to three of its terms; by default all but the intercept.
            topics: The topics to draw; by default all in `table`.
            title: The heading.
            measure: "estimate" for percentage points, or "effect_size" for standard deviations.
            confidence: With one term, topics are grey unless their adjusted p-value is below 1 - `confidence`.
        """
        table = self._select_rows(table, "term", topics, "`effects` or `contrasts`")
        if measure not in _MEASURES or measure not in table:
            raise ScholarError(f'measure must be "estimate" or "effect_size", and a column of table, not {measure!r}.')
        known = [term for term in table["term"].unique() if term != "Intercept"]
        terms = known if terms is None else [find_column(known, term, "term") for term in np.atleast_1d(terms).tolist()]
        if not 0 < len(terms) <= _MAX_TERMS:
            raise ScholarError(f"Choose up to {_MAX_TERMS} `terms` to draw, among {format_list(known)}.")
        columns, factor, x_label = _MEASURES[measure]
        by_term = [table[table["term"] == term].set_index("topic") for term in terms]
        order, is_single = by_term[0][measure].sort_values(ascending=False).index, len(terms) == 1
        heading = shorten_text(title or (terms[0] if is_single else "Effects on topic shares"), 80)
        if is_single and {"reference", "value"} <= set(table):
            low, high = (shorten_text(format_level(by_term[0][x].iloc[0]), 22) for x in ("reference", "value"))
            x_label += f"\nBelow 0: higher for {low}. Above 0: higher for {high}."
        figure, parts = create_row_chart(self._list_titles(order), heading, x_label, 6.5)
        figure.set_figheight(figure.get_figheight() * (1 + 0.2 * (len(terms) - 1)))
        has_p_values = "p_adjusted" in table
        for axes, part in parts:
            axes.axvline(0, color=GREY, linewidth=0.8)
            for index, rows in enumerate(term.reindex(order[part]) for term in by_term):
                excludes_zero = (rows["ci_low"] > 0) | (rows["ci_high"] < 0)
                is_significant = rows["p_adjusted"] < 1 - confidence if has_p_values else excludes_zero
                positions = np.arange(len(rows)) + 0.26 * (index - (len(terms) - 1) / 2)
                colours = np.where(~is_significant & is_single, _LIGHT_GREY, COLOURS[index])
                _draw_intervals(axes, factor * rows[columns].to_numpy(float), positions, colours)
        notes = [f"Grey: adjusted p ≥ {1 - confidence:.3g}" if has_p_values else "Grey: the interval holds 0"]
        notes = notes * is_single + ["Hollow: no interval"] * any(term["ci_low"].isna().any() for term in by_term)
        parts[0][0].set_title(". ".join(notes), color=GREY)
        if not is_single:
            add_legend(figure, terms)
        return figure

    @apply_chart_style
    def curves(self, table: pd.DataFrame, topics: Topics = None, *, title: str = "", x_label: str = "") -> Chart:
        """Draw a panel for each of `topics` in `table`, from `regression(...).curve`, under `title` and `x_label`."""
        table = self._select_rows(table, "value", topics, "`regression(...).curve(...)`")
        groups = table["group"].unique().tolist() if "group" in table else []
        if len(groups) > len(COLOURS):
            raise ScholarError(f"{len(groups)} groups are too many to tell apart. Keep the rows of {len(COLOURS)}.")
        by_topic = dict(list(table.groupby("topic", sort=False)))
        columns, continuous = max(4, math.isqrt(len(by_topic) // 2)), table["value"].dtype.kind in "iufM"
        figure, panels = create_panel_chart(
            self._list_titles(list(by_topic)), shorten_text(title, 80), 2.4 if len(by_topic) < 3 else 1.35, columns
        )
        for axes, topic_rows in zip(panels, by_topic.values(), strict=True):
            for index, curve in enumerate(
                [topic_rows[topic_rows["group"] == group] for group in groups] or [topic_rows]
            ):
                x, style = curve["value"], {"color": COLOURS[index]}
                if continuous:
                    axes.fill_between(x, curve["ci_low"], curve["ci_high"], alpha=0.18, linewidth=0, **style)  # type: ignore[arg-type]
                    axes.plot(x, curve["estimate"], **style)  # type: ignore[arg-type]
                    # A line does not draw a point between two gaps.
                    isolated = curve[curve["estimate"].shift(1).isna() & curve["estimate"].shift(-1).isna()]
                    if len(isolated := isolated.dropna(subset="estimate")):
                        axes.vlines(isolated["value"], isolated["ci_low"], isolated["ci_high"], COLOURS[index])
                        axes.scatter(isolated["value"], isolated["estimate"], 10, COLOURS[index], clip_on=False)
                    axes.margins(x=0)
                    _set_x_ticks(axes, x)
                else:
                    positions = np.arange(len(x)) + 0.5 * (index - max(len(groups) - 1, 0) / 2) / max(len(groups), 1)
                    axes.vlines(positions, curve["ci_low"], curve["ci_high"], COLOURS[index])
                    axes.plot(positions, curve["estimate"], "o", color=COLOURS[index])
                    axes.set_xticks(range(len(x)), [shorten_text(level, 14) for level in x], rotation=90 * (len(x) > 2))
                    axes.set_xlim(-0.6, len(x) - 0.4)
            axes.set_ylim(bottom=0)
            axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
            axes.grid(axis="y")
        figure.supylabel("Mean share")
        num_upper_panels = len(panels) - panels[0].get_gridspec().ncols  # type: ignore[union-attr]
        if table.groupby("value").size().nunique() == 1:  # every panel has the same values
            for axes in panels[:num_upper_panels]:
                axes.tick_params(labelbottom=False)
        for axes in panels[num_upper_panels:]:
            axes.set_xlabel(shorten_text(x_label, 28))
        if groups:
            add_legend(figure, groups)
        return figure

    def _get_label(self, name: str | None) -> LabelEncoding:
        labels = {label.name: label for label in self.fitted.metadata.labels}
        if not labels:
            raise ScholarError("This model has no labels.")
        return labels[find_column(labels, name, "label") if name else next(iter(labels))]

    @apply_chart_style
    def labels(self, label: str | None = None, topics: Topics = None) -> Chart:
        """Draw the paper's Figure 2: the prediction of `label` in a document of each of `topics` alone."""
        encoding, selected = self._get_label(label), np.array(self._select_topics(topics))
        values, name = self.fitted.predict_labels_by_topic()[encoding.name][selected], shorten_text(encoding.name, 30)
        classes, exclusive = encoding.classes, encoding.kind == "categorical"
        single, stacked = len(classes) <= 1 + exclusive, exclusive and len(classes) <= len(COLOURS)
        order = np.argsort(-values[:, -1]) if single else np.lexsort((-values.max(axis=1), values.argmax(axis=1)))
        values, titles = values[order], self._list_titles(selected[order].tolist(), 5, 48)
        axis = (
            f"p({name}{f' = {shorten_text(classes[-1], 30)}' if single else ''} | topic)" if classes else f"Mean {name}"
        )
        figure, parts = create_row_chart(titles, f"Predicted {name}, by topic", axis)
        average, class_indices = (encoding.frequencies or [encoding.mean])[-1], np.argsort(encoding.frequencies)[-30:]
        for axes, part in parts:
            block, positions = values[part], np.arange(len(values[part]))
            if single:
                colours = np.where(block[:, -1] < average, COLOURS[1], COLOURS[0]).tolist()
                axes.hlines(positions, average, block[:, -1], colours, linewidth=1)
                axes.scatter(block[:, -1], positions, 18, colours, zorder=3, clip_on=False)
                axes.axvline(average, color=GREY, linewidth=0.8, linestyle="--")
                axes.set_title("Dashed: the average in the training documents", color=GREY)
            elif stacked:
                for index, width in enumerate(block.T):
                    axes.barh(positions, width, 0.72, block[:, :index].sum(axis=1), color=COLOURS[index])
            else:  # the 30 most frequent classes
                edges = np.arange(len(class_indices) + 1) - 0.5, np.arange(len(block) + 1) - 0.5
                mesh = axes.pcolormesh(*edges, block[:, np.sort(class_indices)], cmap="Blues", vmin=0, vmax=1)
                names = [shorten_text(classes[index], 24) for index in np.sort(class_indices)]
                axes.set_xticks(
                    range(len(class_indices)), names, rotation=90 * (max(map(len, names)) * len(names) > 32)
                )
                axes.set_xlabel("")
            if classes and (single or stacked):
                axes.set_xlim(0, 1)
                axes.xaxis.set_major_formatter(PercentFormatter(1))
        if not (single or stacked):
            figure.set_figheight(figure.get_figheight() + 1.2)
            figure.colorbar(mesh, ax=axes, label=axis, shrink=0.6)
        elif not single:
            add_legend(figure, classes)
        return figure

    @apply_chart_style
    def covariate(
        self, covariate: str | None = None, *, n: int = 12, most_levels: int = 12, table: pd.DataFrame | None = None
    ) -> Chart:
        """Draw the words that each level of a covariate favours, and their ratios.

        Args:
            covariate: The covariate; by default the first.
            n: The maximum number of words for each level.
            most_levels: The maximum number of levels.
            table: Tested word lists of one covariate, as in covariate_words.csv. By default the figure shows the
                model's own lists, and is marked as not tested.
        """
        is_tested = table is not None
        if table is None:
            name = choose_covariates(self.fitted, covariate)[0].name
            table = build_covariate_words(self.fitted, name, n, most_levels=most_levels)
        table = _limit_word_lists(table, n, most_levels)
        heading = f"Wording by {shorten_text(table['covariate'].iloc[0], 40)}"
        figure, panels = create_panel_chart(table["level"].tolist(), heading, 0.5 + 0.16 * n)
        largest = max((ratio for ratios in table["ratios"] for ratio in ratios), default=2)
        for index, (axes, words, ratios) in enumerate(zip(panels, table["words"], table["ratios"], strict=True)):
            order, colour = np.argsort(ratios)[::-1], COLOURS[index if len(table) <= len(COLOURS) - 1 else 0]
            axes.barh(range(len(words)), np.array(ratios)[order] - 1, 0.62, 1, color=colour)
            axes.set_yticks(range(len(words)), [shorten_text(words[word], 18) for word in order])
            axes.set(ylim=(n - 0.4, -0.6), xlim=(1, 1.03 * largest))
            axes.tick_params(axis="y", length=0)
            axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}×")
            if not words:
                axes.text(0.5, 0.5, "None", ha="center", color=GREY, transform=axes.transAxes)
        figure.supxlabel(
            "Rate, against the other documents with the same topics (significant differences only)"
            if is_tested
            else "Probability, against the average document with the same topics (not tested)"
        )
        return figure

    @apply_chart_style
    def wording(
        self,
        covariate: str | None = None,
        topics: Topics = None,
        *,
        n: int = 7,
        most_levels: int = 4,
        table: pd.DataFrame | None = None,
    ) -> Chart:
        """Draw the paper's Table 3: under each of `topics`, the words that each level favours in it.

        `covariate`, `n`, `most_levels` and `table` are as in `covariate`, with a `table` as in topic_wording.csv.
        """
        selected, is_tested = self._select_topics(topics), table is not None
        if table is None:
            name = choose_covariates(self.fitted, covariate)[0].name
            table = build_topic_wording(self.fitted, name, n, most_levels=most_levels)
        table = _limit_word_lists(table, n, most_levels)
        name, suffix = table["covariate"].iloc[0], "significant differences only" if is_tested else "not tested"
        levels = table["level"].nunique()
        row_pitch, columns = levels + 1.5, math.ceil(len(selected) * (levels + 1.5) / 70)
        length = math.ceil(len(selected) / columns)
        heading = f"Wording by {shorten_text(name, 40)} within each topic ({suffix})"
        figure = create_chart(6.5 * columns, 0.5 + 0.8 * ROW_HEIGHT * row_pitch * length, heading)
        axes = figure.add_subplot(xlim=(0, columns), ylim=(row_pitch * length, 0))
        axes.set_axis_off()
        indent = 0.03 + 0.0125 * min(table["level"].str.len().max(), 18)
        for position, (topic, title) in enumerate(zip(selected, self._list_titles(selected, n, 90), strict=True)):
            x, y = position // length, position % length * row_pitch
            axes.hlines(y + 0.05, x, x + 0.97, "#d5d9de", linewidth=0.6)
            axes.text(x, y + 0.8, title, va="center", weight="bold")
            for index, row in enumerate(table[table["topic"] == topic].itertuples()):
                colour, words = COLOURS[index % (len(COLOURS) - 1)], shorten_text(", ".join(row.words) or "–", 80)
                axes.text(x + 0.015, y + 1.8 + index, shorten_text(row.level, 18), va="center", color=colour)
                axes.text(x + indent, y + 1.8 + index, words, va="center")
        for text in axes.texts:
            text.set_in_layout(False)
        return figure

    @apply_chart_style
    def embedding(self, covariate: str | None = None, *, n: int = 6) -> Chart:
        """Draw the paper's Figure 3: the embedding of the levels of `covariate`, with `n` words for each direction."""
        name = covariate or next(iter(list_embedded_covariates(self.fitted)), None)
        name = choose_covariates(self.fitted, name)[0].name
        table, ends = project_embeddings(self.fitted, name, n)
        points, ordered = table.to_numpy(float), table.index.dtype.kind in "iuf"
        if points.shape[1] == 1:
            points = np.column_stack([points, table.index if ordered else np.arange(len(points))])
        figure = create_chart(7, 5, f"Embedding of {shorten_text(name, 40)}")
        axes = figure.add_subplot(xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
        axes.margins(0.08)
        if ordered:
            axes.plot(*points.T, color="#d5d9de", linewidth=0.7, zorder=1)
            axes.scatter(points[:, 0], points[:, 1], 20, table.index, cmap="viridis", zorder=2)
        else:
            axes.scatter(points[:, 0], points[:, 1], 20, COLOURS[0])
        _label_points(axes, points, [shorten_text(level, 22) for level in table.index])
        sides = (-0.015, 0.5, "right", "center"), (1.015, 0.5, "left", "center")
        sides += (0.5, -0.02, "center", "top"), (0.5, 1.02, "center", "bottom")  # type: ignore[assignment]
        for words, (x, y, across, down) in zip(ends, sides, strict=False):
            text = ("\n" if down == "center" else ", ").join(shorten_text(word, 16) for word in words)
            axes.text(x, y, text, ha=across, va=down, transform=axes.transAxes, color=GREY, linespacing=1.5)
        return figure

    @apply_chart_style
    def training(self) -> Chart:
        """Draw each term of the loss per document by step, with the stages of training in sequence."""
        history = pd.DataFrame(self.fitted.history)
        terms = [term for term in _LOSS_TITLES if term in history and history[term].any()]
        if not terms:
            raise ScholarError("This model has no record of its training.")
        figure, panels = create_panel_chart([_LOSS_TITLES[term] for term in terms], "Training loss per document", 2)
        stages = dict(list(history.groupby("stage", sort=False)))
        starts = np.cumsum([0, *(stage["step"].max() for stage in stages.values())])
        for axes, term in zip(panels, terms, strict=True):
            for stage, start, colour in zip(stages.values(), starts, COLOURS, strict=False):
                axes.plot(start + stage["step"], stage[term], marker="." * (len(stage) < 20), color=colour)
            axes.set(xlabel="Step", xlim=(0, None))
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
            axes.grid(axis="y")
        if len(stages) > 1:
            add_legend(figure, list(stages))
        return figure
