"""Settings of regressions, robustness checks and comparisons of wording."""

import re
from dataclasses import dataclass

from scholar_jax.config.fields import Section, declare_setting
from scholar_jax.errors import ScholarError

_CLUSTER_HELP = (
    'The column whose groups are independent, such as the speaker, or "none". Default: chosen from the data.'
)


@dataclass(frozen=True, kw_only=True)
class EffectOptions(Section):
    """The regression, and the tables to write beside its coefficients."""

    formula: str | None = declare_setting(
        None, "What topic shares are regressed on. Default: the model's prevalence formula."
    )
    cluster: str | None = declare_setting(None, _CLUSTER_HELP)
    confidence: float = declare_setting(0.95, "The level of the intervals.", above=0, below=1)
    contrasts: tuple[str, ...] = declare_setting(
        (), "Columns whose levels, or quartiles, are compared in contrasts.csv."
    )
    curves: tuple[str, ...] = declare_setting((), "Columns along which the mean share is predicted in curves.csv.")
    by: str | None = declare_setting(None, "A category with a curve for each of its levels.")
    permute: tuple[str, ...] = declare_setting((), "Columns tested by permutation in permutations.csv.")
    permutations: int = declare_setting(999, "The number of permutations.", minimum=1)
    seed: int = declare_setting(0, "The seed of the permutations.", minimum=0)
    topic_groups: tuple[str, ...] = declare_setting(
        (), "Sums of topics to analyse in place of topics, each as name=0+4+7."
    )
    refit: bool = declare_setting(
        True, "Where the model learned these documents' labels, refit its topics without them."
    )
    robustness: bool = declare_setting(
        False, "Estimate the contrasts, or else the coefficients, again in refitted models, in robustness.csv."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.by and not self.curves:
            raise ScholarError("by needs curves.")
        if self.robustness and self.topic_groups:
            raise ScholarError("robustness matches single topics, so it cannot be combined with topic_groups.")
        if len(self.groups) < len(self.topic_groups):
            raise ScholarError("Two of topic_groups have the same name.")

    @property
    def groups(self) -> dict[str, list[int]]:
        """The topics of each group."""
        groups = {}
        for item in self.topic_groups:
            if not (match := re.fullmatch(r"(.+)=( *[0-9]+ *(?:\+ *[0-9]+ *)*)", item)):
                raise ScholarError(f"topic_groups takes name=0+4+7, not {item!r}.")
            groups[match[1].strip()] = [int(topic) for topic in match[2].split("+")]
        return groups


@dataclass(frozen=True, kw_only=True)
class RobustnessOptions(Section):
    """The models that `robustness` fits."""

    num_topics: tuple[int, ...] = declare_setting(
        (), "The numbers of topics to refit with. Default: 2/3, 1 and 3/2 times the model's.", minimum=2
    )
    num_seeds: int = declare_setting(3, "The refits with each number of topics.", minimum=1)


@dataclass(frozen=True, kw_only=True)
class WordingOptions(Section):
    """The comparison of `wording`."""

    cluster: str | None = declare_setting(None, _CLUSTER_HELP)
    wording_format: str = declare_setting(
        "words",
        "Show the significant words as lists, or with their statistics; or the decoder's untested lists.",
        choices=("words", "statistics", "untested"),
    )
