"""A short retraining of a resized network, distilled from target θ so that its topics keep their meaning."""

import dataclasses
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from scipy.sparse import csr_array

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.data.counts import Counts
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.data.sampler import BatchSampler
from scholar_jax.inference.embedding_prior import add_network_features
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import infer_theta, predict_label_expectations
from scholar_jax.inference.resizing import AxisMaps, resize_variables
from scholar_jax.metadata.encoder import EncodedMetadata, MetadataRows
from scholar_jax.model import Batch, Context, Forward, Gaussian, Part, Variables
from scholar_jax.training.checkpoints import Checkpoints
from scholar_jax.training.initializers import INIT_SCALE, sample_rows
from scholar_jax.training.loop import Progress, train_stage
from scholar_jax.training.optimizer import make_adam, restrict_to_encoder
from scholar_jax.training.runner import Stage
from scholar_jax.training.spectral import init_deviations

_STEPS, _BATCH_SIZE, _MAX_LEARNING_RATE = 150, 200, 0.01
_HEAD_LEARNING_RATE = 0.05  # a new class starts from zero weights
_MAX_SAMPLE_CELLS = 5_000_000
_DISTILLATION_WEIGHT = 10.0  # for each token, so that it outweighs the likelihood at any document length
_TARGET, _UPDATE_SCALES = "distillation_target", "update_scales"
_GENERATIVE_PARAMS = ("decoder", "prior", "prevalence", "covariate_embedding")
ProgressCallback = Callable[[Progress], None]


@dataclasses.dataclass(frozen=True, eq=False)
class _DenseMetadata(EncodedMetadata):
    """Metadata as arrays, in which labels may be probabilities."""

    arrays: Any = None

    def take(self, rows: Any) -> MetadataRows:
        return jax.tree.map(lambda array: array[rows], self.arrays)


def make_dense_dataset(
    fitted: FittedModel, counts: csr_array, metadata: MetadataRows, extras: Mapping[str, np.ndarray] | None = None
) -> EncodedDataset:
    """Return a dataset of `counts`, with `metadata` already encoded for `fitted`, and `extras` for custom parts."""
    dense_metadata = _DenseMetadata(fitted.metadata, counts.shape[0], arrays=metadata)
    return EncodedDataset(Counts.from_scipy(counts), dense_metadata, extras)


def sample_documents(fitted: FittedModel, inputs: EncodedDataset, rows: np.ndarray) -> EncodedDataset:
    """Return a sample of bounded size from the documents `rows` of `inputs`, in memory and encoded for `fitted`."""
    sizes = fitted.model.sizes
    width = fitted.settings.num_topics + sizes.covariates + sizes.prevalence + sum(x.width for x in sizes.labels)
    rows = sample_rows(inputs.counts, rows, _MAX_SAMPLE_CELLS, width / 4, fitted.settings.seed)
    metadata = (inputs.metadata or EncodedMetadata(fitted.metadata, len(inputs.counts))).take(rows)
    extras = inputs.extras and {name: np.asarray(values[rows]) for name, values in inputs.extras.items()}
    return make_dense_dataset(fitted, inputs.counts.take(rows), metadata, extras)


def get_metadata_arrays(inputs: EncodedDataset) -> MetadataRows:
    """Return the encoded metadata of every document of `inputs`, which is from `make_dense_dataset`."""
    assert inputs.metadata is not None
    return inputs.metadata.take(slice(None))


def replace_labels_with_predictions(fitted: FittedModel, inputs: EncodedDataset) -> EncodedDataset:
    """Return `inputs`, which is from `make_dense_dataset`, with the label expectations of `fitted` as its labels."""
    labels = predict_label_expectations(fitted, inputs) if fitted.metadata.labels else ()
    metadata = get_metadata_arrays(inputs)._replace(labels=labels)
    return make_dense_dataset(fitted, inputs.counts.take(slice(None)), metadata, inputs.extras)


