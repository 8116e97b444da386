"""Settings of the report, and of the `topics` command."""

from dataclasses import dataclass, field, fields
from typing import Any

from scholar_jax.config.effects import EffectOptions
from scholar_jax.config.fields import Section, declare_setting
from scholar_jax.errors import ScholarError

RANKINGS = {
    "default": "The model's own ranking, as in topics.csv.",
    "probability": "The words that a document of this topic alone uses most.",
    "frex": "Words that are both frequent in this topic and exclusive to it.",
    "lift": "Words whose probability here most exceeds their probability over all topics.",
    "deviation": "The words that this topic raises most above the background.",
    "negative": "The words that this topic lowers most below the background.",
}
FIGURE_FORMATS = ("pdf", "svg", "png")


def _copy_effect_setting(name: str, help: str | None = None) -> Any:
    """Declare the setting `name` as `EffectOptions` does, optionally with another `help`."""
    (original,) = (item for item in fields(EffectOptions) if item.name == name)
    return field(default=original.default, metadata=original.metadata | ({"help": help} if help else {}))


@dataclass(frozen=True, kw_only=True)
class PageOptions(Section):
    """The page, report.html."""

    title: str | None = declare_setting(None, "The heading of the page. Default: from the name of the documents.")
    excerpts: bool = declare_setting(
        True, "Quote each topic's most representative documents. Without, only ids are shown."
    )


@dataclass(frozen=True, kw_only=True)
class TrainPageOptions(PageOptions):
    """Whether there is a page."""

    report: bool = declare_setting(True, "Write report.html.")


@dataclass(frozen=True, kw_only=True)
class ReportOptions(PageOptions):
    """The effects and trends that the report shows."""

    formula: str | None = _copy_effect_setting(
        "formula", "What topic shares are regressed on. Default: the model's columns."
    )
    time: str | None = declare_setting(None, "The column of dates or years for trends. Default: one that is named so.")
    cluster: str | None = _copy_effect_setting("cluster")
    confidence: float = _copy_effect_setting("confidence")
    refit: bool = _copy_effect_setting("refit", "Refit a model without its labels where effects need it, or show none.")
    comparison: str | None = declare_setting(
        None, 'The comparison in the table for publication, such as "party: R vs D". Default: the first.'
    )
    max_documents: int | None = declare_setting(
        None, "Use a random sample of this many documents, to bound time and memory. Default: all.", minimum=1
    )


@dataclass(frozen=True, kw_only=True)
class FigureOptions(Section):
    """The figures."""

    figure_formats: tuple[str, ...] = declare_setting(
        FIGURE_FORMATS, "The formats of the figures; leave it empty to draw none.", choices=FIGURE_FORMATS
    )
    figure_topics: tuple[int, ...] = declare_setting((), "The topics that the figures show. Default: all.", minimum=0)


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(Section):
    """What to show."""

    ranking: str = declare_setting("default", "How each topic's words are ranked.", choices=tuple(RANKINGS))
    num_words: int = declare_setting(10, "The words shown for each topic or group.", minimum=1)
    wording: str | None = declare_setting(
        None, "A covariate, to show the words of its groups: overall, and in each topic."
    )
    num_documents: int = declare_setting(
        3, "With --data, the representative documents shown for each topic.", minimum=1
    )


@dataclass(frozen=True, kw_only=True)
class NamingOptions(Section):
    """Names, which are saved with the model."""

    names: tuple[str, ...] = declare_setting((), "Names for topics, each as number=name. An empty name removes one.")
    names_file: str | None = declare_setting(
        None, "A table, such as a CSV or Excel file, with the columns topic and name."
    )

    @property
    def numbered(self) -> dict[int, str]:
        """The names of `names`, by topic."""
        items = [item.partition("=") for item in self.names]
        for number, equals, name in items:
            if not (equals and number.strip().isdecimal()):
                raise ScholarError(
                    f"names takes number=name, not {number + equals + name!r}. "
                    'Put an item that holds a comma in double quotes: "3=War, peace".'
                )
        return {int(number): name for number, _, name in items}
