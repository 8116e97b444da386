"""The flat fields of a fit's settings, composed from the declarations of its sections.

Editors and type checkers read composition.pyi instead, which `python experiments/generate_reference.py` writes.
"""

import dataclasses
from typing import Any

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.config.embeddings import EncoderSettings
from scholar_jax.config.fields import Section, is_recipe_field
from scholar_jax.config.model import ModelSettings, TrainingSettings
from scholar_jax.config.tables import MetadataSettings, TableSettings
from scholar_jax.config.text import TextSettings

# In the order of --help and of stored settings.
SECTIONS = (
    TableSettings,
    MetadataSettings,
    TextSettings,
    EncoderSettings,
    ModelSettings,
    TrainingSettings,
    ClusterSettings,
)


def _copy_field(field: dataclasses.Field, *, is_optional: bool) -> tuple[str, Any, Any]:
    annotation, default = (field.type | None, None) if is_optional else (field.type, field.default)
    return field.name, annotation, dataclasses.field(default=default, metadata=field.metadata)


_FIELDS = [field for section in SECTIONS for field in dataclasses.fields(section)]
RequestedFields = dataclasses.make_dataclass(
    "RequestedFields",
    [_copy_field(field, is_optional=is_recipe_field(field)) for field in _FIELDS],
    bases=(Section,),
    namespace={"component_sections": SECTIONS},
    frozen=True,
    kw_only=True,
)
ResolvedFields = dataclasses.make_dataclass(
    "ResolvedFields",
    [_copy_field(field, is_optional=False) for field in _FIELDS if is_recipe_field(field)],
    bases=(RequestedFields,),
    frozen=True,
    kw_only=True,
)
