"""From a corpus and settings to a fitted model: the stages of a fit, in order."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from scholar_jax.analysis import heldout
from scholar_jax.analysis.membership import sketch_documents
from scholar_jax.analysis.summary import summarize_topics
from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.config.recipes import apply_recipe
from scholar_jax.config.recorded import list_explicit_settings
from scholar_jax.config.settings import ResolvedSettings, Settings
from scholar_jax.config.tables import MetadataSettings
from scholar_jax.data.corpus import Corpus
from scholar_jax.data.encoded_dataset import EncodedDataset, check_extras
from scholar_jax.data.sampler import BatchSampler
from scholar_jax.data.splits import split_rows
from scholar_jax.distributed.devices import Devices, choose_training_devices
from scholar_jax.distributed.multihost import broadcast_from_primary_host, initialize_distributed
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.inference.embedding_fit import fit_embedded_mixture, infer_memberships
from scholar_jax.inference.embedding_prior import VECTORS, add_network_features
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.mixture import compile_readout, fit_mixture
from scholar_jax.inference.rare_words import untie_words
from scholar_jax.inference.unknown_words import summarize_oov_rates
from scholar_jax.metadata.encoder import MetadataEncoder
from scholar_jax.model import Parts, Variables
from scholar_jax.training.checkpoints import Checkpoints
from scholar_jax.training.custom_code import discard_stale_compilations
from scholar_jax.training.fingerprint import compute_fingerprint, compute_shallow_fingerprint, format_differences
from scholar_jax.training.initializers import get_variable_shapes, initialize_variables, load_pretrained_embeddings
from scholar_jax.training.loop import Progress, Start, train_stage
from scholar_jax.training.optimizer import make_adam, restrict_to_encoder
from scholar_jax.training.runner import Runner, Stage
from scholar_jax.training.word_classes import WORD_CLASSES, choose_shortlist_size
from scholar_jax.workflows.embeddings import add_embedding_prior, record_encoder
from scholar_jax.workflows.keywords import inline_keyword_file, resolve_keywords

MAX_WEIGHTS = 250_000_000  # in the decoder or the word embeddings: 1 GB, and six times that in training
_DEFAULT_DEV_FRACTION = 0.2
_BLIND_STAGE = "shares"


class InactiveTopicsWarning(ScholarWarning):
    """The corpus supports fewer topics than `num_topics`."""


class FitResult(NamedTuple):
    """What `fit_model` returns."""

    fitted: FittedModel
    inputs: EncodedDataset  # every row of the corpus, with its encoded metadata
    dev: dict[str, Any]  # the measures on the dev split, if there is one
    num_devices: int  # that shared each step


class FitPlan(NamedTuple):
    """Everything that a corpus and its settings determine before training."""

    skeleton: FittedModel  # the resolved settings, the vocabulary, the metadata encoder and the parts; no variables
    inputs: EncodedDataset
    training_rows: np.ndarray
    dev_rows: np.ndarray
    word_embeddings: np.ndarray | None  # pretrained, (words, embedding_dim)
    keyword_indicators: np.ndarray | None = None  # (concepts, words)

    @property
    def final_rows(self) -> np.ndarray:
        """The documents that the final model is trained on."""
        return _get_final_rows(self.skeleton.settings, self.training_rows, self.dev_rows)

    @property
    def network_inputs(self) -> EncodedDataset:
        """`inputs` as batches hold them."""
        return add_network_features(self.skeleton.embedding_prior, self.inputs)

    def make_initial_variables(self, rows: np.ndarray, seed: int | Array, shortlist_size: int = 0) -> Variables:
        """Return the variables from which training on `rows` starts, for `seed` and `shortlist_size`."""
        spectral, prior = self.skeleton.settings.start == "spectral", self.skeleton.embedding_prior
        return initialize_variables(
            self.skeleton.model,
            self.network_inputs,
            rows,
            seed,
            self.word_embeddings,
            spectral=spectral,
            keyword_indicators=self.keyword_indicators,
            shortlist_size=shortlist_size,
            get_initial_shares=partial(infer_memberships, prior, self.inputs) if prior else None,
        )


def _get_final_rows(settings: Settings, training: np.ndarray, dev: np.ndarray) -> np.ndarray:
    return np.union1d(training, dev) if settings.epoch_choices else training


def _check_model_settings(settings: ResolvedSettings, vocab_size: int, metadata: MetadataEncoder) -> None:
    """Refuse a model that is inconsistent with the corpus or exceeds `MAX_WEIGHTS`."""
    num_topics = settings.num_topics
    covariates = metadata.num_covariates and (settings.covariate_embedding_dim or metadata.num_covariates)
    for name in ("interactions", "covariate_embedding_dim"):
        if getattr(settings, name) and not covariates:
            raise ScholarError(f"{name} needs covariates.")
    if settings.label_embedding_dim and not (metadata.labels and settings.encode_labels):
        raise ScholarError("label_embedding_dim needs labels, and encode_labels to show them to the encoder.")
    if not num_topics and (
        settings.interactions or metadata.prevalence or not (covariates and settings.covariate_deviations)
    ):
        raise ScholarError("A model with no topics needs covariates, and can have no interactions or prevalence.")
    if num_topics > vocab_size:
        raise ScholarError(f"There are {vocab_size:,} words in the vocabulary, fewer than the {num_topics:,} topics.")
    if len(settings.alpha) not in (1, num_topics):
        raise ScholarError(
            f"alpha has {len(settings.alpha)} values; give one, or one for each of the {num_topics} topics."
        )
    rows = num_topics + covariates * (1 + num_topics * settings.interactions)
    if (weights := max(rows, settings.embedding_dim) * vocab_size) > MAX_WEIGHTS:
        raise ScholarError(
            f"{num_topics:,} topics, {covariates:,} covariate levels{' with interactions' * settings.interactions} and "
            f"{vocab_size:,} words need {weights:,} weights; the limit is {MAX_WEIGHTS:,}. "
            "Lower vocab_size, set covariate_embedding_dim, or leave out interactions."
        )


def _split_corpus(corpus: Corpus, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Return the training rows and the dev rows, both without empty documents."""
    rows = corpus.nonempty_rows
    if empty := len(corpus) - len(rows):
        message = f"{empty:,} of {len(corpus):,} documents have no word of the vocabulary and are left out of training."
        warnings.warn(message, ScholarWarning, stacklevel=3)
    fraction = settings.dev_fraction or (_DEFAULT_DEV_FRACTION if settings.epoch_choices else 0)
    training, dev = split_rows(corpus, rows, fraction, settings.seed, group_copies=settings.group_copies)
    if len(training) < 2:
        raise ScholarError(f"Training needs at least 2 documents with words, but there are {len(training)}.")
    return training, dev


