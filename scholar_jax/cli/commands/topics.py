"""Show a model's topics, or name them.

  scholar-jax topics --model_dir=out --ranking=frex
  scholar-jax topics --model_dir=out --data=speeches.csv      # with their most representative documents
  scholar-jax topics --model_dir=out --wording=party          # tested on --data, or else on the training documents
  scholar-jax topics --model_dir=out --names="0=Defence,3=Health care"

Names are saved with the model, and later reports, figures and effects use them.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from scholar_jax.cli import sources
from scholar_jax.cli.display import show_table
from scholar_jax.cli.errors import print_status
from scholar_jax.cli.flags import Flags
from scholar_jax.config.commands import DataOptions, ModelOptions
from scholar_jax.config.effects import WordingOptions
from scholar_jax.config.report import NamingOptions, ReadingOptions
from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError
from scholar_jax.io.files import to_path
from scholar_jax.io.legacy_outputs import get_flag_file_name

if TYPE_CHECKING:
    import pandas as pd

    from scholar_jax.data.corpus import Corpus
    from scholar_jax.inference.fitted import FittedModel

SECTIONS = (ModelOptions, ReadingOptions, WordingOptions, NamingOptions, DataOptions, TableSettings)


def _read_names(path: str, encoding: str) -> dict[int, str]:
    import pyarrow as pa

    from scholar_jax.io.tables import find_column, read_batches
    from scholar_jax.io.values import to_python_value

    layout = TableSettings(text="name", encoding=encoding)
    sources.check_columns(path, layout, ["topic"])
    table = pa.concat_tables(read_batches(path, layout))
    topics, names = (table[find_column(table.column_names, column)].to_pylist() for column in ("topic", "name"))
    numbers = [str(to_python_value(topic)) for topic in topics]
    if invalid := [number for number in numbers if not number.isdecimal() or numbers.count(number) > 1]:
        raise ScholarError(f"{path}: the column topic must give each topic's number once, but it has {invalid[0]!r}.")
    return dict(zip(map(int, numbers), names, strict=True))


def _apply_names(flags: Flags, fitted: "FittedModel") -> "FittedModel":
    from scholar_jax.analysis.topic_words import name_topics
    from scholar_jax.inference.serialization import find_model_directory, save_model

    options = flags.get(NamingOptions)
    names = _read_names(options.names_file, flags.get(TableSettings).encoding) if options.names_file else {}
    if not (names := names | options.numbered):
        return fitted
    fitted, directory = name_topics(fitted, names), find_model_directory(flags.require("model_dir"))
    save_model(fitted, directory)
    print_status(f"Saved the names in {directory}. `scholar-jax report` writes a page and figures that use them.")
    return fitted


def _build_document_table(flags: Flags, fitted: "FittedModel", corpus: "Corpus") -> "pd.DataFrame":
    from scholar_jax.analysis.examples import find_representative_documents, iterate_share_blocks
    from scholar_jax.analysis.topic_words import list_top_words
    from scholar_jax.reporting.excerpts import compile_highlight_pattern, extract_excerpt

    table = find_representative_documents(
        corpus, iterate_share_blocks(fitted, corpus), flags.get(ReadingOptions).num_documents
    )
    if "text" in table:
        patterns = [
            compile_highlight_pattern(words, fitted.preprocessor.tokenizer.stem) for words in list_top_words(fitted, 20)
        ]
        table["text"] = ["".join(extract_excerpt(row.text, patterns[row.topic], 240)) for row in table.itertuples()]
    return table.drop(columns="row")


def _read_training_documents(flags: Flags, fitted: "FittedModel") -> "tuple[Corpus, TableSettings] | None":
    """Read the documents that the run in --model_dir recorded; None if there is no record or they are unreadable."""
    from scholar_jax.cli.commands import train

    directory = to_path(flags.require("model_dir")).resolve()
    path = (directory.parent if directory.name == "model" else directory) / get_flag_file_name("train")
    try:
        recorded = Flags.parse(train.SECTIONS, [f"--flagfile={path}"])
        data = recorded.get(DataOptions)
        documents = _read_documents(Flags(vars(recorded.get(TableSettings)) | flags.given | vars(data)), fitted)
    except (ScholarError, OSError):
        return None
    print_status(f"Testing wording on the training documents, {data.dataset or data.data}.")
    return documents


def _build_wording_tables(
    flags: Flags, fitted: "FittedModel", documents: "tuple[Corpus, TableSettings] | None"
) -> "Iterator[pd.DataFrame]":
    """Yield the wording of --wording, or else of every covariate: across topics, and then within each."""
    from scholar_jax.analysis import wording
    from scholar_jax.workflows.effects import prepare_shares
    from scholar_jax.workflows.progress import display_progress
    from scholar_jax.workflows.wording import list_supported_wording

    options, comparison = flags.get(ReadingOptions), flags.get(WordingOptions)
    if comparison.wording_format == "untested":
        for build in (wording.build_covariate_words, wording.build_topic_wording)[: 1 + fitted.settings.interactions]:
            yield wording.format_word_lists(build(fitted, options.wording, options.num_words)).drop(columns="ratios")
        return
    if (documents := documents or _read_training_documents(flags, fitted)) is None:
        print_status(
            "warning: wording is tested on documents, and the training documents were not found. Give --data, or "
            "--wording_format=untested for the decoder's word lists."
        )
        return
    with display_progress() as show:
        sample = prepare_shares(fitted, documents[0], layout=documents[1], on_progress=show)
    for column in [options.wording] if options.wording else [x.name for x in wording.choose_covariates(fitted, None)]:
        result = list_supported_wording(sample, column, comparison.cluster, n=options.num_words)
        if result.tests.empty:
            print_status(f"No word differs significantly between the levels of {column!r}.")
        elif comparison.wording_format == "statistics":
            tests = result.tests.groupby(["topic", "level"], dropna=False).head(options.num_words)
            yield tests.assign(topic=tests["topic"].astype("string").fillna("all"))
        else:
            lists = (table[table["words"].map(len) > 0] for table in (result.overall, result.by_topic))
            yield from (wording.format_word_lists(table).drop(columns="ratios") for table in lists if len(table))


def _read_documents(flags: Flags, fitted: "FittedModel") -> "tuple[Corpus, TableSettings]":
    return sources.read_corpus_for_model(flags, fitted, sources.get_data_paths(flags)[0])


def run(flags: Flags) -> None:
    """Save the names that `flags` give, and print the tables that they request."""
    options, fitted = flags.get(ReadingOptions), _apply_names(flags, sources.load_fitted_model(flags))

    from scholar_jax.analysis.topic_words import build_topic_table

    documents = _read_documents(flags, fitted) if flags.given.get("data") or flags.given.get("dataset") else None
    tables = []
    if fitted.settings.num_topics:
        table = build_topic_table(fitted, options.num_words, options.ranking)
        tables.append(table[table.pop("active")].dropna(axis=1, how="all"))
    if options.wording or not tables:
        tables += _build_wording_tables(flags, fitted, documents)
    if documents and fitted.settings.num_topics:
        tables.append(_build_document_table(flags, fitted, documents[0]))
    for index, table in enumerate(tables):
        print(end="\n" * bool(index))
        show_table(table[sorted(table, key=lambda column: column == "words")])  # the widest goes last
