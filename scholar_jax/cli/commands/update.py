"""Update a model with new documents, and write the result as a new model.

  scholar-jax update --model_dir=out --data=new.csv --output_dir=updated
  scholar-jax update --model_dir=out --data=new.csv --num_new_topics=2 --output_dir=updated

--data takes the new documents only. Topics keep their numbers and names, and new words and levels are added.
"""

from scholar_jax.cli import display, sources
from scholar_jax.cli.derived_models import open_model_output, write_model_output
from scholar_jax.cli.flags import Flags
from scholar_jax.config.cluster import DeviceSettings
from scholar_jax.config.commands import DataOptions, FormatOptions, ModelOptions, OutputOptions
from scholar_jax.config.editing import UpdateOptions
from scholar_jax.config.tables import TableSettings

SECTIONS = (ModelOptions, UpdateOptions, DataOptions, OutputOptions, FormatOptions, TableSettings, DeviceSettings)
_MOVEMENT = "topic_movement.csv"


def run(flags: Flags) -> None:
    """Update the model that `flags` name with new documents, and save the result."""
    options, (data, _) = flags.get(UpdateOptions), sources.get_data_paths(flags)
    outputs, fitted = open_model_output(flags, "update", _MOVEMENT), sources.load_fitted_model(flags)

    from scholar_jax.analysis.topic_words import list_topic_titles
    from scholar_jax.inference.new_words import read_with_new_words
    from scholar_jax.workflows.progress import display_progress
    from scholar_jax.workflows.updating import build_movement_table, update_model

    layout = sources.resolve_layout(flags, fitted, data)
    corpus = read_with_new_words(fitted, data, layout, options.max_new_words)
    with display_progress() as on_progress:
        updated = update_model(fitted, corpus, options.num_new_topics, layout=layout, on_progress=on_progress)
    movement = build_movement_table(updated)
    write_model_output(outputs, flags, updated, (corpus, layout), {_MOVEMENT: movement})
    display.show_table(movement.assign(title=list_topic_titles(updated))[updated.active_topics])