def _compute_dev_score(measures: dict[str, Any]) -> float:
    """Return a score of the labels, else of the covariates, else of the words. Higher is better."""
    scores = heldout.get_primary_scores(measures.get("labels", {}))
    scores = scores or list(measures.get("covariate_accuracy", {}).values()) or [-measures["perplexity"]]
    return float(np.mean(scores))


def plan_fit(
    corpus: Corpus,
    settings: Settings,
    *,
    parts: Parts | None = None,
    extras: Mapping[str, np.ndarray] | None = None,
    on_metadata: Callable[[MetadataEncoder], None] = lambda metadata: None,
) -> FitPlan:
    """Split `corpus`, encode its metadata and resolve `settings`. The arguments are those of `fit_model`."""
    extras, settings = check_extras(extras, len(corpus)), record_encoder(corpus, settings)
    training, dev = _split_corpus(corpus, settings)
    rows = _get_final_rows(settings, training, dev)
    metadata, encoded = MetadataEncoder(), None
    if settings.labels or settings.covariates or settings.prevalence:
        metadata = MetadataEncoder.fit(corpus.table, settings.section(MetadataSettings), rows, settings.table)
        on_metadata(metadata)
        encoded = metadata.encode(corpus.table, settings.table)
    with initialize_distributed(settings.cluster):  # only the primary host may read the whole corpus to count it
        num_tokens = broadcast_from_primary_host(settings.cluster, lambda: float(corpus.counts.tokens[rows].sum()))
        oov_summary = broadcast_from_primary_host(settings.cluster, lambda: summarize_oov_rates(corpus, rows))
    if extras and settings.doc_topic_output is None:  # token proportions depend on the words alone
        settings = dataclasses.replace(settings, doc_topic_output="theta")
    settings, embeddings = apply_recipe(inline_keyword_file(settings), len(rows), num_tokens), None
    _check_model_settings(settings, len(corpus.vocabulary), metadata)
    if settings.word_vectors:
        embeddings = load_pretrained_embeddings(settings.word_vectors, corpus.vocabulary, settings.seed)
        settings = dataclasses.replace(settings, embedding_dim=embeddings.shape[1])
    skeleton = FittedModel(settings, corpus.preprocessor, metadata, {}, custom_parts=parts, summary=oov_summary)
    indicators = None
    if settings.keywords:
        names, indicators, keyword_counts = resolve_keywords(corpus, rows, settings)
        skeleton = dataclasses.replace(
            skeleton,
            topic_names=names + ("",) * (settings.num_topics - len(names)),
            summary=oov_summary | {"keyword_counts": keyword_counts},
        )
    inputs = EncodedDataset(corpus.counts, encoded, extras)
    if corpus.embeddings:
        inputs = dataclasses.replace(inputs, extras=skeleton.add_embedding_extras(corpus, extras))
        skeleton = add_embedding_prior(skeleton, corpus, inputs, rows, indicators)
    return FitPlan(skeleton, inputs, training, dev, embeddings, indicators)


