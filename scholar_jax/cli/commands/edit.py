"""Merge, split or drop topics, and write the result as a new model.

  scholar-jax edit --model_dir=out --data=speeches.csv --merge=3,7 --output_dir=merged
  scholar-jax edit --model_dir=out --data=speeches.csv --split=4 --num_parts=3 --output_dir=split
  scholar-jax edit --model_dir=out --data=speeches.csv --drop=0,12 --output_dir=smaller

--data takes the training documents. The other topics keep their names, words and order.
"""

from functools import partial

from scholar_jax.cli import display, sources
from scholar_jax.cli.derived_models import open_model_output, write_model_output
from scholar_jax.cli.flags import Flags
from scholar_jax.config.cluster import DeviceSettings
from scholar_jax.config.commands import DataOptions, FormatOptions, ModelOptions, OutputOptions
from scholar_jax.config.editing import EditOptions
from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError

SECTIONS = (ModelOptions, EditOptions, DataOptions, OutputOptions, FormatOptions, TableSettings, DeviceSettings)
_MAPPING = "topic_mapping.csv"


def _parse_topic(text: str) -> int | str:
    return int(text) if text.strip().isdecimal() else text.strip()


def run(flags: Flags) -> None:
    """Edit the topics of the model that `flags` name, and save the result."""
    options, (data, _) = flags.get(EditOptions), sources.get_data_paths(flags)
    if sum(map(bool, (options.merge, options.split, options.drop))) != 1:
        raise ScholarError("Give exactly one of --merge, --split and --drop, since each can renumber the topics.")
    if "num_parts" in flags.given and not options.split:
        raise ScholarError("--num_parts needs --split.")
    outputs, fitted = open_model_output(flags, "edit", _MAPPING), sources.load_fitted_model(flags)

    from scholar_jax.analysis.topic_words import list_topic_titles
    from scholar_jax.inference.predict import OBSERVED
    from scholar_jax.inference.reading import encode_documents
    from scholar_jax.workflows import editing
    from scholar_jax.workflows.progress import display_progress

    if options.split:
        edit = partial(editing.split_topic, topic=_parse_topic(options.split), num_parts=options.num_parts)
    else:
        function = editing.merge_topics if options.merge else editing.drop_topics
        edit = partial(function, topics=list(map(_parse_topic, options.merge or options.drop)))
    corpus, layout = sources.read_corpus_for_model(flags, fitted, data)
    with display_progress() as on_progress:
        edited = edit(fitted, encode_documents(fitted, corpus, *OBSERVED, layout=layout), on_progress=on_progress)
    mapping, titles = editing.build_mapping_table(edited), dict(enumerate(list_topic_titles(edited)))
    write_model_output(outputs, flags, edited, (corpus, layout), {_MAPPING: mapping})
    new_topics = mapping["new_topic"]
    display.show_table(
        mapping.assign(new_topic=new_topics.astype("string").fillna("dropped"), title=new_topics.map(titles).fillna(""))
    )
