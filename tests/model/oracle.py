"""The paper's equations in float64 NumPy: dense, one step at a time, and sharing no code with the package."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit


class Documents(NamedTuple):
    counts: np.ndarray
    covariates: np.ndarray  # each with no columns if the model has none
    prevalence: np.ndarray
    labels: dict[str, np.ndarray]  # by kind


class Moment(NamedTuple):
    """The random draws and the schedule state of one training step."""

    noise: np.ndarray  # (documents, samples, topics)
    encoder_mask: np.ndarray
    latent_mask: np.ndarray
    progress: float
    num_documents: int
    old_variances: dict[str, np.ndarray]  # τ of each matrix under the sparsity prior


def apply_softplus(x):
    return np.logaddexp(0, x)


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=1, keepdims=True)


def softmax(x):
    return np.exp(log_softmax(x))


def apply_linear(layer, x):
    return x @ layer["kernel"] + layer["bias"]


def standardize(x, stats=None):
    mean, variance = (stats["mean"], stats["var"]) if stats else (x.mean(axis=0), x.var(axis=0))
    return (x - mean) / np.sqrt(variance + 1e-3)


def embed_covariates(variables, documents):
    embedding = variables["params"].get("covariate_embedding")
    return documents.covariates if embedding is None else documents.covariates @ embedding


def get_word_embeddings(settings, variables):
    fixed = settings.word_vectors and not settings.train_word_vectors
    return variables["constants" if fixed else "params"]["encoder"]["word_embeddings"]


def encode_metadata(settings, variables, documents):
    inputs = [embed_covariates(variables, documents)]
    for index, y in enumerate(documents.labels.values() if settings.encode_labels else ()):
        learned = variables["params"]["encoder"].get(f"label_embedding_{index}")
        inputs.append(np.where(np.isnan(y), 0, y) @ (learned if settings.label_embedding_dim else np.eye(y.shape[1])))
    return np.hstack(inputs)


def compute_residual_moments(settings, variables, documents, mask):
    """The default recipe's encoder, as docs/model.md defines it."""
    encoder, log_counts = variables["params"]["encoder"], np.log(1 + documents.counts)
    length = log_counts.sum(axis=1, keepdims=True)
    relative = length / np.exp(variables["constants"]["encoder"]["typical_log_length"])
    embedded = (
        log_counts @ get_word_embeddings(settings, variables) / length**0.5 * relative ** encoder["length_exponents"]
    )
    hidden = features = np.hstack([embedded, np.log(relative), encode_metadata(settings, variables, documents)])
    for index in range(len(settings.hidden_layers)):
        hidden = apply_linear(encoder[f"hidden_{index}"], hidden)
        hidden = hidden * expit(hidden)
    offset = np.repeat([0, -1], settings.num_topics)
    return features @ encoder["linear"] + apply_linear(encoder["moments"], hidden * mask) + offset


def compute_raw_moments(settings, variables, documents, mask=1.0):
    """Eqs. 5–7, before the batchnorm."""
    encoder, embedded = variables["params"]["encoder"], documents.counts @ get_word_embeddings(settings, variables)
    hidden = apply_softplus(np.hstack([embedded, encode_metadata(settings, variables, documents)]))
    for index in range(len(settings.hidden_layers)):
        hidden = apply_softplus(apply_linear(encoder[f"hidden_{index}"], hidden))
    return (hidden * mask) @ encoder["moments"]["kernel"]


def compute_posterior(settings, variables, documents, moment=None):
    """μ, σ² and each document's KL (Eq. 17); by the stored statistics if there is no training moment."""
    k, n = settings.num_topics, len(documents.counts)
    if not k:
        return np.zeros((n, 0)), np.zeros((n, 0)), np.zeros(n)
    mask = moment.encoder_mask if moment else 1.0
    if settings.networks == "residual":
        moments = compute_residual_moments(settings, variables, documents, mask)
        if scale := settings.encoder_batchnorm_scale:
            means = standardize(moments[:, :k], None if moment else variables["batch_stats"]["encoder"]["batchnorm"])
            moments[:, :k] = scale * (means + variables["params"]["encoder"]["batchnorm_shift"])
    else:
        moments = compute_raw_moments(settings, variables, documents, mask)
        moments = standardize(moments, None if moment else variables["batch_stats"]["encoder"]["batchnorm"])
        moments = moments + variables["params"]["encoder"]["batchnorm_shift"]
    mean, variance = moments[:, :k], np.exp(moments[:, k:])
    if len(settings.alpha) == 1:
        prior_mean, prior_variance = 0.0, (k - 1) / (settings.alpha[0] * k)
    else:  # Srivastava and Sutton (2017), Eq. 6
        alpha = np.array(settings.alpha)
        prior_mean = np.log(alpha) - np.log(alpha).sum() / k
        prior_variance = (1 / alpha) * (1 - 2 / k) + np.sum(1 / alpha) / k**2
    if settings.learn_prior:
        learned = variables["params"]["prior"]
        prior_mean, prior_variance = prior_mean + learned["shift"], prior_variance * np.exp(learned["log_factor"])
    if documents.prevalence.size:  # in natural parameters: divide the old prior out, multiply the new one in
        new_mean = prior_mean + documents.prevalence @ variables["params"]["prevalence"]
        mean = variance * (mean / variance - prior_mean / prior_variance + new_mean / prior_variance)
        prior_mean = new_mean
    ratio = variance / prior_variance
    kl = (ratio + (mean - prior_mean) ** 2 / prior_variance - 1 - np.log(ratio)) / 2
    if settings.prune_topics:  # an inactive topic has a negligible θ, the prior's variance, and no KL
        active = variables["constants"]["topic_mask"]["inactive"] <= 0
        mean, variance, kl = np.where(active, mean, -40), np.where(active, variance, prior_variance), kl * active
    return mean, variance, kl.sum(axis=1)