def infer_encoder_outputs(fitted: FittedModel, inputs: EncodedDataset) -> list[np.ndarray]:
    """Return the θ of `inputs` from the main encoder of `fitted`, and then from its blind encoder if it has one."""
    settings = dataclasses.replace(fitted.settings, blind_shares=False)
    with_metadata = dataclasses.replace(fitted, settings=settings, blind_encoder={})
    return [infer_theta(model, inputs) for model in [with_metadata, *[fitted] * bool(fitted.blind_encoder)]]


def initialize_topics(
    fitted: FittedModel, counts: csr_array, memberships: np.ndarray, topics: list[int], *, center: bool
) -> None:
    """Add initial deviations to some topics of a resized model, in place, and fill its added embedding dimensions.

    Args:
        fitted: From `resize_model`, with no cached property computed.
        counts: (documents, words).
        memberships: The documents' weights, (documents, columns). The first columns belong to `topics`, and the sum of
            all columns gives the distribution that they deviate from.
        topics: The topics to initialize.
        center: Whether the deviations sum to 0 over `topics`, as for the parts of one topic.
    """
    deviations = INIT_SCALE * init_deviations(counts, memberships)[: len(topics)]
    deviations -= center * deviations.mean(axis=0)
    decoder = fitted.variables["params"].get("decoder", {})
    if np.shape(decoder.get("topics")) == (fitted.settings.num_topics, counts.shape[1]):
        others = np.delete(decoder["topics"], topics, axis=0)
        offset = 0 if center or fitted.settings.background else others.mean(axis=0)  # which holds the background
        decoder["topics"][topics] += deviations + offset
    if fitted.settings.word_vectors:
        return
    damped, detectors = counts.log1p(), deviations[int(center) :].T
    detectors = detectors - np.average(detectors, axis=0, weights=damped.sum(axis=0))
    features = damped @ detectors / np.sqrt(np.maximum(damped.sum(axis=1), 0.5))[:, None]
    detectors /= np.maximum((features if fitted.settings.networks != "paper" else counts @ detectors).std(axis=0), 1e-3)
    for variables in (fitted.variables, fitted.blind_encoder):
        for key, array in flatten_dict(variables).items():
            if key[-1] == "word_embeddings" and array.shape == (counts.shape[1], fitted.settings.embedding_dim):
                array[:, -detectors.shape[1] :] = detectors


class _InferenceEncoder(NamedTuple):
    """An encoder that trains as it infers: without labels or dropout, and with fixed batchnorm statistics."""

    encoder: Callable[[Part, Batch, Context], Gaussian]

    def __call__(self, part: Part, batch: Batch, context: Context) -> Gaussian:
        return self.encoder(part, batch._replace(labels=None), dataclasses.replace(context, train=False))


def _compute_distillation_loss(part: Part, forward: Forward, batch: Batch, context: Context) -> jax.Array:
    assert batch.extras is not None
    cross_entropy = optax.softmax_cross_entropy(forward.posterior.mean, batch.extras[_TARGET])
    return _DISTILLATION_WEIGHT * (batch.tokens + 10) * cross_entropy


