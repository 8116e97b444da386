"""Settings of a search over numbers of topics and seeds."""

import dataclasses
from dataclasses import dataclass

from scholar_jax.config.fields import Section, declare_setting
from scholar_jax.config.settings import Settings
from scholar_jax.errors import ScholarError


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Section):
    """The models to compare, and the rule that recommends one."""

    num_topics: tuple[int, ...] = declare_setting((5, 10, 20, 40), "The numbers of topics to compare.", minimum=2)
    num_seeds: int = declare_setting(3, "Fits of each size, with the seeds from `seed` on.", minimum=2)
    dev_fraction: float = declare_setting(
        0.2, "The fraction of documents held out, if there is no test data.", minimum=0, below=1
    )
    sample_fraction: float = declare_setting(
        0.8, "The fraction of the other documents that each seed draws to train on.", above=0, maximum=1
    )
    max_documents: int = declare_setting(100_000, "The most documents in a training sample, or held out.", minimum=2)
    tolerance: float = declare_setting(
        0.01, "Recommend the smallest model whose completion perplexity is this close to the best.", minimum=0
    )
    min_stability: float = declare_setting(0.5, "Recommend no size with a lower stability.", minimum=0, maximum=1)
    min_diversity: float = declare_setting(0.7, "Recommend no size with a lower diversity.", minimum=0, maximum=1)
    min_coverage: float = declare_setting(
        0.25,
        "Recommend no size in which a topic's coverage is below this fraction of the median topic's.",
        minimum=0,
        maximum=1,
    )


@dataclass(frozen=True, kw_only=True)
class SearchSettings(SearchOptions, Settings):  # type: ignore[misc]
    """The settings of a fit, with several numbers of topics."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.num_topics:
            raise ScholarError("Give num_topics to compare, such as 10,20,40.")
        for name in ("multi_host", "checkpoint_dir"):
            if getattr(self, name):
                raise ScholarError(f"A search cannot use {name}.")
        for num_topics in self.num_topics:
            self.make_fit_settings(num_topics, self.seeds[-1])

    @property
    def seeds(self) -> range:
        """The seed of each fit of one size."""
        return range(self.seed, self.seed + self.num_seeds)

    def make_fit_settings(self, num_topics: int, seed: int) -> Settings:
        """Return the settings of the fit with `num_topics` and `seed`, which trains on the whole of its sample."""
        shared = {field.name: getattr(self, field.name) for field in dataclasses.fields(Settings)}
        overrides: dict = {"num_topics": num_topics, "seed": seed, "dev_fraction": 0.0}
        return Settings(**shared | overrides)
