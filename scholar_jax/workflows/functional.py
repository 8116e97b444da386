"""The steps of a fit as separate functions, for a training loop of one's own."""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from scholar_jax.config.recorded import list_unset_settings
from scholar_jax.config.settings import Settings, make_settings
from scholar_jax.config.text import TextSettings
from scholar_jax.data.corpus import Corpus, build_corpus
from scholar_jax.data.loader import DataLoader
from scholar_jax.distributed.devices import choose_training_devices
from scholar_jax.errors import ScholarError
from scholar_jax.inference.embedding_network import remove_embedding_parts
from scholar_jax.inference.reading import add_columns, to_source
from scholar_jax.metadata.targets import make_label_columns
from scholar_jax.model import Batch, Model, Parts, Variables
from scholar_jax.model.batch import get_key_data
from scholar_jax.training.custom_code import discard_stale_compilations
from scholar_jax.training.initializers import get_variable_shapes
from scholar_jax.training.optimizer import make_adam
from scholar_jax.training.step import TrainState, init
from scholar_jax.workflows import fitting

_COUNTING_SETTINGS = ("text", "id", *vars(TextSettings()))
_FIT_ONLY_SETTINGS = ("epoch_choices", "checkpoint_dir", "multi_host")


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Counted documents, with the roles of their metadata. `make_dataset` returns one.

    Attributes:
        corpus: The counts, the vocabulary and the metadata columns.
        settings: The settings given to `make_dataset`, which are the defaults of `make_model`.
        extras: Arrays with a row for each document, for custom parts.
    """

    corpus: Corpus
    settings: Settings
    extras: Mapping[str, np.ndarray] | None = None
    _latest_plan: dict[Any, fitting.FitPlan] = dataclasses.field(default_factory=dict, init=False, repr=False)
    _unset_names: dict[Settings, tuple[str, ...]] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.corpus)

    def get_plan(self, settings: Any, parts: Parts) -> fitting.FitPlan:
        """Return the plan of a fit with `settings` and `parts`. The latest one is cached."""
        if not isinstance(settings, Settings):
            raise ScholarError("model must come from make_model, which adds the settings of training.")
        if (plan := self._latest_plan.get((settings, parts))) is None:
            plan = fitting.plan_fit(self.corpus, settings, parts=parts, extras=self.extras)
            resolved = plan.skeleton.settings
            unset_names = self._unset_names.setdefault(resolved, list_unset_settings(settings))
            plan = plan._replace(skeleton=dataclasses.replace(plan.skeleton, unset_settings=unset_names))
            self._latest_plan.clear()
            self._latest_plan[resolved, parts] = plan
        return plan


def build_dataset(documents: Any, y: Any, settings: Settings, *, extras: Any = None, **options: Any) -> Dataset:
    """Count `documents` as `make_dataset` does, with the same arguments but `settings` as one object."""
    labels = None if y is None else make_label_columns(y, settings.labels)
    corpus, _ = build_corpus(to_source(documents), settings, **options)
    if isinstance(name := options.get("document_embeddings"), str):  # a column's name serves later documents too
        settings = dataclasses.replace(settings, document_embeddings=name)
    if labels is not None:
        corpus = add_columns(corpus, labels)
        settings = dataclasses.replace(settings, labels=tuple(dict.fromkeys([*settings.labels, *labels])))
    return Dataset(corpus, settings, extras)


def make_dataset(
    documents: Any,
    y: Any = None,
    *,
    vocabulary: Any = None,
    metadata: Any = None,
    document_embeddings: Any = None,
    extras: Mapping[str, np.ndarray] | None = None,
    **settings: Any,
) -> Dataset:
    """Read and count documents, as `Scholar.fit` does.

    Args:
        documents: Strings, lists of tokens, a frame, a path, or a matrix of counts, (documents, words).
        y: Labels: a list, a Series, an indicator matrix, or a frame with one label in each column.
        vocabulary: The words of a matrix's columns, or the words to count in text.
        metadata: A frame of further columns, with a row for each document.
        document_embeddings: A vector for each document: an array, a .npy file, or the name of a column.
        extras: Arrays with a row for each document, which custom parts read from `batch.extras`.
        **settings: Any settings of `Scholar`, such as `labels`, `covariates`, `prevalence` and `vocab_size`.

    Returns:
        The dataset.
    """
    options = {"vocabulary": vocabulary, "metadata": metadata, "document_embeddings": document_embeddings}
    return build_dataset(documents, y, make_settings(settings), extras=extras, verbose=None, **options)


def make_model(dataset: Dataset, *, parts: Parts | None = None, **settings: Any) -> Model:
    """Build the network that `Scholar.fit` would train on a dataset.

    Args:
        dataset: The result of `make_dataset`.
        parts: Replaces parts of the model.
        **settings: Any settings of `Scholar`, except those that change the counts, which `make_dataset` takes.
            The recipe fills in the unset ones.

    Returns:
        A hashable model that holds no arrays. Its `settings` are resolved, and include those of training.
    """
    requested = make_settings(vars(dataset.settings) | settings)
    for name in (*_COUNTING_SETTINGS, "document_embeddings", "sentence_encoder"):
        if getattr(requested, name) != getattr(dataset.settings, name):
            changed = "counts" if name in _COUNTING_SETTINGS else "embeddings"
            raise ScholarError(f"{name} changes the {changed}, so pass it to make_dataset rather than to make_model.")
    for name in _FIT_ONLY_SETTINGS:
        if getattr(requested, name):
            raise ScholarError(f"{name} controls the loop of Scholar.fit, so it cannot apply to a loop of your own.")
    skeleton = dataset.get_plan(requested, parts or Parts()).skeleton
    discard_stale_compilations(skeleton.parts)
    return skeleton.model.clone(settings=skeleton.settings)


def _plan_for_model(model: Model, dataset: Dataset) -> fitting.FitPlan:
    plan = dataset.get_plan(model.settings, remove_embedding_parts(model.parts))
    if (sizes := plan.skeleton.model.sizes) != model.sizes:
        raise ScholarError(f"model was made for another dataset: it has {model.sizes}, but dataset has {sizes}.")
    return plan


def make_optimizer(model: Model, dataset: Dataset) -> optax.GradientTransformation:
    """Return the optimiser that the settings of `model` describe, with its schedule for the steps on `dataset`."""
    plan = _plan_for_model(model, dataset)
    return make_adam(
        plan.skeleton.settings.training, fitting.make_sampler(plan.skeleton.settings, plan.training_rows).total_steps
    )


def make_train_state(
    model: Model, dataset: Dataset, key: Array, *, optimizer: optax.GradientTransformation | None = None
) -> tuple[TrainState, optax.GradientTransformation]:
    """Initialise the variables and the optimiser, with the background and the spectral start.

    Args:
        model: The result of `make_model`.
        dataset: The documents to train on.
        key: Seeds the initial variables and the noise of training; `jax.random.key(seed)` gives those of `fit`.
            `jax.vmap` can map over it.
        optimizer: Replaces the optimiser that the settings describe.

    Returns:
        The state before the first step, and the optimiser.
    """
    plan, key_data = _plan_for_model(model, dataset), get_key_data(key)
    sampler = fitting.make_sampler(plan.skeleton.settings, plan.training_rows)
    optimizer = optimizer or make_optimizer(model, dataset)
    variables = plan.make_initial_variables(plan.training_rows, key_data[0] ^ key_data[1])
    counts: dict[str, Any] = {
        "num_documents": len(sampler.rows),
        "steps_per_epoch": sampler.steps_per_epoch,
        "total_steps": sampler.total_steps,
    }
    return jax.jit(partial(init, optimizer=optimizer, **counts))(variables, key=key), optimizer


def iterate_batches(model: Model, dataset: Dataset, *, num_devices: int = 1) -> Iterator[Batch]:
    """Yield the batch of every step that `Scholar.fit` would take. All have one shape, so a step compiles once.

    Args:
        model: The result of `make_model`. Its `batch_size`, `epochs` and `seed` determine the batches.
        dataset: The documents to train on.
        num_devices: If above 1, each array has a leading axis of this length, for `jax.pmap` or `jax.shard_map`.

    Returns:
        An iterator over batches, whose counts are sparse on a CPU and dense elsewhere.
    """
    plan = _plan_for_model(model, dataset)
    settings = dataclasses.replace(plan.skeleton.settings, num_devices=num_devices)
    sampler = fitting.make_sampler(settings, plan.training_rows)
    devices = choose_training_devices(settings.cluster, sampler.width, model.sizes.words)
    return DataLoader(plan.network_inputs, sampler, devices, settings.cluster, model).iterate_batches()


def _check_variables(variables: Variables, expected: Variables) -> None:
    actual_shapes, expected_shapes = (
        {
            jax.tree_util.keystr(path, simple=True, separator="/"): leaf.shape
            for path, leaf in jax.tree.leaves_with_path(x)
        }
        for x in (variables, expected)
    )
    for name, shape in expected_shapes.items():
        if (actual := actual_shapes.get(name, "absent")) != shape:
            raise ScholarError(f"variables do not match model: {name} is {actual}, but model needs {shape}.")
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(variables)):
        raise ScholarError("variables hold NaN or infinity, so training diverged. Lower the learning rate.")


def finish_fit(model: Model, variables: Variables, dataset: Dataset) -> fitting.FitResult:
    """Complete trained `variables` of `model` on `dataset` with what a fit computes after its main stage."""
    plan, variables = _plan_for_model(model, dataset), jax.tree.map(np.array, dict(variables))
    _check_variables(variables, get_variable_shapes(plan.skeleton.model, plan.network_inputs))
    fitted = fitting.train_from_variables(
        plan.skeleton, variables, plan.inputs, plan.training_rows, skip_main_stage=True
    )
    fitting.warn_about_inactive_topics(fitted)
    return fitting.FitResult(fitted, plan.inputs, fitting.evaluate_dev_split(fitted, plan), 1)