@lru_cache(maxsize=8)
def _scale_updates(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """Multiply updates by factors that are stored among the parameters, so that they are not compiled as constants."""

    def scale(updates: Any, params: Any) -> Any:
        scales = params[_UPDATE_SCALES]
        scaled = jax.tree.map(operator.mul, {name: updates[name] for name in scales}, scales)
        return scaled | {_UPDATE_SCALES: jax.tree.map(jax.numpy.zeros_like, scales)}

    return optax.chain(optimizer, optax.stateless(scale))


def _get_learning_rate(fitted: FittedModel) -> float:
    return min(1.5 * fitted.settings.learning_rate, _MAX_LEARNING_RATE)


def compute_update_scales(old: FittedModel, new: FittedModel, unchanged: AxisMaps, rate: float) -> Variables:
    """Return a factor on the learning rate of each parameter.

    Args:
        old: The model before resizing.
        new: The resized model.
        unchanged: The maps of the entries that resizing copied unchanged.
        rate: The factor for those entries outside the encoder and the label heads.

    Returns:
        Arrays with the structure of the parameters of `new`.
    """
    ones = {"params": jax.tree.map(np.ones_like, old.variables["params"])}
    is_copied = flatten_dict(resize_variables(ones, new.variables, old, new, unchanged)["params"])
    head_scale = _HEAD_LEARNING_RATE / _get_learning_rate(new)
    scales: dict[tuple[str, ...], Any] = {
        key: head_scale if key[0].startswith("label_heads") else 1.0 for key in is_copied
    }
    scales |= {key: 1 - (1 - rate) * mask for key, mask in is_copied.items() if key[0] in _GENERATIVE_PARAMS}
    return unflatten_dict({key: np.asarray(scale, np.float32) for key, scale in scales.items()})


def retrain_network(
    fitted: FittedModel,
    inputs: EncodedDataset,
    targets: list[np.ndarray],
    update_scales: Variables,
    on_progress: ProgressCallback,
    rows: np.ndarray | None = None,
) -> FittedModel:
    """Train on the usual loss plus the cross-entropy between `targets` and θ.

    Args:
        fitted: The resized model.
        inputs: The documents, none of them empty.
        targets: Unnormalized θ for each encoder, in the order of `infer_encoder_outputs`, each (documents, topics).
        update_scales: From `compute_update_scales`.
        on_progress: Called after each run of steps.
        rows: The documents of one epoch, which may repeat; by default each once.

    Returns:
        The model with its network retrained.
    """
    settings, parts = fitted.settings, fitted.model.parts
    inputs = add_network_features(fitted.embedding_prior, inputs, cache=True)
    rows = np.arange(len(inputs.counts)) if rows is None else rows
    if len(rows) > _STEPS * _BATCH_SIZE:
        rows = np.sort(np.random.default_rng(settings.seed).choice(rows, _STEPS * _BATCH_SIZE, replace=False))
    cluster = ClusterSettings(num_devices=settings.num_devices, feed=settings.feed)
    plan = BatchSampler(rows, _BATCH_SIZE, 1, settings.seed)
    plan = dataclasses.replace(plan, epochs=-(-_STEPS // plan.steps_per_epoch))
    adam_settings = dataclasses.replace(
        settings, learning_rate=_get_learning_rate(fitted), learning_rate_decay=True, momentum=0.9
    )
    adam = make_adam(adam_settings.training, plan.total_steps)
    model = fitted.model.clone(
        # The decoder's batchnorm has faded and must not come back. The targets hold keyword topics on their concepts.
        settings=dataclasses.replace(fitted.model.settings, anneal_fraction=0.0, keyword_weight=0.0),
        parts=parts._replace(
            encoder=_InferenceEncoder(parts.encoder),  # type: ignore[arg-type]  # mypy ignores a tuple's __call__
            loss_terms=(*parts.loss_terms, _compute_distillation_loss),
        ),
    )

    def train(
        name: str, optimizer: Any, stage_inputs: EncodedDataset, target: np.ndarray, variables: Variables
    ) -> Variables:
        target = (target / target.sum(axis=1, keepdims=True)).astype(np.float32)
        stage_inputs = dataclasses.replace(stage_inputs, extras={**(inputs.extras or {}), _TARGET: target})
        stage = Stage(name, model, optimizer, stage_inputs, plan)
        return train_stage(stage, variables, cluster, Checkpoints(cluster), on_progress)[0]

    start = fitted.variables | {"params": fitted.variables["params"] | {_UPDATE_SCALES: update_scales}}
    variables = train("retraining", _scale_updates(adam), inputs, targets[0], start)
    del variables["params"][_UPDATE_SCALES]
    blind_encoder = fitted.blind_encoder
    if blind_encoder:
        start = {name: collection | blind_encoder.get(name, {}) for name, collection in variables.items()}
        trained = train("shares", restrict_to_encoder(adam), inputs.select_metadata(), targets[1], start)
        blind_encoder = {name: {"encoder": trained[name]["encoder"]} for name in blind_encoder}
    return dataclasses.replace(fitted, variables=variables, blind_encoder=blind_encoder)
