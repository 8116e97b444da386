"""The output directory of `edit` and `update`, which make a new model from a saved one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from scholar_jax.cli.directories import open_output_directory, stage_outputs
from scholar_jax.cli.errors import print_status
from scholar_jax.cli.flags import Flags
from scholar_jax.cli.outputs import write_table
from scholar_jax.cli.runs import MODEL
from scholar_jax.config.commands import FormatOptions
from scholar_jax.errors import ScholarError
from scholar_jax.io.formats import MODEL_FORMAT
from scholar_jax.io.outputs import OutputDirectory, read_output_records

if TYPE_CHECKING:
    import pandas as pd

    from scholar_jax.config.tables import TableSettings
    from scholar_jax.data.corpus import Corpus
    from scholar_jax.inference.fitted import FittedModel

_MODEL_COMMANDS = ("train", "edit", "update")


def open_model_output(flags: Flags, command: str, table_name: str) -> OutputDirectory:
    """Check the output directory of `command`, which also writes `table_name`. Any model there needs --overwrite."""
    names = [MODEL, "topics.csv", table_name, *(f"doc_topics{x}" for x in flags.get(FormatOptions).suffixes)]
    outputs = open_output_directory(flags, command, names)
    if (outputs.path / MODEL_FORMAT.manifest_name).exists():
        raise ScholarError(f"{outputs.path} is a saved model. --output_dir takes a directory to hold the new one.")
    if outputs.list_existing([MODEL]) and not outputs.overwrite:
        raise outputs.make_overwrite_error([MODEL], "from an earlier command")
    MODEL_FORMAT.check_replaceable(outputs.path / MODEL)
    return outputs


def _back_up_other_results(outputs: OutputDirectory) -> None:
    """Move aside what remains of the results that came with the replaced model, such as metrics.json."""
    for command, record in read_output_records(outputs.path).items():
        if command in _MODEL_COMMANDS and command != outputs.command:
            earlier = OutputDirectory(outputs.path, command)
            with earlier.open_staging_directory() as empty_directory:
                earlier.commit(empty_directory, preserved_names=list(record.files))


def write_model_output(
    outputs: OutputDirectory,
    flags: Flags,
    fitted: "FittedModel",
    documents: "tuple[Corpus, TableSettings]",
    tables: "Mapping[str, pd.DataFrame]",
) -> None:
    """Write a model with its topics and documents. A model that it replaces moves to a backup directory.

    Args:
        outputs: From `open_model_output`.
        flags: The command's flags.
        fitted: The new model.
        documents: The corpus of --data, and its layout.
        tables: Further tables, by file name.
    """
    from scholar_jax.analysis.documents import iterate_document_tables
    from scholar_jax.analysis.topic_words import build_topic_table
    from scholar_jax.inference.predict import OBSERVED
    from scholar_jax.inference.reading import encode_documents
    from scholar_jax.inference.serialization import save_model

    (corpus, layout), suffixes = documents, flags.get(FormatOptions).suffixes
    inputs = encode_documents(fitted, corpus, *OBSERVED, layout=layout)
    with stage_outputs(outputs, flags, replaces_model=True, preserved_names=[MODEL]) as directory:
        save_model(fitted, directory / MODEL)
        write_table(directory / "doc_topics", iterate_document_tables(fitted, corpus, inputs), suffixes)
        for name, table in {"topics.csv": build_topic_table(fitted), **tables}.items():
            write_table(directory / name, table)
    _back_up_other_results(outputs)
    print_status(f"{fitted.edits[-1]['description']} Wrote {outputs.path}.")
