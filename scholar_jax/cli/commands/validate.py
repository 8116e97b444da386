"""Make intrusion tasks and random samples for raters, or score their answers.

  scholar-jax validate --model_dir=out --data=speeches.csv --output_dir=validation
  scholar-jax validate --key=validation/key.csv --answers=ana.xlsx,ben.xlsx --output_dir=validation

Give each rater a copy of for_raters/tasks.xlsx, and keep key.csv from them.
"""

from scholar_jax.cli import sources
from scholar_jax.cli.directories import open_output_directory, stage_outputs
from scholar_jax.cli.display import show_table
from scholar_jax.cli.errors import print_status
from scholar_jax.cli.flags import Flags
from scholar_jax.cli.outputs import write_table
from scholar_jax.config.commands import DataOptions, ModelOptions, OutputOptions
from scholar_jax.config.tables import TableSettings
from scholar_jax.config.validation import SampleOptions, ScoringOptions, TaskOptions

SECTIONS = (ModelOptions, DataOptions, TaskOptions, SampleOptions, ScoringOptions, OutputOptions, TableSettings)
_KEY, _SAMPLES, _WORKBOOK, _SHEET = "key.csv", "samples.csv", "for_raters/tasks.xlsx", "for_raters/tasks.csv"
_SCORES = ("scores.csv", "task_scores.csv", "rater_scores.csv")


def _write_tasks(flags: Flags) -> None:
    (data, _), options = sources.get_data_paths(flags), flags.get(TaskOptions)
    outputs = open_output_directory(flags, "validate", [_KEY, _SAMPLES, _WORKBOOK, _SHEET])
    fitted = sources.load_fitted_model(flags)

    from scholar_jax.analysis.examples import iterate_share_blocks
    from scholar_jax.analysis.validation.samples import sample_documents
    from scholar_jax.analysis.validation.tasks import make_intrusion_tasks
    from scholar_jax.reporting.tables import truncate_texts
    from scholar_jax.workflows.intrusion_sheets import write_task_workbook

    corpus, _ = sources.read_corpus_for_model(flags, fitted, data)
    tasks, num_documents = make_intrusion_tasks(fitted, corpus, options), flags.get(SampleOptions).num_documents
    samples = sample_documents(corpus, iterate_share_blocks(fitted, corpus), num_documents, options.seed)
    with stage_outputs(outputs, flags) as directory:
        for name, table in {_KEY: tasks.key, _SHEET: tasks.sheet, _SAMPLES: truncate_texts(samples)}.items():
            write_table(directory / name, table)
        write_task_workbook(tasks.sheet, directory / _WORKBOOK)
        is_protected = outputs.list_existing([_KEY]) and not outputs.overwrite
        if is_protected and (outputs.path / _KEY).read_bytes() != (directory / _KEY).read_bytes():
            raise outputs.make_overwrite_error([_KEY], "for other tasks, which raters may be working on")
    print_status(
        f"Wrote {len(tasks.sheet):,} tasks to {outputs.path / _WORKBOOK}, their key to {outputs.path / _KEY}, "
        f"and {len(samples):,} sampled documents to {outputs.path / _SAMPLES}."
    )


def _write_scores(flags: Flags) -> None:
    key, answers = flags.require("key"), flags.require("answers")
    # Scores have their own record in the manifest, so that writing them beside the tasks does not remove those.
    outputs = open_output_directory(Flags({"data": key} | flags.given), "validate_scores", _SCORES)

    from scholar_jax.workflows.intrusion_sheets import score_intrusion_tasks

    scores = score_intrusion_tasks(key, answers)
    with stage_outputs(outputs, flags) as directory:
        for name, table in zip(_SCORES, scores, strict=True):
            write_table(directory / name, table)
    show_table(scores.summary.drop(columns=["num_answers", "agreement", "topic_log_odds"]))
    print_status(f"Wrote {', '.join(_SCORES)} to {outputs.path}.")


def run(flags: Flags) -> None:
    """Score answers if `flags` has --key or --answers; otherwise make tasks."""
    options = flags.get(ScoringOptions)
    if options.key or options.answers:
        _write_scores(flags)
    else:
        _write_tasks(flags)
