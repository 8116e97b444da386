"""What a fitted model says about documents. Labels never reach the encoder here.

In each function, `inputs` is the encoded corpus, and `rows` selects some of its documents; None selects all.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.errors import ScholarError
from scholar_jax.inference.embedding_prior import add_network_features
from scholar_jax.inference.embedding_readout import infer_embedded_proportions
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.host_mixture import ReadOut, apply_on_host, is_faster_on_host
from scholar_jax.io.names import find_column
from scholar_jax.metadata.encoder import CovariateEncoding
from scholar_jax.model.proportions import Mixture, infer_proportions, infer_topic_weights

if TYPE_CHECKING:
    from jax import Array

    from scholar_jax.inference.apply import BatchFunction
    from scholar_jax.model import Batch, Gaussian, Model

OBSERVED = ("covariates", "prevalence")  # the metadata that the model conditions on
Rows = np.ndarray | None


@cache
def _make_batch_function(read_out: ReadOut) -> BatchFunction:
    def apply_read_out(model: Model, mixture: Mixture, batch: Batch) -> Array:
        return read_out(mixture, batch.counts, batch.tokens)[:, : model.settings.num_topics]

    return apply_read_out


def _apply_on_devices(
    function: BatchFunction,
    fitted: FittedModel,
    variables: Any,
    inputs: EncodedDataset,
    rows: Rows,
    *args: Any,
    generic: bool = False,
) -> Any:
    from scholar_jax.inference.apply import map_documents

    return map_documents(
        function, fitted.model, variables, inputs, rows, *args, cluster=fitted.settings.cluster, generic=generic
    )


def _apply_mixture(read_out: ReadOut, fitted: FittedModel, inputs: EncodedDataset, rows: Rows) -> np.ndarray:
    if is_faster_on_host(read_out, fitted, inputs.counts):
        return apply_on_host(read_out, Mixture(**fitted.mixture), inputs.counts, rows)
    words_only = EncodedDataset(inputs.counts)
    return _apply_on_devices(
        _make_batch_function(read_out), fitted, fitted.mixture_on_device, words_only, rows, generic=True
    )


def _apply_network(
    function: BatchFunction, fitted: FittedModel, inputs: EncodedDataset, rows: Rows, *args: Any, generic: bool = True
) -> np.ndarray:
    selected = add_network_features(fitted.embedding_prior, inputs.select_metadata(*OBSERVED))
    return _apply_on_devices(function, fitted, fitted.on_device, selected, rows, *args, generic=generic)


def _apply_theta_encoder(function: BatchFunction, fitted: FittedModel, inputs: EncodedDataset, rows: Rows) -> Gaussian:
    selected = add_network_features(fitted.embedding_prior, inputs.select_metadata(*get_theta_metadata(fitted)))
    return _apply_on_devices(function, fitted, fitted.blind_on_device, selected, rows, generic=True)


def get_theta_metadata(fitted: FittedModel) -> tuple[str, ...]:
    """Return the roles of the metadata that the θ of `fitted` depends on: none, unless `blind_shares` is off."""
    return () if fitted.settings.blind_shares else OBSERVED


def get_share_metadata(fitted: FittedModel) -> tuple[str, ...]:
    """Return the roles of the metadata that `infer_topic_shares` depends on in `fitted`."""
    return () if fitted.outputs_proportions else get_theta_metadata(fitted)


def infer_theta(fitted: FittedModel, inputs: EncodedDataset, rows: Rows = None) -> np.ndarray:
    """Return the θ of `fitted` for `rows` of `inputs`, (documents, topics). An empty document gets the prior's."""
    from scholar_jax.inference import batch_functions

    theta = np.asarray(_apply_theta_encoder(batch_functions.infer_theta, fitted, inputs, rows))
    theta[:, ~fitted.trained_topics] = 0
    return theta


def infer_token_proportions(fitted: FittedModel, inputs: EncodedDataset, rows: Rows = None) -> np.ndarray:
    """Return the token proportions under `fitted` of `rows` of `inputs`, (documents, topics)."""
    if fitted.embedding_prior:
        return infer_embedded_proportions(fitted.embedding_prior, Mixture(**fitted.mixture), inputs, rows)
    return _apply_mixture(infer_proportions, fitted, inputs, rows)


