"""A report's results as the plain lists and numbers that the page's script reads. None grows with the corpus.

Lists with an entry for each topic hold the active topics only, in order.
"""

from typing import Any

import numpy as np
import pandas as pd

from scholar_jax.analysis.attribution import list_attributed_words
from scholar_jax.analysis.embeddings import list_embedded_covariates, project_embeddings
from scholar_jax.analysis.topic_metrics import find_top_words
from scholar_jax.analysis.topic_words import list_top_words, list_topic_titles
from scholar_jax.config.report import RANKINGS
from scholar_jax.data.counts import Counts
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.io.names import find_column, has_column
from scholar_jax.io.values import to_python_value
from scholar_jax.metadata.columns import get_column_type
from scholar_jax.reporting import methods
from scholar_jax.reporting.dendrogram import build_dendrogram
from scholar_jax.reporting.excerpts import compile_highlight_pattern, extract_excerpt
from scholar_jax.reporting.publication import build_publication_table
from scholar_jax.reporting.search_index import build_search_index
from scholar_jax.reporting.tables import iterate_input_tables
from scholar_jax.reporting.topic_map import compute_topic_map
from scholar_jax.workflows.report_data import ReportData
from scholar_jax.workflows.report_regressions import MAX_COLUMNS, Estimates, format_level
from scholar_jax.workflows.wording import SupportedWording

_NUM_WORDS = 20  # of each topic, under each ranking
_MAX_ATTRIBUTED_WORDS = 40  # highlighted in a quoted document, besides the topic's top words
_MAX_LEVEL_WORDS = 12  # in each list of wording
_MAX_POINTS = 100  # topics on the map, or levels in an embedding
_MAX_CLASSES = 24  # of a label
_MAX_TEXT_LENGTH = 120  # of an id or a level
_MAX_TABLE_ROWS = 1000
_INTERVAL_COLUMNS = ["estimate", "ci_low", "ci_high"]
_CONTRAST_COLUMNS = [*_INTERVAL_COLUMNS, "effect_size", "effect_size_low", "effect_size_high", "p_value", "p_adjusted"]
_DEFAULT_RANKING_DESCRIPTIONS = {
    "coverage": "The most specific words that still describe most of this topic's documents.",
    "support": "The words that this topic raises, and that most set its documents apart.",
    "deviation": RANKINGS["deviation"],
}


def _to_json_numbers(values: Any, digits: int = 6) -> Any:
    """Return nested lists of `values` with `digits` significant digits, and None for those that are not finite."""
    convert = np.frompyfunc(lambda value: float(f"{value:.{digits}g}") if np.isfinite(value) else None, 1, 1)
    return np.asarray(convert(np.asarray(values, float)), object).tolist()


def _to_json_table(table: pd.DataFrame) -> dict[str, list]:
    columns = [
        _to_json_numbers(column) if column.dtype.kind == "f" else [to_python_value(x) for x in column.tolist()]
        for _, column in table.items()
    ]
    return {"columns": list(table.columns), "rows": list(zip(*columns, strict=True))}


def _truncate_text(value: Any) -> str:
    text = str(value)
    return text if len(text) <= _MAX_TEXT_LENGTH else text[: _MAX_TEXT_LENGTH - 1] + "…"


def _build_quotations(data: ReportData) -> list[list[dict[str, Any]]]:
    fitted, table, documents = data.fitted, data.corpus.table, data.documents
    names = [use["column"] for use in fitted.metadata.describe()]
    names += [estimates.column for estimates in (*data.contrasts, *data.curves)]
    names = list(dict.fromkeys(find_column(table.columns, x) for x in names if has_column(table.columns, x)))
    columns = [table[name].iloc[documents["row"]].tolist() for name in names[:MAX_COLUMNS] if data.options.excerpts]
    top_words = list_top_words(fitted, _NUM_WORDS)
    attributed_words: list[list[str]] = [[]] * len(documents)
    if fitted.outputs_proportions and "text" in documents:
        counts = Counts.from_scipy(data.corpus.counts.take(documents["row"].to_numpy(int)))
        attributed_words = list_attributed_words(fitted, counts, documents["topic"].to_numpy(int))
    quotations: list[list[dict[str, Any]]] = [[] for _ in top_words]
    for index, row in enumerate(documents.to_dict("records")):
        values = [to_python_value(column[index]) for column in columns]
        quotation = {"id": _truncate_text(row["id"]), "share": round(row["share"], 3)}
        quotation["metadata"] = [_truncate_text(value) for value in values if value is not None]
        if "text" in row:
            words = list(dict.fromkeys([*top_words[row["topic"]], *attributed_words[index][:_MAX_ATTRIBUTED_WORDS]]))
            pattern = compile_highlight_pattern(words, fitted.preprocessor.tokenizer.stem, row["text"])
            quotation["text"] = extract_excerpt(row["text"], pattern)
        quotations[row["topic"]].append(quotation)
    return quotations


