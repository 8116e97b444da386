"""The figures that accompany a report, with their file names."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import regex
from matplotlib.figure import Figure

from scholar_jax.analysis.embeddings import list_embedded_covariates
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.reporting.figures import Figures
from scholar_jax.workflows.report_data import ReportData
from scholar_jax.workflows.report_regressions import MAX_COLUMNS

_MAX_PANELS = 24  # of curves in one figure


def _draw_effects(data: ReportData, topics: list[int]) -> Iterator[tuple[str, Figure]]:
    plot, confidence = Figures(data.fitted), data.options.confidence
    for column, _, table, *_ in data.curves:
        tested = [topic for topic in topics if topic in set(table["topic"])]
        for start in range(0, len(tested), _MAX_PANELS):
            panels = tested[start : start + _MAX_PANELS]
            suffix = f" {panels[0]} {panels[-1]}" * (len(tested) > _MAX_PANELS)
            yield f"curves {column}{suffix}", plot.curves(table, panels, title=f"Topics over {column}", x_label=column)
    for name, table in data.comparisons.items():
        if tested := [topic for topic in topics if topic in set(table["topic"])]:
            for prefix, measure in (("effects", "estimate"), ("effect sizes", "effect_size")):
                figure = plot.effects(table, topics=tested, title=name, measure=measure, confidence=confidence)
                yield f"{prefix} {name}", figure


def _draw_results(data: ReportData, topics: list[int]) -> Iterator[tuple[str, Figure]]:
    fitted, plot = data.fitted, Figures(data.fitted)
    yield from _draw_effects(data, topics)  # curves take longest to save, so they start first
    if topics:
        yield "topics", plot.topics(topics, table=data.topics)
    for name, wording in data.wording.items():
        yield f"covariate {name}", plot.covariate(table=wording.overall)
        if topics and (fitted.settings.interactions or wording.by_topic["words"].map(len).any()):
            yield f"wording {name}", plot.wording(topics=topics, table=wording.by_topic)


def _draw_model(fitted: FittedModel, topics: list[int]) -> Iterator[tuple[str, Figure]]:
    plot = Figures(fitted)
    if fitted.history:
        yield "training", plot.training()
    if len(topics) > 2:
        yield "dendrogram", plot.dendrogram(topics)
    for label in fitted.metadata.labels[: MAX_COLUMNS if topics else 0]:
        yield f"labels {label.name}", plot.labels(label.name, topics)
    for name in list_embedded_covariates(fitted)[:MAX_COLUMNS]:
        yield f"embedding {name}", plot.embedding(name)


def iterate_report_figures(
    source: FittedModel | ReportData, topics: Sequence[int] = ()
) -> Iterator[tuple[str, Figure]]:
    """Yield figures for `topics` (by default all), each under a unique name that is safe as a file's stem.

    A report has the figures of two values of `source`: its model, and its data.
    """
    fitted = source.fitted if isinstance(source, ReportData) else source
    topics, stem_counts = list(topics or np.flatnonzero(fitted.active_topics).tolist()), Counter[str]()
    figures = _draw_results(source, topics) if isinstance(source, ReportData) else _draw_model(source, topics)
    for name, figure in figures:
        stem = "-".join(regex.findall(r"\w+", name.lower())).encode()[:120].decode(errors="ignore")
        stem_counts[stem] += 1
        yield stem + f".{stem_counts[stem]}" * (stem_counts[stem] > 1), figure