def infer_attribution_weights(fitted: FittedModel, inputs: EncodedDataset, rows: Rows = None) -> np.ndarray:
    """Return the unnormalised topic weights under `fitted` of `rows` of `inputs`, (documents, topics)."""
    return _apply_mixture(infer_topic_weights, fitted, inputs, rows)


def infer_topic_shares(fitted: FittedModel, inputs: EncodedDataset, rows: Rows = None) -> np.ndarray:
    """Return the output that `fitted.settings.doc_topic_output` names for `rows` of `inputs`, (documents, topics)."""
    return (infer_token_proportions if fitted.outputs_proportions else infer_theta)(fitted, inputs, rows)


def infer_posteriors(fitted: FittedModel, inputs: EncodedDataset, rows: Rows = None) -> Gaussian:
    """Return the posterior over r under `fitted` of `rows` of `inputs`; θ is the softmax of its mean."""
    from scholar_jax.inference import batch_functions

    return _apply_theta_encoder(batch_functions.infer_posterior, fitted, inputs, rows)


def predict_label_expectations(
    fitted: FittedModel, inputs: EncodedDataset, rows: Rows = None
) -> tuple[np.ndarray, ...]:
    """Return Eq. 9 under `fitted` for `rows` of `inputs`: each label's class probabilities or standardised mean."""
    from scholar_jax.inference import batch_functions

    return tuple(_apply_network(batch_functions.predict_batch_labels, fitted, inputs, rows))


def predict_word_probabilities(fitted: FittedModel, inputs: EncodedDataset, rows: Rows = None) -> np.ndarray:
    """Return the distribution under `fitted` of a further token in `rows` of `inputs`, (documents, words)."""
    from scholar_jax.inference import batch_functions

    if fitted.outputs_proportions:
        return _apply_network(
            batch_functions.predict_blended_words, fitted, inputs, rows, fitted.mixture_on_device, generic=False
        )
    return _apply_network(batch_functions.predict_words, fitted, inputs, rows, generic=False)


def compute_word_bounds(
    fitted: FittedModel, inputs: EncodedDataset, rows: Rows = None, samples: int = 20
) -> np.ndarray:
    """Return the ELBO under `fitted` of the words in `rows` of `inputs`, from `samples` draws: (documents,)."""
    import jax

    from scholar_jax.inference import batch_functions

    shape = (samples, 256, fitted.settings.num_topics)
    noise = np.random.default_rng(fitted.settings.seed).standard_normal(shape, np.float32)
    return _apply_network(batch_functions.compute_bound, fitted, inputs, rows, jax.device_put(noise))


def find_covariate(fitted: FittedModel, name: str) -> CovariateEncoding:
    """Return the categorical covariate `name` of `fitted`, or raise `ScholarError`."""
    covariates = {covariate.name: covariate for covariate in fitted.metadata.covariates}
    if not covariates:
        raise ScholarError("This model has no covariates.")
    covariate = covariates[find_column(list(covariates), name, "covariate")]
    if covariate.kind != "categorical":
        raise ScholarError(f"Only a category can be predicted, but the covariate {name!r} is a {covariate.type}.")
    return covariate


def predict_covariate(fitted: FittedModel, inputs: EncodedDataset, name: str, rows: Rows = None) -> np.ndarray:
    """Return Eq. 10 under `fitted`: the index of the level of `name` with the best bound, for `rows` of `inputs`."""
    from scholar_jax.inference import batch_functions

    covariate = find_covariate(fitted, name)
    levels = np.zeros((len(covariate.levels), fitted.metadata.num_covariates), np.float32)
    replaced = np.zeros(fitted.metadata.num_covariates, bool)
    levels[:, covariate.columns], replaced[covariate.columns] = covariate.get_level_vectors(), True
    bounds = _apply_network(batch_functions.compute_bound_by_level, fitted, inputs, rows, levels, replaced)
    return np.where(np.ptp(bounds, axis=1) > 0, bounds.argmax(axis=1), np.argmax(covariate.frequencies))
