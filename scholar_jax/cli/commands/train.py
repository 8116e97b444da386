"""Fit a model to documents, and write it with its tables and measures.

  scholar-jax train --flagfile=sotu.flags
  scholar-jax train --data=speeches.csv --text=speech --labels=tone --covariates=party --output_dir=out

The presets are sotu.flags, imdb.flags, 20ng.flags and yahoo.flags. A setting with no default here takes the recipe's.
"""

import json
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scholar_jax.cli import display, sources
from scholar_jax.cli.commands.report import write_after_training
from scholar_jax.cli.custom_code import import_optimizer, import_parts
from scholar_jax.cli.errors import print_status
from scholar_jax.cli.flags import Flags
from scholar_jax.cli.outputs import format_json, write_table, write_text
from scholar_jax.cli.runs import MODEL, RunDirectory
from scholar_jax.config.commands import DataOptions, FormatOptions, OutputOptions, TestOptions
from scholar_jax.config.custom_code import CustomCodeOptions
from scholar_jax.config.recorded import get_inherited_values, list_unset_settings
from scholar_jax.config.report import TrainPageOptions
from scholar_jax.config.settings import Settings
from scholar_jax.config.tables import parse_assignments
from scholar_jax.errors import ScholarError, StorageError

if TYPE_CHECKING:
    from scholar_jax.data.corpus import Corpus
    from scholar_jax.inference.fitted import FittedModel
    from scholar_jax.model import Parts
    from scholar_jax.workflows.fitting import FitResult

SECTIONS = (DataOptions, TestOptions, OutputOptions, FormatOptions, TrainPageOptions, Settings, CustomCodeOptions)


def run(flags: Flags) -> None:
    """Fit the model that `flags` describe, and write its output directory."""
    start_time, settings = time.perf_counter(), flags.get(Settings)
    data, test_data = sources.get_data_paths(flags)
    column_types = parse_assignments(settings.column_types, "column_types", "type")
    sources.check_columns(
        data, settings.table, [*settings.labels, *settings.covariates, *column_types], settings.prevalence
    )
    if test_data:
        sources.check_columns(test_data, settings.table, settings.covariates, settings.prevalence)
    if not settings.multi_host:
        _train(flags, _open_run_directory(flags), start_time)
        return

    from scholar_jax.data.corpus import build_corpus
    from scholar_jax.distributed.multihost import broadcast_from_primary_host, initialize_distributed, is_primary_host
    from scholar_jax.workflows.fitting import fit_model

    open_directory = cache(partial(_open_run_directory, flags))  # on the first host only

    def encode_inherited_values() -> str:
        values = vars(open_directory().settings)
        return json.dumps({name: value for name, value in values.items() if value != getattr(settings, name)})

    with initialize_distributed(settings.cluster):
        settings = replace(
            settings, **json.loads(broadcast_from_primary_host(settings.cluster, encode_inherited_values))
        )
        if is_primary_host(settings.cluster):
            _train(flags, open_directory(), start_time)
        else:
            corpus, _ = build_corpus(data, settings, test_source=test_data)
            fit_model(corpus, settings, parts=import_parts(flags), optimizer=import_optimizer(flags))


def _open_run_directory(flags: Flags) -> RunDirectory:
    """Check the output directory, and fill the unset settings from its earlier attempt and from the checkpoint."""
    settings, splits = flags.get(Settings), ["", *["test_"] * bool(sources.get_data_paths(flags)[1])]
    names = [MODEL, "topics.csv", "metrics.json"] + ["report.html"] * flags.get(TrainPageOptions).report
    names += ["embeddings.csv"] * bool(settings.covariate_embedding_dim or settings.label_embedding_dim)
    names += ["keywords.csv"] * bool(settings.keywords)
    names += [f"{split}doc_topics{suffix}" for split in splits for suffix in flags.get(FormatOptions).suffixes]
    directory = RunDirectory(flags, SECTIONS, names)

    from scholar_jax.training.checkpoints import read_recorded_settings

    if record := read_recorded_settings(directory.checkpoint_dir):
        directory.settings = replace(directory.settings, **get_inherited_values(directory.settings, *record))
    return directory


def _load_earlier_model(directory: RunDirectory, parts: "Parts") -> "FittedModel | None":
    from scholar_jax.inference.serialization import load_model

    try:
        return load_model(directory.path / MODEL, parts, check_parts=False)
    except StorageError:  # a model with topic names may be there
        raise
    except ScholarError:
        return None


