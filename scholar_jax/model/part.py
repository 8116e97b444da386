"""The Flax module that each part of the model runs in."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from scholar_jax.config.model import ModelSettings

TRACED_VALUES = "traced_values"  # the collection of a generic model


class Label(NamedTuple):
    """The kind of a label, and its number of outputs."""

    kind: str  # "categorical", "real" or "multilabel"
    width: int


class Sizes(NamedTuple):
    """The dimensions that the data determines."""

    words: int
    covariates: int = 0
    prevalence: int = 0
    labels: tuple[Label, ...] = ()
    pretrained: bool = False  # whether the word embeddings come from a file


class Part(nn.Module):
    """Runs `function(self, ...)`, which may create parameters and Flax layers as in any compact module."""

    function: Callable[..., Any]
    settings: ModelSettings
    sizes: Sizes

    @nn.compact
    def __call__(self, *args: Any) -> Any:
        return self.function(self, *args)

    def constant(self, name: str, shape: tuple[int, ...]) -> Array:
        """Return the array `name` of `shape`, which is saved but not trained. It is 0 until it is set."""
        return self.variable("constants", name, jnp.zeros, shape).value

    def get_traced_value(self, name: str) -> Any:
        """Return the setting `name`, or "num_words". A generic model holds it in an array instead of its settings."""
        assert self.scope is not None
        static = self.sizes.words if name == "num_words" else getattr(self.settings, name)
        return self.scope.root.get_variable(TRACED_VALUES, name, static)


def _call_module(module: nn.Module, part: Part, *args: Any) -> Any:
    """Call a copy of `module` whose variables are those of `part`, so that a name such as "topics" applies."""
    bound = module.copy(parent=part, name="module")
    nn.share_scope(part, bound)
    return bound(part, *args) if "part" in inspect.signature(bound.__call__).parameters else bound(*args)


def make_part(function: Callable[..., Any], settings: ModelSettings, sizes: Sizes) -> Part:
    """Return the part that runs `function`, a function or a Flax module, with these `settings` and `sizes`."""
    return Part(partial(_call_module, function) if isinstance(function, nn.Module) else function, settings, sizes)