def _build_topics(data: ReportData) -> list[dict[str, Any]]:
    fitted, numbers, correlations = data.fitted, data.topics.index.tolist(), data.correlations.to_numpy()
    words, quotations = {name: list_top_words(fitted, _NUM_WORDS, name) for name in RANKINGS}, _build_quotations(data)
    titles, neighbors = list_topic_titles(fitted), find_top_words(correlations - 3 * np.eye(len(numbers)), 5)
    return [
        {
            "number": topic,
            "title": titles[topic],
            "named": bool(fitted.topic_names and fitted.topic_names[topic]),
            **{x: _to_json_numbers(data.topics[x][topic]) for x in ("share", "token_share", "coverage", "npmi")},
            "words": {name: word_lists[topic] for name, word_lists in words.items()},
            "documents": quotations[topic],
            "related": [
                [numbers[other], _to_json_numbers(correlations[index, other], 3)]
                for other in neighbors[index]
                if other != index and correlations[index, other] >= 0.01
            ],
        }
        for index, topic in enumerate(numbers)
    ]


def _build_map(data: ReportData) -> dict[str, Any]:
    topics = data.topics["share"].nlargest(_MAX_POINTS).index
    correlations = data.correlations.loc[topics, topics].to_numpy()
    points, links = compute_topic_map(correlations)
    weighted_links = [[*link, _to_json_numbers(correlations[link])] for link in links]
    return {"topics": topics.tolist(), "points": _to_json_numbers(points, 3), "links": weighted_links}


def _build_dendrogram(fitted: FittedModel) -> dict[str, Any]:
    topics, links, merges = build_dendrogram(fitted)
    rows = [[*(" ".join(map(str, sorted(side))) for side in sides), _to_json_numbers(x)] for *sides, x in merges]
    return {"topics": topics, "links": _to_json_numbers(links, 4), "merges": rows}


def _reshape_by_topic(table: pd.DataFrame, columns: list[str], topics: pd.Index) -> np.ndarray:
    """Return `columns` of `table`, which is sorted by topic, as (topics, keys, columns); NaN for an untested topic."""
    tested = table["topic"].unique()
    values = table[columns].to_numpy(float).reshape(len(tested), -1, len(columns))
    result = np.full((len(topics), *values.shape[1:]), np.nan)
    result[topics.get_indexer(tested)] = values
    return result


def _build_contrasts(estimates: Estimates, data: ReportData) -> dict[str, Any]:
    values = _reshape_by_topic(estimates.table, _CONTRAST_COLUMNS, data.topics.index)
    terms = [
        {"name": f"{estimates.column}: {row.term}", "term": _truncate_text(row.term)}
        | {side: _truncate_text(format_level(getattr(row, side))) for side in ("value", "reference")}
        for row in estimates.table[: values.shape[1]].itertuples()
    ]
    return {
        "column": estimates.column,
        "source": methods.describe_regression(estimates),
        "terms": terms,
        "values": _to_json_numbers(values),
        "significant": (values[..., -1] < 1 - data.options.confidence).tolist(),
    }


def _to_coordinates(values: pd.Series | pd.Index) -> list[float]:
    """Return numbers as they are, and dates in milliseconds."""
    array = values.to_numpy()
    return (array.astype("datetime64[ms]") if array.dtype.kind == "M" else array).astype(float).tolist()


def _build_curves(estimates: Estimates, topics: pd.Index) -> dict[str, Any]:
    table, values = estimates.table, _reshape_by_topic(estimates.table, _INTERVAL_COLUMNS, topics)
    groups = [_truncate_text(group) for group in table["group"].unique()] if "group" in table else [""]
    values = values.reshape(len(values), len(groups), -1, 3).swapaxes(2, 3)
    grid = table["value"][: values.shape[3]]
    curves: dict[str, Any] = {"column": estimates.column, "source": methods.describe_regression(estimates)}
    curves |= {"groups": groups, "values": _to_json_numbers(values, 4), "dates": get_column_type(grid) == "date"}
    if grid.dtype.kind not in "iufM":  # levels, such as dates read as a category
        return curves | {"x": list(range(len(grid))), "levels": list(map(_truncate_text, grid))}
    if (means := estimates.observed) is not None:
        by_topic = _to_json_numbers(means.reindex(columns=topics).T, 4)
        curves |= {"observed": {"x": _to_coordinates(means.index), "values": by_topic}}
    return curves | {"x": _to_coordinates(grid)}


