"""Estimate how topic prevalence varies with metadata.

  scholar-jax effects --model_dir=out --data=speeches.csv --formula="party + bs(year, df=5)" \\
      --cluster=speaker --contrasts=party --curves=year --output_dir=findings

effects.csv has a row for each topic and term. `estimate` is a difference in the shares of doc_topics.csv.
`effect_size` is the same in standard deviations of the share, corrected for its noise: the figure to publish.
--robustness estimates the effects again at other numbers of topics and seeds.
"""

from itertools import compress
from typing import TYPE_CHECKING

from scholar_jax.cli import sources
from scholar_jax.cli.directories import open_output_directory, stage_outputs
from scholar_jax.cli.display import show_table
from scholar_jax.cli.errors import print_status
from scholar_jax.cli.flags import Flags
from scholar_jax.cli.outputs import write_table
from scholar_jax.config.commands import DataOptions, ModelOptions, OutputOptions
from scholar_jax.config.effects import EffectOptions, RobustnessOptions
from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError

if TYPE_CHECKING:
    import pandas as pd

    from scholar_jax.analysis.effects.estimates import Effects

SECTIONS = (ModelOptions, DataOptions, EffectOptions, RobustnessOptions, OutputOptions, TableSettings)
RESULTS = ("effects.csv", "contrasts.csv", "curves.csv", "permutations.csv")
_ROBUSTNESS_FILES = ("robustness.csv", "robustness.pdf", "robustness.png")
_NUM_SHOWN_ROWS = 15


def _build_tables(effects: "Effects", options: EffectOptions) -> "dict[str, pd.DataFrame]":
    import pandas as pd

    confidence = options.confidence
    parts = (
        [effects.table(confidence)],
        [effects.contrasts(name, confidence=confidence).assign(column=name) for name in options.contrasts],
        [effects.curve(name, by=options.by, confidence=confidence).assign(column=name) for name in options.curves],
        [effects.permutation_test(name, options.permutations, options.seed) for name in options.permute],
    )
    # Values are text, so that one column's levels are not cast to the type of another's.
    return {
        name: pd.concat(table.astype({x: "str" for x in ("value", "reference") if x in table}) for table in tables)
        for name, tables in zip(RESULTS, parts, strict=True)
        if tables
    }


def _select_console_rows(tables: "dict[str, pd.DataFrame]") -> "pd.DataFrame":
    """Return the contrasts, or else coefficients, with the smallest p-values, and how many refits agree."""
    terms = tables.get("contrasts.csv", tables["effects.csv"]).query("term != 'Intercept'")
    columns = ["topic", "title", "term", "estimate", "ci_low", "ci_high", "effect_size", "df", "p_adjusted"]
    terms = terms.sort_values("p_value", kind="stable").head(_NUM_SHOWN_ROWS)[columns]
    if "robustness.csv" not in tables:
        return terms
    refits = tables["robustness.csv"].query("not is_original").groupby(["topic", "term"])["same_conclusion"]
    return terms.join(refits.agg(lambda is_same: f"{is_same.sum()} of {len(is_same)}"), on=["topic", "term"])


def run(flags: Flags) -> None:
    """Estimate the effects that `flags` request, and write their tables."""
    (data, _), options = sources.get_data_paths(flags), flags.get(EffectOptions)
    requested = (True, options.contrasts, options.curves, options.permute)
    if not options.robustness and (unused := sorted(flags.given.keys() & vars(RobustnessOptions()).keys())):
        raise ScholarError(f"--{unused[0]} needs --robustness.")
    names = [*compress(RESULTS, requested), *(_ROBUSTNESS_FILES if options.robustness else ())]
    outputs = open_output_directory(flags, "effects", names)
    fitted = sources.load_fitted_model(flags)

    from scholar_jax.analysis.effects.estimates import format_few_clusters_warning
    from scholar_jax.analysis.topic_words import check_active_topics, list_topic_titles
    from scholar_jax.io.names import find_column
    from scholar_jax.metadata.formulas import list_formula_columns
    from scholar_jax.workflows.effects import estimate_effects
    from scholar_jax.workflows.progress import display_progress
    from scholar_jax.workflows.robustness import check_effect_robustness

    # Invalid names are reported before the documents are read, and before any refit.
    check_active_topics(fitted, [topic for topics in options.groups.values() for topic in topics])
    if formula := options.formula or fitted.settings.prevalence:
        for name in filter(None, (*options.contrasts, *options.curves, *options.permute, options.by)):
            find_column(list_formula_columns(formula), name, "formula column")
    corpus, layout = sources.read_corpus_for_model(flags, fitted, data)
    with display_progress() as show:
        effects = estimate_effects(
            fitted, corpus, formula, cluster=options.cluster, refit=options.refit, layout=layout, on_progress=show
        )
        titles: dict = dict(enumerate(list_topic_titles(fitted)))
        if options.groups:
            effects = effects.grouped(options.groups)
            titles = {name: "; ".join(map(titles.__getitem__, topics)) for name, topics in options.groups.items()}
        tables = _build_tables(effects, options)
        if options.robustness:
            tables["robustness.csv"] = check_effect_robustness(
                fitted,
                corpus,
                effects,
                flags.get(RobustnessOptions),
                contrasts=options.contrasts,
                confidence=options.confidence,
                layout=layout,
                on_progress=show,
            )
    tables = {name: table.assign(title=table["topic"].map(titles)) for name, table in tables.items()}
    with stage_outputs(outputs, flags) as directory:
        for name, table in tables.items():
            write_table(directory / name, table)
        if options.robustness:
            from scholar_jax.reporting.canvas import save_figure
            from scholar_jax.reporting.robustness_figure import draw_robustness_figure

            figure = draw_robustness_figure(tables["robustness.csv"], list(titles.values()))
            save_figure(figure, directory / "robustness", ("pdf", "png"))
    show_table(_select_console_rows(tables))
    if warning := format_few_clusters_warning(tables.values(), effects.cluster):
        print_status(f"warning: {warning}")
    print_status(
        f"These are the smallest p-values, from {len(effects.rows):,} documents. "
        f"Wrote {', '.join(names)} to {outputs.path}."
    )
