"""Measure a model on held-out documents, and print the measures as JSON.

  scholar-jax evaluate --model_dir=out --data=test.csv --reference_data=news.csv

With --output_dir they are also written to metrics.json there. --dataset means its test split, if it has one.
"""

from scholar_jax.cli import sources
from scholar_jax.cli.directories import open_output_directory, stage_outputs
from scholar_jax.cli.flags import Flags
from scholar_jax.cli.outputs import format_json, write_text
from scholar_jax.config.cluster import DeviceSettings
from scholar_jax.config.commands import DataOptions, ModelOptions, OutputOptions, ReferenceOptions
from scholar_jax.config.tables import TableSettings

SECTIONS = (ModelOptions, DataOptions, ReferenceOptions, OutputOptions, TableSettings, DeviceSettings)


def run(flags: Flags) -> None:
    """Compute the measures of the model that `flags` name."""
    data, test_split = sources.get_data_paths(flags)
    outputs = open_output_directory(flags, "evaluate", ["metrics.json"]) if flags.given.get("output_dir") else None
    fitted = sources.load_fitted_model(flags)

    from scholar_jax.analysis.metrics import compute_model_metrics
    from scholar_jax.inference.reading import encode_documents
    from scholar_jax.metadata.encoder import PARTS

    corpus, layout = sources.read_corpus_for_model(flags, fitted, test_split or data)
    inputs, reference = encode_documents(fitted, corpus, *PARTS, layout=layout), sources.read_reference(flags, fitted)
    text = format_json(compute_model_metrics(fitted, inputs, None if reference is None else reference.counts))
    if outputs:
        with stage_outputs(outputs, flags) as directory:
            write_text(directory / "metrics.json", text)
    print(text, end="")