def compute_eta(settings, variables, theta, documents):
    """Eq. 1."""
    decoder, c = variables["params"]["decoder"], embed_covariates(variables, documents)
    result = variables["constants"]["decoder"]["background"] + np.zeros_like(documents.counts)
    if settings.num_topics:
        result = result + theta @ decoder["topics"]
    if c.size and settings.covariate_deviations:
        result = result + c @ decoder["covariates"]
    if settings.interactions:
        by_topic = decoder["interactions"].reshape(settings.num_topics, c.shape[1], -1)
        result = result + np.einsum("dk,dc,kcv->dv", theta, c, by_topic)
    return result


def compute_label_expectations(variables, theta, documents):
    """f_y: the MLP of supplement E, or the default recipe's log-linear head."""
    c, results = embed_covariates(variables, documents), []
    for index, kind in enumerate(documents.labels):
        head = variables["params"][f"label_heads_{index}"]
        if "hidden" in head:
            output = apply_linear(head["output"], apply_softplus(apply_linear(head["hidden"], np.hstack([theta, c]))))
        else:
            output = apply_linear(head["output"], np.hstack([np.log(theta * theta.shape[1] + 0.1) - np.log(1.1), c]))
        results.append({"categorical": softmax, "multilabel": expit, "real": np.asarray}[kind](output))
    return results


def compute_label_losses(variables, theta, documents):
    total = np.zeros(len(theta))
    for (kind, y), p in zip(
        documents.labels.items(), compute_label_expectations(variables, theta, documents), strict=True
    ):
        if kind == "categorical":
            total += np.nansum(-y * np.log(p), axis=1)
        elif kind == "multilabel":
            total += np.nansum(-y * np.log(p) - (1 - y) * np.log(1 - p), axis=1)
        else:
            total += np.nansum((y - p) ** 2 / 2, axis=1)
    return total


def compute_normal_priors(settings, variables):
    """Twice their negative log density, less its constant."""
    decoder = variables["params"]["decoder"]
    total = settings.topic_precision * np.sum(decoder.get("topics", 0) ** 2)
    total += settings.covariate_precision * sum(np.sum(decoder.get(x, 0) ** 2) for x in ("covariates", "interactions"))
    if settings.embedding_precision:
        moved = get_word_embeddings(settings, variables) - variables["constants"]["normal_prior"]["word_embeddings"]
        total += settings.embedding_precision * np.sum(moved**2)
    return total


def compute_loss_terms(settings, variables, documents, moment):
    """Eq. 8, negated: the batch's mean of the words', KL, labels' and priors' terms."""
    mean, variance, kl = compute_posterior(settings, variables, documents, moment)
    decoder, words, labels = variables["params"]["decoder"], [], []
    for sample in range(settings.num_samples):
        theta = softmax((mean + np.sqrt(variance) * moment.noise[:, sample]) * moment.latent_mask[:, sample])
        logits = compute_eta(settings, variables, theta, documents)
        if settings.anneal_fraction:  # supplement C
            share = max(1 - moment.progress / settings.anneal_fraction, 0)
            logits = share * (standardize(logits) + decoder["batchnorm_shift"]) + (1 - share) * logits
        words.append(-(documents.counts * log_softmax(logits)).sum(axis=1))
        labels.append(compute_label_losses(variables, theta, documents))
    squares = sum((decoder[name] ** 2 / tau).sum() for name, tau in moment.old_variances.items())
    penalty = (settings.sparsity * squares + compute_normal_priors(settings, variables)) / (2 * moment.num_documents)
    return np.array([np.mean(words), kl.mean(), settings.label_weight * np.mean(labels), penalty])


def word_bound(settings, variables, documents, noise):
    """The ELBO of each document's words, for noise of (samples, documents, topics)."""
    mean, variance, kl = compute_posterior(settings, variables, documents)
    logits = (compute_eta(settings, variables, softmax(mean + np.sqrt(variance) * draw), documents) for draw in noise)
    return np.mean([(documents.counts * log_softmax(x)).sum(axis=1) for x in logits], axis=0) - kl


def compute_finite_differences(function, array, step=1e-5):
    """Return the gradient of `function()` with respect to `array`, which it reads."""
    gradient = np.zeros_like(array)
    for index in np.ndindex(array.shape):
        value = array[index]
        array[index] = value + step
        above = function()
        array[index] = value - step
        gradient[index] = (above - function()) / (2 * step)
        array[index] = value
    return gradient