def make_sampler(settings: ResolvedSettings, rows: np.ndarray) -> BatchSampler:
    """Return the sampler of the main stage of training on `rows`, under `settings`."""
    return BatchSampler(rows, settings.batch_size, settings.epochs, settings.seed)


def _list_stages(
    skeleton: FittedModel,
    inputs: EncodedDataset,
    sampler: BatchSampler,
    optimizer: optax.GradientTransformation | None,
    trial_name: str,
) -> list[Stage]:
    """Return the main stage, and then a shorter retraining of the encoder for each use that sees less metadata."""
    settings, metadata, model = skeleton.settings, skeleton.metadata, skeleton.model
    inputs = add_network_features(skeleton.embedding_prior, inputs, cache=True)
    main_optimizer = optimizer or make_adam(settings.training, sampler.total_steps)
    stages = [Stage(trial_name or "training", model, main_optimizer, inputs, sampler)]
    # The decoder is then frozen, and the annealing of its batchnorm must not restart.
    model = model.clone(settings=dataclasses.replace(model.settings, anneal_fraction=0.0, sparsity=0.0))
    sampler = dataclasses.replace(sampler, epochs=-(-sampler.epochs // 4))
    optimizer = restrict_to_encoder(optimizer or make_adam(settings.training, sampler.total_steps))
    if settings.retrain_encoder and metadata.labels and settings.num_topics:
        unlabelled = inputs.select_metadata("covariates", "prevalence")
        stages.append(Stage(f"{trial_name} encoder".strip(), model, optimizer, unlabelled, sampler, stages[0]))
    if settings.blind_shares and metadata.covariates and settings.num_topics and not trial_name:
        stages.append(Stage(_BLIND_STAGE, model, optimizer, inputs.select_metadata(), sampler, stages[0]))
    return stages


def fit_readout_and_summary(fitted: FittedModel, inputs: EncodedDataset, rows: np.ndarray) -> FittedModel:
    """Fit the read-out of token proportions to trained variables, and summarise the topics.

    Args:
        fitted: The model. Its `mixture` is replaced, and so is each entry of its `summary` that is computed here.
        inputs: The corpus.
        rows: The training documents, none of them empty.

    Returns:
        The model with its new `mixture` and `summary`.
    """
    settings, prior, fitted = fitted.settings, fitted.embedding_prior, dataclasses.replace(fitted, mixture={})
    if settings.doc_topic_output == "proportions" and settings.num_topics:
        fit = partial(fit_embedded_mixture, prior, seed=settings.seed) if prior else partial(fit_mixture, fitted)
        mixture = broadcast_from_primary_host(settings.cluster, lambda: fit(inputs, rows)._asdict())
        fitted = dataclasses.replace(fitted, mixture=mixture)
    summary = broadcast_from_primary_host(settings.cluster, lambda: summarize_topics(fitted, inputs, rows))
    if fitted.metadata.labels:  # effects must recognise the documents whose labels the model has seen
        summary["documents"] = sketch_documents(inputs.counts, rows)
    return dataclasses.replace(fitted, summary=fitted.summary | summary)


def train_from_variables(
    skeleton: FittedModel,
    variables: Variables | Start,
    inputs: EncodedDataset,
    rows: np.ndarray,
    *,
    optimizer: optax.GradientTransformation | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    checkpoints: Checkpoints | None = None,
    skip_main_stage: bool = False,
    trial_name: str = "",
) -> FittedModel:
    """Run every stage of training from `variables`, and then fit the read-out and the summary.

    Args:
        skeleton: The resolved settings (`epochs`, `batch_size` and so on), vocabulary, metadata encoder and parts.
            Its variables, blind encoder, history and read-out are replaced, and its other fields are kept.
        variables: The initial variables, in the shapes of `skeleton.model`. They are not modified.
        inputs: The corpus, with the metadata that the model takes.
        rows: The training documents, none of them empty.
        optimizer: Replaces the optimiser that the settings describe.
        on_progress: Called after each run of steps.
        checkpoints: Where stages are saved and restored. By default nothing is saved.
        skip_main_stage: Whether `variables` are trained already, so that only the encoder's later stages run.
        trial_name: Names the stages of a run that only serves to choose `epochs`.

    Returns:
        The fitted model.
    """
    settings, history, blind_encoder = skeleton.settings, list[dict[str, Any]](), {}
    checkpoints = checkpoints or Checkpoints(dataclasses.replace(settings.cluster, checkpoint_dir=None))
    discard_stale_compilations(skeleton.parts, optimizer)
    stages = _list_stages(skeleton, inputs, make_sampler(settings, rows), optimizer, trial_name)[skip_main_stage:]
    shapes = variables.shapes if isinstance(variables, Start) else variables

    def compile_later_programs(next_stage: Stage | None, devices: Devices) -> None:
        if next_stage:
            Runner(next_stage, shapes, devices, settings.cluster).compile()
        has_readout = settings.doc_topic_output == "proportions" and settings.num_topics
        if has_readout and not skeleton.embedding_prior and not history:  # during the first stage
            compile_readout(skeleton, shapes, inputs, rows)

    for stage, next_stage in zip_longest(stages, stages[1:]):
        compile_later = partial(compile_later_programs, next_stage)
        trained, log = train_stage(stage, variables, settings.cluster, checkpoints, on_progress, compile_later)
        history += log
        if stage.name == _BLIND_STAGE:
            blind_encoder = {name: {"encoder": x["encoder"]} for name, x in trained.items() if "encoder" in x}
        else:
            variables = trained
    assert not isinstance(variables, Start)
    fitted = dataclasses.replace(skeleton, variables=variables, blind_encoder=blind_encoder, history=history)
    if WORD_CLASSES in variables:
        untied = broadcast_from_primary_host(
            settings.cluster, lambda: untie_words(fitted, add_network_features(fitted.embedding_prior, inputs), rows)
        )
        fitted = dataclasses.replace(fitted, **untied)
    return fit_readout_and_summary(fitted, inputs, rows)


def evaluate_dev_split(fitted: FittedModel, plan: FitPlan) -> dict[str, Any]:
    """Return the held-out measures of `fitted` on the dev rows of `plan`, or nothing if there are none."""
    if not len(plan.dev_rows):
        return {}
    return broadcast_from_primary_host(
        fitted.settings.cluster, partial(heldout.evaluate_model, fitted, plan.inputs, plan.dev_rows)
    )


def warn_about_inactive_topics(fitted: FittedModel) -> None:
    """Issue an `InactiveTopicsWarning` if `fitted` has inactive topics."""
    num_topics = fitted.settings.num_topics
    if num_inactive := int((~fitted.active_topics).sum()):
        message = (
            f"The corpus supports {num_topics - num_inactive:,} of num_topics={num_topics:,} topics. "
            f"The other {num_inactive:,} are inactive: they hold no share and appear in no figure or test."
        )
        names = [
            name for name, active in zip(fitted.topic_names, fitted.active_topics, strict=False) if name and not active
        ]
        message += f" Among them: {', '.join(map(repr, names))}." * bool(names)
        warnings.warn(message, InactiveTopicsWarning, stacklevel=3)


def _execute_plan(plan: FitPlan, **options: Any) -> tuple[FittedModel, dict[str, Any]]:
    """Return the final model and the measures on the dev split. `options` go to `train_from_variables`."""
    settings = plan.skeleton.settings

    def train_for_epochs(rows: np.ndarray, epochs: int, trial_name: str = "") -> FittedModel:
        skeleton = dataclasses.replace(plan.skeleton, settings=dataclasses.replace(settings, epochs=epochs))
        shortlist_size = choose_shortlist_size(skeleton.model.clone(parts=skeleton.parts), settings)
        shapes = get_variable_shapes(skeleton.model, plan.network_inputs, shortlist_size)
        start = Start(shapes, partial(plan.make_initial_variables, rows, settings.seed, shortlist_size))
        return train_from_variables(skeleton, start, plan.inputs, rows, trial_name=trial_name, **options)

    if not settings.epoch_choices:
        fitted = train_for_epochs(plan.training_rows, settings.epochs)
        return fitted, evaluate_dev_split(fitted, plan)
    # The annealing and the learning rate depend on the number of epochs, so each choice needs a run of its own.
    trials = {
        epochs: evaluate_dev_split(train_for_epochs(plan.training_rows, epochs, f"trial of {epochs} epochs"), plan)
        for epochs in dict.fromkeys(settings.epoch_choices)
    }
    best = max(trials, key=lambda epochs: _compute_dev_score(trials[epochs]))
    scores = {str(epochs): _compute_dev_score(measures) for epochs, measures in trials.items()}
    return train_for_epochs(plan.final_rows, best), trials[best] | {"epochs": best, "score_by_epochs": scores}


def fit_model(
    corpus: Corpus,
    settings: Settings,
    *,
    parts: Parts | None = None,
    optimizer: optax.GradientTransformation | None = None,
    extras: Mapping[str, np.ndarray] | None = None,
    on_metadata: Callable[[MetadataEncoder], None] = lambda metadata: None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> FitResult:
    """Fit a model.

    Args:
        corpus: The documents.
        settings: The settings as the user gave them. The recipe fills in the unset ones.
        parts: Replaces parts of the model.
        optimizer: Replaces the optimiser that the settings describe.
        extras: Arrays with a row for each document, which custom parts read from `batch.extras`.
        on_metadata: Called with the metadata encoder before training, if the model has metadata.
        on_progress: Called after each run of steps.

    Returns:
        The model, the encoded corpus, the measures on the dev split, and the number of devices used.
    """
    explicit_settings = list_explicit_settings(settings)
    plan = plan_fit(corpus, settings, parts=parts, extras=extras, on_metadata=on_metadata)
    settings, parts, inputs = plan.skeleton.settings, plan.skeleton.parts, plan.inputs
    discard_stale_compilations(parts, optimizer)
    with initialize_distributed(settings.cluster):
        local = compute_shallow_fingerprint(settings, inputs) if settings.multi_host else {}
        primary = broadcast_from_primary_host(settings.cluster, lambda: local)
        if changed := format_differences(primary, local, "on the first host"):
            raise ScholarError(f"Every host must run the same command on the same data, but {changed}.")
        devices = choose_training_devices(
            settings.cluster, make_sampler(settings, plan.final_rows).width, len(corpus.vocabulary)
        )
        identifying = inputs
        if corpus.embeddings and not corpus.embeddings.is_stored:  # the settings name the encoder
            identifying = dataclasses.replace(
                inputs, extras={k: x for k, x in (inputs.extras or {}).items() if k != VECTORS}
            )
        get_fingerprint = partial(compute_fingerprint, settings, identifying, plan.word_embeddings, parts, optimizer)
        checkpoints = Checkpoints(settings.cluster, get_fingerprint, explicit_settings)
        with checkpoints.catch_signals():
            fitted, measures = _execute_plan(
                plan, optimizer=optimizer, on_progress=on_progress, checkpoints=checkpoints
            )
    warn_about_inactive_topics(fitted)
    return FitResult(fitted, inputs, measures, len(devices.members))


def refit_without_labels(
    fitted: FittedModel, inputs: EncodedDataset, rows: np.ndarray, on_progress: Callable[[Progress], None]
) -> FittedModel:
    """Train again with a new encoder and no labels. Starting from the model's decoder keeps the order of its topics.

    Args:
        fitted: A model that was trained with labels.
        inputs: The corpus.
        rows: The documents to train on, none of them empty.
        on_progress: Called after each run of steps.

    Returns:
        A model with neither labels nor prevalence.
    """
    changes: dict[str, Any] = {"labels": (), "prevalence": None, "blind_shares": True, "anneal_fraction": 0}
    settings = dataclasses.replace(fitted.settings, **vars(ClusterSettings()) | changes)
    metadata = dataclasses.replace(fitted.metadata, labels=(), prevalence=None)
    skeleton = FittedModel(
        settings,
        fitted.preprocessor,
        metadata,
        {},
        custom_parts=fitted.custom_parts,
        embedding_arrays=fitted.embedding_arrays,
    )
    plan = FitPlan(skeleton, inputs.select_metadata("covariates"), rows, rows[:0], None)

    def compute_start() -> Variables:
        initial, trained = (
            flatten_dict(plan.make_initial_variables(rows, settings.seed)),
            flatten_dict(fitted.variables),
        )
        retained = {key for key in initial.keys() & trained.keys() if key[0] == "constants" or key[1] != "encoder"}
        merged = initial | {key: trained[key] for key in retained}
        # A new spectral start may order the topics differently. The model's own start, which saw no labels, cannot.
        embeddings, readout = ("params", "encoder", "word_embeddings"), ("params", "encoder", "linear")
        if embeddings in initial:
            merged[embeddings] = trained.get(("constants", "normal_prior", "word_embeddings"), initial[embeddings])
        if readout in initial and initial[readout].shape == trained[readout].shape:
            merged[readout] = trained[readout]
        return unflatten_dict(merged)

    start = Start(get_variable_shapes(skeleton.model, plan.network_inputs), compute_start)
    return train_from_variables(skeleton, start, plan.inputs, rows, on_progress=on_progress)
