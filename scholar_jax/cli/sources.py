"""The documents and the model that a command's flags name, checked before anything slow is imported."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from scholar_jax.cli.custom_code import import_parts
from scholar_jax.cli.flags import Flags
from scholar_jax.config.cluster import DeviceSettings
from scholar_jax.config.commands import DataOptions
from scholar_jax.config.tables import TableSettings
from scholar_jax.data.datasets import dataset_paths
from scholar_jax.errors import ScholarError
from scholar_jax.io.files import to_local_path, to_path
from scholar_jax.io.names import find_column
from scholar_jax.io.tables import read_column_names

if TYPE_CHECKING:
    from scholar_jax.data.corpus import Corpus
    from scholar_jax.inference.fitted import FittedModel


def get_data_paths(flags: Flags) -> tuple[str, str | None]:
    """Return the path of the documents that `flags` name, and of the test documents if there are any."""
    options = flags.get(DataOptions)
    if options.dataset:
        train, test_split = dataset_paths(options.dataset)
        return str(train), flags.given.get("test_data", test_split and str(test_split))
    if not options.data:
        raise ScholarError("Give the documents with --data, or try --dataset=sotu. See --help.")
    return options.data, flags.given.get("test_data")


def get_data_name(flags: Flags) -> str:
    """Return a name for the documents of `flags`, for use in a default output directory."""
    path = Path(flags.given.get("dataset") or flags.require("data")).absolute()
    stems = (part.split(".")[0] for part in reversed(path.parts[1:]) if not set(part) & set("*?["))
    return next(filter(None, stems), "documents")


def check_columns(source: str, layout: TableSettings, columns: Sequence[str] = (), formula: str | None = None) -> None:
    """Check that `source`, read by `layout`, has `columns` and those of `formula`. Only headers are read."""
    path = to_local_path(source)
    if path.suffix == ".npz" or any((path / name).exists() for name in ("train.npz", "indptr.bin")):
        return
    names = read_column_names(source, layout)
    try:
        for name in filter(None, (layout.text, layout.id, *columns)):
            find_column(names, name)
        if formula:
            from scholar_jax.metadata.formulas import list_formula_columns

            for name in list_formula_columns(formula):
                find_column(names, name)
    except ScholarError as error:
        raise ScholarError(f"{source}: {error}") from None


def load_fitted_model(flags: Flags) -> "FittedModel":
    """Load the model of --model_dir in `flags`, with the custom parts of --parts."""
    directory = flags.require("model_dir")
    if not to_path(directory).is_dir():
        raise ScholarError(f"--model_dir: there is no directory {directory}.")
    if flags.given.get("text") and flags.given.get("data"):
        check_columns(flags.given["data"], flags.get(TableSettings))
    from scholar_jax.inference.serialization import load_model, replace_sentence_encoder

    fitted = replace_sentence_encoder(load_model(directory, import_parts(flags)), flags.given.get("sentence_encoder"))
    return replace(fitted, settings=replace(fitted.settings, **vars(flags.get(DeviceSettings))))


def resolve_layout(flags: Flags, fitted: "FittedModel", source: str) -> TableSettings:
    """Return the layout of `source`: that of the training file of `fitted`, overridden by `flags`."""
    from scholar_jax.inference.reading import adapt_layout

    return adapt_layout(source, flags.get(TableSettings, fitted.layout), fixed=flags.given)


def read_corpus_for_model(flags: Flags, fitted: "FittedModel", source: str) -> tuple["Corpus", TableSettings]:
    """Count `source` over the vocabulary of `fitted`, and return it with its layout under `flags`."""
    layout = resolve_layout(flags, fitted, source)
    return fitted.read(source, layout), layout


def read_reference(flags: Flags, fitted: "FittedModel") -> "Corpus | None":
    """Count --reference_data of `flags` over the vocabulary of `fitted`, if it is given."""
    if not (source := flags.given.get("reference_data")):
        return None
    from scholar_jax.data.corpus import load_corpus
    from scholar_jax.inference.reading import adapt_layout

    layout = replace(flags.get(TableSettings, fitted.layout), id=None)
    return load_corpus(source, fitted.preprocessor, adapt_layout(source, layout))
