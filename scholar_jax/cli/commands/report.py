"""Write the HTML report, with its figures and tables as files.

  scholar-jax report --model_dir=out --data=speeches.csv --output_dir=report
  scholar-jax report --model_dir=out --data=speeches.csv --formula=party --cluster=speaker --time=date

report.html is one file that works offline. It quotes documents, unless --noexcerpts is given.
"""

import json
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scholar_jax.cli import sources
from scholar_jax.cli.directories import open_output_directory, stage_outputs
from scholar_jax.cli.errors import print_status
from scholar_jax.cli.flags import Flags
from scholar_jax.cli.outputs import write_table, write_text
from scholar_jax.config.commands import DataOptions, ModelOptions, OutputOptions
from scholar_jax.config.report import FigureOptions, ReportOptions, TrainPageOptions
from scholar_jax.config.tables import TableSettings
from scholar_jax.io.files import to_path

if TYPE_CHECKING:
    from scholar_jax.data.corpus import Corpus
    from scholar_jax.inference.fitted import FittedModel
    from scholar_jax.workflows.report_data import ReportData

SECTIONS = (ModelOptions, DataOptions, ReportOptions, FigureOptions, OutputOptions, TableSettings)


def _get_options(flags: Flags) -> ReportOptions:
    options = flags.get(ReportOptions)
    return replace(options, title=options.title or f"Topics in {sources.get_data_name(flags)}")


def write_after_training(flags: Flags, fitted: "FittedModel", corpus: "Corpus", metrics: dict, directory: Path) -> None:
    """Write report.html to `directory`, with no refit. A failure is only a warning, so the model is still saved."""
    if not flags.get(TrainPageOptions).report:
        return
    try:
        from scholar_jax.reporting.page import write_page
        from scholar_jax.workflows.report_data import build_report_data

        layout = flags.get(TableSettings)
        data = build_report_data(fitted, corpus, _get_options(flags), is_training_page=True, layout=layout)
        write_page(data, directory / "report.html", metrics)
    except Exception as error:
        print_status(f"warning: report.html could not be written: {error!r}. Try `scholar-jax report`.")


def _read_training_metrics(model_dir: str) -> dict[str, Any]:
    """Return the contents of metrics.json in `model_dir`, or an empty dict if it cannot be read."""
    with suppress(OSError, ValueError):
        return json.loads((to_path(model_dir) / "metrics.json").read_text(encoding="utf-8"))
    return {}


def _print_summary(data: "ReportData") -> None:
    for note in data.notes:
        print_status(f"warning: {note}")
    for name, table in data.comparisons.items():
        num_significant = (table["p_adjusted"] < 1 - data.options.confidence).sum()
        result = f"{num_significant} of {len(table)} topics differ" if table["df"].notna().any() else "no test"
        print_status(f"{name}: {result}")


def _build_data(flags: Flags, data_path: str, on_model: Callable[["FittedModel"], None]) -> "ReportData":
    fitted = sources.load_fitted_model(flags)

    from scholar_jax.analysis.topic_words import check_active_topics
    from scholar_jax.workflows.progress import display_progress
    from scholar_jax.workflows.report_data import build_report_data

    check_active_topics(fitted, flags.get(FigureOptions).figure_topics)
    corpus, layout = sources.read_corpus_for_model(flags, fitted, data_path)
    with display_progress() as on_progress:
        options = _get_options(flags)
        return build_report_data(fitted, corpus, options, layout=layout, on_progress=on_progress, on_model=on_model)


def _write_page_and_tables(flags: Flags, data: "ReportData", directory: Path) -> int:
    """Write the page and the tables of `data` to `directory`, and return the number of tables."""
    from scholar_jax.reporting.page import write_page
    from scholar_jax.reporting.publication import build_publication_table
    from scholar_jax.reporting.tables import iterate_report_tables

    write_page(data, directory / "report.html", _read_training_metrics(flags.require("model_dir")))
    tables = dict(iterate_report_tables(data))
    for name, table in tables.items():
        write_table(directory / "tables" / f"{name}.csv", table)
    if "publication" in tables:
        publication = build_publication_table(data)
        write_text(directory / "tables" / "publication.tex", publication.to_latex())
        write_text(directory / "tables" / "publication.html", publication.to_html())
    return len(tables)


def run(flags: Flags) -> None:
    """Write the page, tables and figures that `flags` describe."""
    (data_path, _), figure_options = sources.get_data_paths(flags), flags.get(FigureOptions)
    outputs, stems = open_output_directory(flags, "report", ["report.html"]), list[str]()

    from scholar_jax.reporting.figure_writer import FigureWriter

    # After an error, the workers must end before the staging directory is deleted.
    with stage_outputs(outputs, flags) as directory, closing(FigureWriter(figure_options.figure_formats)) as writer:

        def save_figures(source: "FittedModel | ReportData") -> None:
            if figure_options.figure_formats:
                from scholar_jax.reporting.report_figures import iterate_report_figures

                for stem, figure in iterate_report_figures(source, figure_options.figure_topics):
                    writer.save_figure(figure, directory / "figures" / stem)
                    stems.append(stem)

        data = _build_data(flags, data_path, on_model=save_figures)  # saved while the regressions run
        _print_summary(data)
        save_figures(data)
        table_count = _write_page_and_tables(flags, data, directory)
        writer.wait_for_figures()
    print_status(f"Wrote {outputs.path / 'report.html'}, and {table_count} tables to {outputs.path / 'tables'}.")
    if stems:
        print_status(f"Wrote {len(stems)} figures to {outputs.path / 'figures'}.")
