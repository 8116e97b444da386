"""The identity of a run: what it depends on, as text that output directories and checkpoints record and compare."""

import dataclasses
import json
from typing import Any

from scholar_jax.config.embeddings import is_array_file
from scholar_jax.config.recorded import complete_recorded_values, get_portable_values
from scholar_jax.config.settings import Settings

Identity = dict[str, str]  # setting names to JSON, and descriptions of data to digests
DIGEST_PREFIX = "#"
FILE_SETTINGS = ("word_vectors", "stop_words_file", "covariate_vectors")


def describe_settings(settings: Settings) -> Identity:
    """Return the values in `settings` that affect the model, without paths: a file is identified by its content."""
    ignored = {*FILE_SETTINGS, *(["epochs"] if settings.epoch_choices else [])}
    values = get_portable_values(vars(settings))
    if is_array_file(settings.document_embeddings):
        values["document_embeddings"] = None
    return {name: json.dumps(value) for name, value in values.items() if name not in ignored}


def get_recorded_values(recorded: Identity) -> dict[str, Any]:
    """Return the settings that `recorded` holds."""
    names = {field.name for field in dataclasses.fields(Settings)}
    return {name: json.loads(value) for name, value in recorded.items() if name in names}


def list_differences(recorded: Identity, current: Identity) -> list[str]:
    """Return the keys whose values differ.

    Args:
        recorded: An identity that this release or an earlier one wrote. A setting that it lacks is taken at its
            `version_1` value, or else at its default, so that a new setting does not make it another run.
        current: The identity of the run at hand.
    """
    implied = {field.name: field.default for field in dataclasses.fields(Settings)} | complete_recorded_values({})
    recorded = {name: json.dumps(value) for name, value in implied.items() if name in current} | recorded
    return [name for name in current | recorded if recorded.get(name) != current.get(name)]
