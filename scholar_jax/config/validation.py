"""Settings of the `validate` command."""

from dataclasses import dataclass

from scholar_jax.config.fields import Section, declare_setting


@dataclass(frozen=True, kw_only=True)
class TaskOptions(Section):
    """The intrusion tasks."""

    num_topic_tasks: int = declare_setting(50, "The number of documents with a topic intrusion task.", minimum=0)
    max_characters: int = declare_setting(2000, "The characters shown of each document.", minimum=1, maximum=30_000)
    seed: int = declare_setting(0, "The seed of the intruders, the order of options and the samples.", minimum=0)


@dataclass(frozen=True, kw_only=True)
class SampleOptions(Section):
    """The random samples."""

    num_documents: int = declare_setting(10, "The documents drawn for each topic in samples.csv.", minimum=1)


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(Section):
    """Scoring, which needs neither the model nor the documents."""

    key: str | None = declare_setting(None, "The key.csv that was written with the tasks.")
    answers: tuple[str, ...] = declare_setting((), "The completed sheets: files, globs or directories.")
