"""Settings of the commands that edit, update and align saved models."""

from dataclasses import dataclass

from scholar_jax.config.fields import Section, declare_setting


@dataclass(frozen=True, kw_only=True)
class EditOptions(Section):
    """The edit. Give one of --merge, --split and --drop, with topic numbers or names."""

    merge: tuple[str, ...] = declare_setting((), "Topics to merge into the one with the lowest number.")
    split: str | None = declare_setting(None, "A topic to split. Its further parts become the last topics.")
    num_parts: int = declare_setting(2, "The number of parts of --split.", minimum=2)
    drop: tuple[str, ...] = declare_setting((), "Topics to remove.")


@dataclass(frozen=True, kw_only=True)
class UpdateOptions(Section):
    """What an update may add."""

    num_new_topics: int = declare_setting(0, "The number of topics to add for subjects that are new.", minimum=0)
    max_new_words: int | None = declare_setting(
        None, "The most words to add to the vocabulary. Default: the model's vocab_size.", minimum=0
    )


@dataclass(frozen=True, kw_only=True)
class AlignOptions(Section):
    """The model to compare with."""

    other_model_dir: str | None = declare_setting(None, "A second model, given as --model_dir is.")