def _select_most_frequent(frequencies: Any, count: int) -> np.ndarray:
    return np.sort(np.argsort(-np.array(frequencies), kind="stable")[:count])


def _build_labels(fitted: FittedModel) -> list[dict[str, Any]]:
    labels, predictions = [], fitted.predict_labels_by_topic()
    for label in fitted.metadata.labels[:MAX_COLUMNS]:
        indices = _select_most_frequent(label.frequencies or [1], _MAX_CLASSES)
        labels.append(
            {
                "column": label.name,
                "classes": [_truncate_text(label.classes[index]) for index in indices if label.classes],
                "average": _to_json_numbers(np.array(label.frequencies or [label.mean])[indices]),
                "values": _to_json_numbers(predictions[label.name][fitted.active_topics][:, indices]),
            }
        )
    return labels


def _build_wording(column: str, wording: SupportedWording, confidence: float) -> dict[str, Any]:
    keys = ["topic", "level", "word"]
    lists = pd.concat([wording.overall, wording.by_topic]).astype({"topic": "Int64"})
    words = lists.assign(word=lists["words"].str[:_MAX_LEVEL_WORDS])[keys].explode("word").dropna(subset="word")
    tests = wording.tests.astype({"level": object}).assign(level=lambda table: table["level"].map(str))
    text_types = {"level": "str", "word": "str"}
    table = words.astype(text_types).merge(tests.astype(text_types), on=keys)
    table = table[[*keys, "log_ratio", "ci_low", "ci_high", "p_adjusted", "num_documents"]]
    rows = _to_json_table(table.assign(level=table["level"].map(_truncate_text)))["rows"]
    return {"column": column, "source": methods.describe_wording(column, wording, confidence), "rows": rows}


def _build_embeddings(fitted: FittedModel) -> list[dict[str, Any]]:
    embeddings, names = [], list_embedded_covariates(fitted) if fitted.settings.covariate_embedding_dim > 1 else []
    for covariate in (x for x in fitted.metadata.covariates[:MAX_COLUMNS] if x.name in names):
        points, ends = project_embeddings(fitted, covariate.name)
        points = points.iloc[_select_most_frequent(covariate.frequencies, _MAX_POINTS)]
        embeddings.append(
            {
                "column": covariate.name,
                "levels": list(map(_truncate_text, points.index)),
                "points": _to_json_numbers(points, 4),
                "ends": ends,
                "ordered": points.index.dtype.kind in "iuf",
            }
        )
    return embeddings


def _build_publication(data: ReportData) -> dict[str, Any]:
    table = build_publication_table(data)
    frames = {"numbers": _to_json_table(table.numbers), "formatted": _to_json_table(table.formatted)}
    return frames | {"note": table.note, "latex": table.to_latex(), "html": table.to_html()}


def build_page_data(data: ReportData) -> dict[str, Any]:
    """Return `data` as JSON values for the page."""
    fitted, num_topics = data.fitted, len(data.topics)
    settings = pd.DataFrame(methods.format_settings(fitted).items(), columns=["setting", "value"])
    tables = {name: table[:_MAX_TABLE_ROWS] for name, table in iterate_input_tables(data)} | {"settings": settings}
    return {
        "topics": _build_topics(data) if num_topics else [],
        "search": build_search_index(data) if num_topics else None,
        "publication": _build_publication(data) if num_topics else None,
        "map": _build_map(data) if num_topics > 2 else None,
        "dendrogram": _build_dendrogram(fitted) if num_topics > 2 else None,
        "labels": _build_labels(fitted) if num_topics and fitted.metadata.labels else [],
        "contrasts": [_build_contrasts(estimates, data) for estimates in data.contrasts],
        "comparison": data.get_main_comparison(),
        "curves": [_build_curves(estimates, data.topics.index) for estimates in data.curves],
        "wording": [_build_wording(name, wording, data.options.confidence) for name, wording in data.wording.items()],
        "embeddings": _build_embeddings(fitted),
        "tables": {name: _to_json_table(table) for name, table in tables.items()},
        "rankings": RANKINGS | {"default": _DEFAULT_RANKING_DESCRIPTIONS[fitted.settings.ranking]},
        "confidence": data.options.confidence,
    }