def _write_tables(
    flags: Flags, result: "FitResult", corpus: "Corpus", test: "Corpus | None", directory: Path
) -> dict[str, Any]:
    """Write the tables of a fit to `directory`, and return its metrics."""
    from scholar_jax.analysis.documents import iterate_document_tables
    from scholar_jax.analysis.embeddings import build_embedding_table
    from scholar_jax.analysis.keywords import build_keyword_table
    from scholar_jax.analysis.metrics import compute_model_metrics
    from scholar_jax.analysis.topic_words import build_topic_table
    from scholar_jax.metadata.encoder import PARTS

    fitted, suffixes = result.fitted, flags.get(FormatOptions).suffixes
    write_table(directory / "topics.csv", build_topic_table(fitted))
    write_table(directory / "doc_topics", iterate_document_tables(fitted, corpus, result.inputs), suffixes)
    if len(embeddings := build_embedding_table(fitted)):
        write_table(directory / "embeddings.csv", embeddings)
    if fitted.settings.keywords:
        write_table(directory / "keywords.csv", build_keyword_table(fitted))
    test_inputs = None
    if test is not None:
        test_inputs = fitted.encode_corpus(test, *PARTS, layout=fitted.settings.table)
        write_table(directory / "test_doc_topics", iterate_document_tables(fitted, test, test_inputs), suffixes)
    metrics = compute_model_metrics(fitted, test_inputs) | ({"dev": result.dev} if result.dev else {})
    metrics |= {"num_devices": result.num_devices, "preprocessing": corpus.summary}
    return metrics | {"columns": fitted.metadata.describe()}


def _train(flags: Flags, directory: RunDirectory, start_time: float) -> None:
    from scholar_jax.data.corpus import build_corpus

    data, test_data = sources.get_data_paths(flags)
    parts, optimizer = import_parts(flags), import_optimizer(flags)
    corpus, test = build_corpus(data, directory.settings, test_source=test_data)
    if test is not None and not test.counts.distinct.any():
        raise ScholarError(f"No document in {test_data} has a word of the training documents' vocabulary.")
    display.show_corpus(corpus)
    seconds = {"prepare": time.perf_counter() - start_time}

    from scholar_jax.analysis.topic_words import build_topic_table
    from scholar_jax.inference.serialization import save_model
    from scholar_jax.workflows.fitting import fit_model
    from scholar_jax.workflows.progress import display_progress
    from scholar_jax.workflows.topic_names import have_same_topics

    with directory.claim() as staging_directory:
        with display_progress() as on_progress:
            settings = replace(directory.settings, checkpoint_dir=str(directory.checkpoint_dir))
            result = fit_model(
                corpus,
                settings,
                on_metadata=display.show_columns,
                on_progress=on_progress,
                parts=parts,
                optimizer=optimizer,
            )
        seconds["fit"] = time.perf_counter() - start_time - seconds["prepare"]
        fitted = replace(result.fitted, unset_settings=list_unset_settings(flags.get(Settings)))
        earlier = _load_earlier_model(directory, fitted.parts)
        has_same_topics = earlier is not None and directory.is_repeated and have_same_topics(earlier, fitted)
        if earlier and has_same_topics:
            fitted = replace(fitted, topic_names=earlier.topic_names)
        # An earlier model is kept if its names would be lost, or if nothing asked for its topics to be replaced.
        preserve_model = (
            earlier is not None and not has_same_topics and bool(earlier.topic_names or directory.is_repeated)
        )
        commit = partial(
            directory.commit,
            staging_directory,
            fitted.settings,
            has_same_topics=has_same_topics,
            preserve_model=preserve_model,
        )
        save_model(fitted, staging_directory / MODEL)
        try:
            metrics = _write_tables(flags, result._replace(fitted=fitted), corpus, test, staging_directory)
            write_after_training(flags, fitted, corpus, metrics, staging_directory)
            seconds["total"] = time.perf_counter() - start_time
            write_text(staging_directory / "metrics.json", format_json(metrics | {"seconds": seconds}))
        except BaseException:
            if not (directory.path / MODEL).exists():  # incomplete results never replace a model
                commit()
            raise
        commit()

    if len(topics := build_topic_table(fitted)):
        display.show_table(topics.loc[topics["active"], ["topic", "share", "coverage", "npmi", "words"]])
    display.show_measures(metrics)
    print_status(f"Wrote {directory.path} in {seconds['total']:.1f} s.")
