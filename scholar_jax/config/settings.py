"""All the settings of a fit, as one flat object."""

import dataclasses
import difflib
from collections.abc import Mapping
from typing import Any, TypeVar

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.config.composition import RequestedFields, ResolvedFields
from scholar_jax.config.fields import Section
from scholar_jax.config.model import TrainingSettings
from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError

SectionType = TypeVar("SectionType", bound=Section)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(RequestedFields):
    """The flags of `train` and the parameters of `Scholar`. The recipe fills in those that are None."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for section in self.component_sections:
            if section.__post_init__ is not Section.__post_init__:  # the section has checks of its own
                self.section(section)

    @property
    def table(self) -> TableSettings:
        """The section for reading tables."""
        return self.section(TableSettings)

    @property
    def cluster(self) -> ClusterSettings:
        """The section for devices, hosts and checkpoints."""
        return self.section(ClusterSettings)

    def section(self, kind: type[SectionType]) -> SectionType:
        """Return the section `kind` alone, so that a cache keyed on it ignores the others."""
        return kind(**{field.name: getattr(self, field.name) for field in dataclasses.fields(kind)})


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResolvedSettings(ResolvedFields, Settings):  # type: ignore[misc]
    """The result of `apply_recipe`, and the settings of a fitted model. No value that a recipe fills in is None."""

    @property
    def training(self) -> TrainingSettings:
        """The section for training."""
        return self.section(TrainingSettings)


def make_settings(values: Mapping[str, Any]) -> Settings:
    """Return the settings with these `values`, or raise `ScholarError` for a name that is not a setting."""
    names = [field.name for field in dataclasses.fields(Settings)]
    for name in values:
        if name not in names:
            suggestion = "".join(f" Did you mean {x!r}?" for x in difflib.get_close_matches(name, names, 1))
            raise ScholarError(f"There is no setting {name!r}.{suggestion}")
    return Settings(**values)
