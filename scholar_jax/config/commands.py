"""Settings that only the commands have: what to read, and where to write."""

from dataclasses import dataclass

from scholar_jax.config.embeddings import EncoderSettings
from scholar_jax.config.fields import Section, declare_setting


@dataclass(frozen=True, kw_only=True)
class DataOptions(Section):
    """The documents."""

    data: str | None = declare_setting(None, "The documents: a file, a directory, a glob or a prepared corpus.")
    dataset: str | None = declare_setting(
        None, "A named corpus in place of --data; the later of the two wins.", choices=("sotu", "imdb", "20ng")
    )


@dataclass(frozen=True, kw_only=True)
class TestOptions(Section):
    """Held-out documents."""

    test_data: str | None = declare_setting(None, "Documents that are measured, but not trained on.")


@dataclass(frozen=True, kw_only=True)
class ReferenceOptions(Section):
    """External coherence."""

    reference_data: str | None = declare_setting(None, "Another corpus, in which to measure the topics' NPMI.")


@dataclass(frozen=True, kw_only=True)
class ModelOptions(EncoderSettings):
    """The trained model."""

    model_dir: str | None = declare_setting(
        None, "The --output_dir of a train run, or a directory written by Scholar.save."
    )


@dataclass(frozen=True, kw_only=True)
class DirectoryOptions(Section):
    """Where results go."""

    output_dir: str | None = declare_setting(None, "The directory to write to. Default: a new one under runs/.")


@dataclass(frozen=True, kw_only=True)
class OutputOptions(DirectoryOptions):
    """Results that are there already."""

    overwrite: bool = declare_setting(
        False, "Replace another run's results in --output_dir. Files that you wrote or edited are backed up."
    )


@dataclass(frozen=True, kw_only=True)
class FormatOptions(Section):
    """The table of documents."""

    table_format: str = declare_setting("both", "The format of doc_topics.", choices=("csv", "parquet", "both"))

    @property
    def suffixes(self) -> tuple[str, ...]:
        return (".csv", ".parquet") if self.table_format == "both" else (f".{self.table_format}",)
