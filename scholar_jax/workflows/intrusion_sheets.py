"""Intrusion tasks as files: the workbook for raters, and the completed sheets and key that are scored."""

import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from scholar_jax.analysis.validation.scores import IntrusionScores, score_answers
from scholar_jax.analysis.validation.tasks import NUM_OPTIONS, OPTION_COLUMNS, SHARE_COLUMNS, IntrusionTasks
from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.files import write_file_atomically
from scholar_jax.io.input_files import list_files
from scholar_jax.io.names import (
    MISSING_WORDS,
    escape_control_characters,
    find_column,
    format_list,
    has_column,
    normalize_name,
)
from scholar_jax.io.tables import read_batches

_COLUMN_WIDTHS = {"task": 17, "question": 26, "text": 90, "answer": 9}
_OPTION_WIDTH = 18
_MAX_CELL_LENGTH = 32_767


def write_task_workbook(sheet: pd.DataFrame, path: Path) -> None:
    """Write the `sheet` of `IntrusionTasks` to the Excel file `path`, with wrapped text and no formulas."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font

    workbook = Workbook()
    worksheet = workbook.active
    worksheet.title, worksheet.freeze_panes = "tasks", "A2"
    for row_number, values in enumerate([sheet.columns, *sheet.itertuples(index=False)], 1):
        for column_number, value in enumerate(values, 1):
            if value:
                cell = worksheet.cell(row_number, column_number, escape_control_characters(value)[:_MAX_CELL_LENGTH])
                cell.data_type, cell.alignment = "s", Alignment(wrap_text=True, vertical="top")
    for cell in worksheet[1]:
        cell.font = Font(bold=True)
        worksheet.column_dimensions[cell.column_letter].width = _COLUMN_WIDTHS.get(cell.value, _OPTION_WIDTH)
    with write_file_atomically(path) as temporary_path:
        workbook.save(temporary_path)


def _read_columns(source: Any, names: list[str], optional_names: tuple[str, ...] = ()) -> pd.DataFrame:
    """Return the columns `names` and any of `optional_names` of a file or frame, as stripped strings."""
    table = source
    if not isinstance(source, pd.DataFrame):
        table = pd.concat([batch.to_pandas() for batch in read_batches(source, TableSettings(text="task"))])
    names = [*names, *(name for name in optional_names if has_column(table.columns, name))]
    columns = {name: table[find_column(table.columns, name)].astype("str").fillna("").str.strip() for name in names}
    return pd.DataFrame(columns).reset_index(drop=True)


def _read_key(tasks: Any) -> pd.DataFrame:
    source = tasks.key if isinstance(tasks, IntrusionTasks) else tasks
    try:
        key = _read_columns(source, ["task", "kind", "intruder", "topic", *OPTION_COLUMNS, *SHARE_COLUMNS])
        key = key[key["task"] != ""]
        numbers = key[["intruder", "topic", *SHARE_COLUMNS]].replace("", None).apply(pd.to_numeric)
        key = key.assign(**numbers).astype({"intruder": int, "topic": int})
        if key["task"].duplicated().any() or not key["intruder"].between(1, key["kind"].map(NUM_OPTIONS)).all():
            raise ValueError("A task is repeated, or its kind or intruder is invalid.")
    except (ScholarError, ValueError) as error:
        raise ScholarError(f"The key must be the key.csv that was written with the tasks. {error}") from None
    return key


def _iterate_sheets(answers: Any) -> Iterator[tuple[str, Any]]:
    """Yield each rater's name with a file or frame."""
    if isinstance(answers, Mapping):
        yield from ((str(rater), source) for rater, source in answers.items())
        return
    sources = [answers] if isinstance(answers, str | os.PathLike | pd.DataFrame) else answers
    for number, source in enumerate(sources, 1):
        if isinstance(source, pd.DataFrame):
            yield f"rater {number}", source
        else:
            yield from ((f"{path}", path) for path in list_files(source)[1])


def _parse_answer(answer: str, task: pd.Series) -> int | None:
    """Return the number of the option of `task` that `answer` gives by number or by text; None if it was skipped."""
    text, num_options = normalize_name(answer), NUM_OPTIONS[task["kind"]]
    columns = list(enumerate(OPTION_COLUMNS[:num_options], 1))
    numbers = {normalize_name(task[column]): number for number, column in columns}
    numbers |= {form: number for number, column in columns for form in (column, f"{number}", f"{number}.0")}
    if text and text not in numbers and text not in MISSING_WORDS:
        raise ScholarError(
            f"The answer {answer!r} to {task.name} must be a number from 1 to {num_options}, or an option's text."
        )
    return numbers.get(text)


def _read_sheet(rater: str, source: Any, key: pd.DataFrame) -> pd.DataFrame:
    sheet = _read_columns(source, ["task", "answer"], ("rater",))
    sheet = sheet[sheet["answer"] != ""]
    if unknown := sheet.loc[~sheet["task"].isin(key.index), "task"].tolist():
        raise ScholarError(f"The key has no task {format_list(unknown, 3)}. Use the key that came with this sheet.")
    numbers = [_parse_answer(row.answer, key.loc[row.task]) for row in sheet.itertuples()]
    sheet = sheet.assign(answer=numbers, rater=sheet["rater"].replace("", rater) if "rater" in sheet else rater)
    return sheet.dropna().astype({"answer": int})


def score_intrusion_tasks(tasks: Any, answers: Any) -> IntrusionScores:
    """Read and score completed sheets. Tasks without an answer are left out.

    Args:
        tasks: An `IntrusionTasks`, its key, or the path of key.csv.
        answers: A sheet, a list of sheets, or a mapping from raters' names to sheets. A sheet is a frame or a path
            with the columns `task` and `answer`, and optionally `rater`. A path may be a glob or a directory.

    Returns:
        The scores by kind of task, by task and by rater.
    """
    key, sheets, unanswered = _read_key(tasks), [], []
    for rater, source in _iterate_sheets(answers):
        try:
            sheet = _read_sheet(rater, source, key.set_index("task"))
        except ScholarError as error:
            raise ScholarError(f"{rater}: {error}") from None
        if len(sheet):
            sheets.append(sheet)
        else:
            unanswered.append(rater)
    if not sheets:
        raise ScholarError("There is nothing to score: the column 'answer' is empty in every sheet.")
    if unanswered:
        warnings.warn(f"These sheets have no answers: {format_list(unanswered)}.", ScholarWarning, stacklevel=2)
    table = pd.concat(sheets, ignore_index=True)
    if len(repeated := table[table.duplicated(["rater", "task"])]):
        raise ScholarError(f"{repeated['rater'].iloc[0]} has more than one answer to {repeated['task'].iloc[0]}.")
    return score_answers(key, table)
