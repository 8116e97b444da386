"""`Settings` is composed from its sections, and `apply_recipe` resolves it."""

import dataclasses
import pickle

import pytest

from scholar_jax.config.fields import is_recipe_field
from scholar_jax.config.model import ModelSettings
from scholar_jax.config.recipes import PAPER, apply_recipe
from scholar_jax.config.settings import ResolvedSettings, Settings
from scholar_jax.errors import ScholarError


def test_recipe_fields_are_the_keys_of_the_recipe():
    assert {field.name for field in dataclasses.fields(Settings) if is_recipe_field(field)} == PAPER.keys()


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_apply_recipe_returns_resolved_settings(recipe):
    resolved = apply_recipe(Settings(recipe=recipe, num_topics=7), documents=500)
    assert isinstance(resolved, ResolvedSettings)
    assert all(getattr(resolved, name) is not None for name in PAPER)
    assert list(vars(resolved)) == list(vars(Settings()))
    assert resolved.section(ModelSettings).num_topics == 7
    assert pickle.loads(pickle.dumps(resolved)) == resolved


def test_resolved_types_reject_none():
    with pytest.raises(TypeError, match="epochs must not be None"):
        dataclasses.replace(apply_recipe(Settings(), documents=500), epochs=None)
    with pytest.raises(TypeError, match="num_topics must not be None"):
        Settings().section(ModelSettings)


def test_settings_runs_the_checks_of_its_sections():
    with pytest.raises(ScholarError, match="quote_character must be one visible character"):
        Settings(quote_character="ab")
