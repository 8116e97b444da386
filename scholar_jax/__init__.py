"""SCHOLAR: a neural topic model for documents with metadata."""

import importlib
from typing import TYPE_CHECKING, Any

from scholar_jax.errors import ScholarError, ScholarWarning

if TYPE_CHECKING:
    from scholar_jax.data.datasets import load_dataset
    from scholar_jax.estimator import Scholar
    from scholar_jax.model import Batch, Context, Model, Parts, decode, encode, loss, predict_labels, word_bound
    from scholar_jax.training import TrainState, init, step
    from scholar_jax.workflows.functional import (
        Dataset,
        iterate_batches,
        make_dataset,
        make_model,
        make_optimizer,
        make_train_state,
    )

# These are imported on first use, so that a command can answer --help without importing JAX.
_LAZY_NAMES = {
    "data.datasets": ("load_dataset",),
    "estimator": ("Scholar",),
    "model": ("Batch", "Context", "Model", "Parts", "decode", "encode", "loss", "predict_labels", "word_bound"),
    "training": ("TrainState", "init", "step"),
    "workflows.functional": (
        "Dataset",
        "iterate_batches",
        "make_dataset",
        "make_model",
        "make_optimizer",
        "make_train_state",
    ),
}
__all__ = [
    "Batch",
    "Context",
    "Dataset",
    "Model",
    "Parts",
    "Scholar",
    "ScholarError",
    "ScholarWarning",
    "TrainState",
    "decode",
    "encode",
    "init",
    "iterate_batches",
    "load_dataset",
    "loss",
    "make_dataset",
    "make_model",
    "make_optimizer",
    "make_train_state",
    "predict_labels",
    "step",
    "word_bound",
]


def __getattr__(name: str) -> Any:
    for module_name, names in _LAZY_NAMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module_name}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
