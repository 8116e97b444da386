"""Write the topic shares and the predictions of new documents.

  scholar-jax infer --model_dir=out --data=new.csv --output_dir=scored

The text and id columns and the column types are those of training, unless flags give others.
"""

from scholar_jax.cli import sources
from scholar_jax.cli.directories import open_output_directory, stage_outputs
from scholar_jax.cli.errors import print_status
from scholar_jax.cli.flags import Flags
from scholar_jax.cli.outputs import write_table
from scholar_jax.config.cluster import DeviceSettings
from scholar_jax.config.commands import DataOptions, FormatOptions, ModelOptions, OutputOptions
from scholar_jax.config.tables import TableSettings

SECTIONS = (ModelOptions, DataOptions, OutputOptions, FormatOptions, TableSettings, DeviceSettings)


def run(flags: Flags) -> None:
    """Apply the model that `flags` name to documents, and write the tables."""
    (data, _), suffixes = sources.get_data_paths(flags), flags.get(FormatOptions).suffixes
    outputs = open_output_directory(flags, "infer", [f"doc_topics{suffix}" for suffix in suffixes])
    fitted = sources.load_fitted_model(flags)

    from scholar_jax.analysis.documents import iterate_document_tables
    from scholar_jax.inference.predict import OBSERVED, get_share_metadata
    from scholar_jax.inference.reading import encode_documents
    from scholar_jax.inference.unknown_words import warn_about_unknown_words

    corpus, layout = sources.read_corpus_for_model(flags, fitted, data)
    warn_about_unknown_words(fitted, corpus)
    roles = OBSERVED if fitted.metadata.labels else get_share_metadata(fitted)
    inputs = encode_documents(fitted, corpus, *roles, layout=layout)
    with stage_outputs(outputs, flags) as directory:
        write_table(directory / "doc_topics", iterate_document_tables(fitted, corpus, inputs), suffixes)
    if num_empty := len(corpus) - len(corpus.scored_rows):
        print_status(
            f"warning: {num_empty:,} of {len(corpus):,} documents have no known word, and get the prior's shares."
        )
    print_status(f"Wrote the shares of {len(corpus):,} documents to {outputs.path}.")
