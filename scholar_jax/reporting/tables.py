"""The tables that accompany a report."""

from collections.abc import Iterator
from itertools import compress

import pandas as pd

from scholar_jax.analysis.keywords import build_keyword_table
from scholar_jax.analysis.topic_words import build_topic_table, get_visible_words
from scholar_jax.analysis.wording import format_word_lists
from scholar_jax.config.report import RANKINGS
from scholar_jax.reporting.publication import build_publication_table
from scholar_jax.workflows.report_data import ReportData
from scholar_jax.workflows.report_regressions import Estimates

_MAX_CELL_LENGTH = 32_000  # spreadsheets truncate longer text
_NUM_WORDS = 20


def truncate_texts(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its column `text`, if it has one, cut to the length that a spreadsheet cell holds."""
    return table.assign(text=table["text"].str[:_MAX_CELL_LENGTH]) if "text" in table else table


def _concatenate_estimates(estimates: list[Estimates]) -> pd.DataFrame:
    # Values are text, so that one column's levels are not cast to the type of another's.
    return pd.concat(
        table.astype({x: "str" for x in ("value", "reference") if x in table}).assign(column=column, formula=formula)
        for column, formula, table, *_ in estimates
    )


def iterate_input_tables(data: ReportData) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and contents of each table of `data` that describes the inputs. The page shows these too."""
    if data.fitted.settings.keywords:
        table = build_keyword_table(data.fitted)
        hidden = set(compress(data.fitted.vocabulary, ~get_visible_words(data.fitted)))
        table["words"] = [" ".join(x for x in words.split(" ") if x not in hidden) for words in table["words"]]
        yield "keywords", table[~table["suggested"] | (table["words"] != "")]
    if data.options.excerpts and (passages := data.corpus.summary["boilerplate"]):
        yield "boilerplate", truncate_texts(pd.DataFrame(passages))


def iterate_report_tables(data: ReportData) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and contents of each table that `data` has."""
    if len(data.topics):
        words = {ranking: build_topic_table(data.fitted, _NUM_WORDS, ranking)["words"] for ranking in RANKINGS}
        yield "words", data.topics.drop(columns="words").assign(**words)
        yield "publication", build_publication_table(data).numbers
        yield "documents", truncate_texts(data.documents)
        yield "correlations", data.correlations.add_prefix("topic_").reset_index()
    if data.wording:
        yield "covariate_words", format_word_lists(pd.concat(x.overall for x in data.wording.values()))
        tests = (x.tests.astype({"level": "str"}).assign(covariate=name) for name, x in data.wording.items())
        yield "wording_tests", pd.concat(tests)
    if data.wording and len(data.topics):
        yield "topic_wording", format_word_lists(pd.concat(x.by_topic for x in data.wording.values()))
    for name, estimates in (("contrasts", data.contrasts), ("curves", data.curves)):
        if estimates:
            yield name, _concatenate_estimates(estimates)
    yield from iterate_input_tables(data)
