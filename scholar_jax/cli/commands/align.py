"""Pair the topics of two models.

  scholar-jax align --model_dir=out --other_model_dir=refit
  scholar-jax align --model_dir=out --other_model_dir=refit --data=speeches.csv --output_dir=pairs

Topics are compared by their words or, with --data, by their shares of those documents. With --output_dir the table is
also written to alignment.csv there.
"""

from scholar_jax.cli import display, sources
from scholar_jax.cli.custom_code import import_parts
from scholar_jax.cli.directories import open_output_directory, stage_outputs
from scholar_jax.cli.flags import Flags
from scholar_jax.cli.outputs import write_table
from scholar_jax.config.commands import DataOptions, ModelOptions, OutputOptions
from scholar_jax.config.editing import AlignOptions
from scholar_jax.config.tables import TableSettings

SECTIONS = (ModelOptions, AlignOptions, DataOptions, OutputOptions, TableSettings)
_ALIGNMENT = "alignment.csv"


def run(flags: Flags) -> None:
    """Match the topics of the two models that `flags` name."""
    other_directory = flags.require("other_model_dir")
    outputs = None
    if flags.given.get("output_dir"):  # --data only names a default directory, so any value serves
        outputs = open_output_directory(Flags(flags.given | {"data": other_directory}), "align", [_ALIGNMENT])
    fitted = sources.load_fitted_model(flags)

    from scholar_jax.analysis.alignment import build_alignment_table
    from scholar_jax.inference.serialization import load_model

    other = load_model(other_directory, import_parts(flags))
    if flags.given.get("data") or flags.given.get("dataset"):
        data = sources.get_data_paths(flags)[0]
        word_flags = flags  # for a model without embeddings
        if fitted.embedding_arrays or other.embedding_arrays:
            word_flags = Flags({name: x for name, x in flags.given.items() if name != "document_embeddings"})
        table = build_alignment_table(
            fitted, other, lambda x: sources.read_corpus_for_model(flags if x.embedding_arrays else word_flags, x, data)
        )
    else:
        table = build_alignment_table(fitted, other)
    if outputs:
        with stage_outputs(outputs, flags) as directory:
            write_table(directory / _ALIGNMENT, table)
    text_columns = {name: table[name].astype("string").fillna("") for name in table.columns.drop("similarity")}
    text_columns |= {name: text_columns[name].str.split().str[:5].str.join(" ") for name in ("words", "other_words")}
    display.show_table(table.assign(**text_columns))
