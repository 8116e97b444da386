"""Tokenise once, into a corpus directory that --data accepts and that is memory-mapped.

  scholar-jax prepare --data='articles/*.parquet' --vocab_size=20000 --output_dir=corpus

With --model_dir, the tokeniser, the vocabulary and the text and id columns are that model's.
With --sentence_encoder or --document_embeddings, or a model that has an encoder, the vectors are stored too.
"""

from dataclasses import replace

from scholar_jax.cli import display, sources
from scholar_jax.cli.directories import open_output_directory
from scholar_jax.cli.errors import print_status
from scholar_jax.cli.flags import Flags
from scholar_jax.config.commands import DataOptions, DirectoryOptions, ModelOptions
from scholar_jax.config.settings import Settings
from scholar_jax.config.tables import TableSettings
from scholar_jax.config.text import TextSettings

SECTIONS = (DataOptions, DirectoryOptions, ModelOptions, TableSettings, TextSettings)


def run(flags: Flags) -> None:
    """Write the prepared corpus that `flags` describe."""
    (data, _), settings = sources.get_data_paths(flags), flags.get(Settings)
    directory, preprocessor = open_output_directory(flags, "corpus").path, None
    encoder = None
    if flags.get(ModelOptions).model_dir:
        fitted = sources.load_fitted_model(flags)
        preprocessor, encoder = fitted.preprocessor, fitted.sentence_encoder
        settings = replace(fitted.settings, **vars(sources.resolve_layout(flags, fitted, data)))
    sources.check_columns(data, settings.table)

    from scholar_jax.data.prepared import prepare_corpus

    display.show_corpus(prepare_corpus(data, settings, directory, preprocessor, encoder))
    print_status(f"Wrote {directory}.")
