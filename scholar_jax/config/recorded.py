"""Settings that a model, a checkpoint or a run recorded, possibly in an earlier release."""

import dataclasses
import json
from collections.abc import Collection, Mapping
from typing import Any

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.config.fields import get_version_1_values, is_recipe_field
from scholar_jax.config.recipes import PAPER
from scholar_jax.config.settings import ResolvedSettings, Settings


def get_portable_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` as plain JSON, without the settings of devices, hosts and checkpoints."""
    cluster_names = vars(ClusterSettings())
    return json.loads(json.dumps({name: value for name, value in values.items() if name not in cluster_names}))


def complete_recorded_values(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Return `recorded` with the `version_1` value of every setting that is newer than the record."""
    return get_version_1_values(Settings) | dict(recorded)


def _get_release_dependent_defaults() -> dict[str, Any]:
    """Return the default of each setting that a recipe fills in, or that declares a `version_1` value."""
    names = get_version_1_values(Settings)
    return {
        field.name: field.default
        for field in dataclasses.fields(Settings)
        if field.name in names or is_recipe_field(field)
    }


def list_explicit_settings(settings: Settings) -> list[str]:
    """Return the names of the release-dependent settings that the user has set in `settings`."""
    return [name for name, default in _get_release_dependent_defaults().items() if getattr(settings, name) != default]


def get_inherited_values(
    settings: Settings, recorded: Mapping[str, Any], explicit: Collection[str] = ()
) -> dict[str, Any]:
    """Return the recorded values that replace this release's defaults when a run is repeated.

    Args:
        settings: The settings as the user gave them, before the recipe is applied.
        recorded: The settings of the earlier run.
        explicit: The settings that the user had set in the earlier run. Omitting one of them requests another run,
            so they are not inherited.

    Returns:
        The recorded value of each release-dependent setting that both runs leave unset.
    """
    recorded = complete_recorded_values(recorded)
    unset = _get_release_dependent_defaults().keys() - {*list_explicit_settings(settings), *explicit}
    return {name: value for name, value in recorded.items() if name in unset}


def list_unset_settings(settings: Settings) -> tuple[str, ...]:
    """Return the names of the settings that `settings` leaves for the recipe to fill in."""
    return tuple(name for name in PAPER if getattr(settings, name) is None)


def get_requested_values(resolved: ResolvedSettings, unset_names: Collection[str] | None) -> dict[str, Any]:
    """Undo the recipe.

    Args:
        resolved: The settings of a fitted model.
        unset_names: The result of `list_unset_settings` before the recipe was applied. Format version 1 did not record
            it, so None unsets only an `embedding_dim` that follows `num_topics`.

    Returns:
        The value of every setting, with None for those that the recipe filled in.
    """
    if unset_names is None:
        is_derived = resolved.recipe == "default" and resolved.embedding_dim == resolved.num_topics
        unset_names = ["embedding_dim"] * is_derived
    return {name: None if name in unset_names else value for name, value in vars(resolved).items()}
