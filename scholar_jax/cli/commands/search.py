"""Compare numbers of topics and seeds on held-out documents, and recommend a size.

  scholar-jax search --data=speeches.csv --text=speech --num_topics=10,20,40 --num_seeds=3 --output_dir=sizes
  scholar-jax train --flagfile=sizes/recommended.flags --output_dir=out

It takes the settings of `train`, which apply to every fit.
"""

import dataclasses

from scholar_jax.cli import display, sources
from scholar_jax.cli.custom_code import import_optimizer, import_parts
from scholar_jax.cli.directories import open_output_directory, stage_outputs
from scholar_jax.cli.errors import print_status
from scholar_jax.cli.flags import Flags, format_flag_file
from scholar_jax.cli.outputs import write_table, write_text
from scholar_jax.config.commands import DataOptions, OutputOptions, TestOptions
from scholar_jax.config.search import SearchOptions, SearchSettings

SECTIONS = (DataOptions, TestOptions, OutputOptions, SearchOptions, SearchSettings)
_FORMATS = ("pdf", "svg", "png")
RESULTS = ("search.csv", "fits.csv", "topic_stability.csv", "recommended.flags", *(f"search.{x}" for x in _FORMATS))


def run(flags: Flags) -> None:
    """Compare the numbers of topics that `flags` give, and write the results."""
    settings, (data, test_data) = flags.get(SearchSettings), sources.get_data_paths(flags)
    sources.check_columns(data, settings.table, [*settings.labels, *settings.covariates], settings.prevalence)
    if test_data:
        sources.check_columns(test_data, settings.table, settings.covariates, settings.prevalence)
    outputs = open_output_directory(flags, "search", RESULTS)

    from scholar_jax.data.corpus import build_corpus
    from scholar_jax.reporting.canvas import save_figure
    from scholar_jax.reporting.search_figure import search_figure
    from scholar_jax.workflows.progress import display_progress
    from scholar_jax.workflows.searching import search_num_topics

    corpus, test = build_corpus(data, settings, test_source=test_data)
    display.show_corpus(corpus)
    with display_progress() as on_progress:
        result = search_num_topics(
            corpus,
            settings,
            test=test,
            parts=import_parts(flags),
            optimizer=import_optimizer(flags),
            on_progress=on_progress,
        )
    num_topics, reason = result.recommendation
    search_flags = {field.name for section in (OutputOptions, SearchOptions) for field in dataclasses.fields(section)}
    train_flags = {name: value for name, value in flags.given.items() if name not in search_flags} | {
        "num_topics": num_topics
    }

    with stage_outputs(outputs, flags) as directory:
        write_table(directory / "search.csv", result.table)
        write_table(directory / "fits.csv", result.fits)
        write_table(directory / "topic_stability.csv", result.topics)
        write_text(directory / "recommended.flags", f"# {reason}\n{format_flag_file(train_flags)}")
        save_figure(search_figure(result), directory / "search", _FORMATS)

    display.show_table(result.table.drop(columns="recommended"))
    print(f"Recommended: {num_topics} topics. {reason}")
    print_status(
        f"Each fit trained on {result.training_documents:,} documents and was measured on "
        f"{result.held_out_documents:,} others. Wrote {outputs.path}; "
        "pass its recommended.flags to train as --flagfile."
    )
