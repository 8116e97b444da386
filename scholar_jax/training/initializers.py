"""The variables that training starts from: random weights, and the values that the corpus determines."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial

import jax
import numpy as np
from jax import Array

from scholar_jax.data.counts import Counts
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.distributed.arrays import restrict_to_host
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.model import Batch, Model, Parts, Variables, init_variables
from scholar_jax.model.batch import make_key
from scholar_jax.model.constants import PADDING
from scholar_jax.model.generic import GenericModel, generalize_model
from scholar_jax.model.initializers import initialize_residual_encoder, set_variable
from scholar_jax.model.word_axes import resize_vocabulary
from scholar_jax.text.word_vectors import read_word_vectors
from scholar_jax.training.keyword_start import init_keyword_topics
from scholar_jax.training.spectral import init_deviations, init_doc_topics
from scholar_jax.training.word_classes import (
    WORD_CLASSES,
    assign_word_columns,
    merge_columns,
    select_shortlist,
)

_EMPTY_CLASS_FREQUENCY = 1e-20
_SAMPLE_CELLS = 5_000_000
INIT_SCALE = 1.5  # trained shares are flatter than the initial ones, so trained deviations are larger


def load_pretrained_embeddings(path: str, vocabulary: Sequence[str], seed: int) -> np.ndarray:
    """Read the vectors of `vocabulary` from `path`, (words, dimensions). `seed` draws those that the file lacks."""
    vectors, has_vector = read_word_vectors(path, vocabulary)
    if not has_vector.any():
        raise ScholarError(f"{path} has a vector for no word of the vocabulary.")
    if has_vector.mean() < 0.9:
        message = f"{path} lacks {(~has_vector).sum():,} of {len(has_vector):,} words, which get random vectors."
        warnings.warn(message, ScholarWarning, stacklevel=2)
    vectors[~has_vector] = np.random.default_rng(seed).normal(0, vectors[has_vector].std(), vectors[~has_vector].shape)
    return vectors


def compute_log_frequencies(inputs: EncodedDataset, rows: np.ndarray) -> np.ndarray:
    """Return the background d, (words,): the log of the add-one word frequencies in `rows` of `inputs`."""
    totals = 1 + inputs.counts.sum_over_blocks(lambda _, block: block.sum(axis=0).astype(float), rows)
    return np.log(totals / np.sum(totals)).astype(np.float32)


# It runs once, so optimising it would cost more than it saves.
@partial(jax.jit, static_argnums=0, compiler_options={"xla_backend_optimization_level": 0})
def _draw_random_variables(model: Model, seed: Array, batch: Batch) -> Variables:
    return init_variables(model, make_key(seed), batch)


def _prepare_example(model: Model, inputs: EncodedDataset, shortlist_size: int) -> tuple[GenericModel, Batch]:
    """Return the model whose variables are drawn, and a batch for it."""
    if shortlist_size:
        model = resize_vocabulary(model, shortlist_size + model.settings.num_topics)
    generic = generalize_model(model)
    return generic, inputs.pack(np.array([PADDING]), 1, num_columns=generic.model.sizes.words)


def get_variable_shapes(model: Model, inputs: EncodedDataset, shortlist_size: int = 0) -> Variables:
    """Return the shapes of `initialize_variables` for the same arguments, which reuses this trace."""
    generic, example = _prepare_example(model, inputs, shortlist_size)
    shapes = jax.eval_shape(generic.trim, _draw_random_variables.eval_shape(generic.model, np.uint32(0), example))
    if shortlist_size:
        dtypes = {"columns": np.int32, "background": np.float32}
        shapes[WORD_CLASSES] = {name: jax.ShapeDtypeStruct((inputs.counts.num_words,), x) for name, x in dtypes.items()}
    return shapes


def sample_rows(counts: Counts, rows: np.ndarray, max_cells: int, cells_per_row: float, seed: int) -> np.ndarray:
    """Return sorted random `rows` whose stored counts, plus `cells_per_row` each, total at most `max_cells`."""
    shuffled = np.random.default_rng(seed).permutation(rows)
    cells = np.cumsum(counts.distinct[shuffled] + cells_per_row)
    return np.sort(shuffled[: max(2, np.searchsorted(cells, max_cells))])


def _set_initial_topics(
    variables: Variables,
    model: Model,
    inputs: EncodedDataset,
    rows: np.ndarray,
    seed: int,
    background: np.ndarray,
    keyword_indicators: np.ndarray | None,
    shortlist_size: int,
    get_initial_shares: Callable[[np.ndarray], np.ndarray] | None,
) -> None:
    num_topics = model.settings.num_topics
    offset = 0.0 if model.settings.background else background - background.mean()
    sample = sample_rows(inputs.counts, rows, _SAMPLE_CELLS, (num_topics + model.sizes.covariates) / 4, seed)
    counts = inputs.counts.take(sample)
    covariates = inputs.select_metadata("covariates").pack_metadata(sample).get("covariates")
    prune = model.settings.prune_topics and len(sample) == len(rows)  # a sample supports fewer topics than the corpus
    fast = model.settings.fast_start
    if get_initial_shares is not None:
        shares = get_initial_shares(sample)
    elif keyword_indicators is None:
        shares = init_doc_topics(counts, covariates, num_topics, seed, prune=prune, fast=fast)
    else:
        shares = init_keyword_topics(counts, keyword_indicators, covariates, num_topics, seed, prune=prune, fast=fast)
    shares = np.pad(shares, ((0, 0), (0, num_topics - shares.shape[1])))
    active = shares.sum(axis=0) > 0
    if shortlist_size:
        shortlist = select_shortlist(background, shortlist_size, keyword_indicators)
        columns = assign_word_columns(shortlist, init_deviations(counts, shares).argmax(axis=0))
        counts = merge_columns(counts, columns, shortlist_size + num_topics)
        frequencies = np.bincount(columns, np.exp(background), counts.shape[1])
        set_variable(variables, "decoder", "background", np.log(frequencies + _EMPTY_CLASS_FREQUENCY))
        variables[WORD_CLASSES] = {"columns": columns, "background": background}
        if keyword_indicators is not None:
            keyword_indicators = np.pad(keyword_indicators[:, shortlist], ((0, 0), (0, num_topics)))
    deviations = INIT_SCALE * init_deviations(counts, shares) * active[:, None]
    set_variable(variables, "topic_mask", "inactive", ~active, required=prune)
    if keyword_indicators is not None and model.settings.keyword_weight:
        indicators = np.pad(keyword_indicators, ((0, num_topics - len(keyword_indicators)), (0, 0))) * active[:, None]
        set_variable(variables, "keyword_prior", "indicators", indicators)
        set_variable(variables, "keyword_prior", "targets", deviations + offset)
    set_variable(variables, "decoder", "topics", deviations + offset, required=model.parts.decoder is Parts().decoder)
    initialize_residual_encoder(variables, counts, deviations, pretrained=model.sizes.pretrained)


def initialize_variables(
    model: Model,
    inputs: EncodedDataset,
    rows: np.ndarray,
    seed: int | Array,
    word_embeddings: np.ndarray | None = None,
    *,
    spectral: bool = False,
    keyword_indicators: np.ndarray | None = None,
    shortlist_size: int = 0,
    get_initial_shares: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Variables:
    """Draw random weights, and then set the values that the corpus determines.

    Args:
        model: The network.
        inputs: The corpus.
        rows: The training documents, whose word frequencies become the background.
        seed: An integer below 2³². It may be traced, as under `jax.vmap`.
        word_embeddings: Pretrained vectors, (words, embedding_dim).
        spectral: Whether to start the topics and the encoder from the rotated singular vectors of the counts.
        keyword_indicators: Nonzero at each concept's keywords, (concepts, words), to start the first topics from them.
        shortlist_size: The result of `choose_shortlist_size`. Unless it is 0, the variables have word classes.
        get_initial_shares: Returns the first θ of some rows, (rows, topics), in place of the spectral start's.

    Returns:
        Flax's collections, as NumPy arrays unless `seed` is traced.
    """

    def set_corpus_values(variables: Variables, seed: int | Array) -> Variables:
        variables, background = jax.tree.map(np.asarray, variables), compute_log_frequencies(inputs, rows)
        if model.settings.background:
            set_variable(variables, "decoder", "background", background, required=False)
        if word_embeddings is not None:
            set_variable(variables, "encoder", "word_embeddings", word_embeddings, required=False)
        if (spectral or keyword_indicators is not None or get_initial_shares) and model.settings.num_topics > 1:
            seed = int(np.asarray(seed))
            _set_initial_topics(
                variables, model, inputs, rows, seed, background, keyword_indicators, shortlist_size, get_initial_shares
            )
        if (embeddings := variables["params"].get("encoder", {}).get("word_embeddings")) is not None:
            set_variable(variables, "normal_prior", "word_embeddings", embeddings, required=False)
        return variables

    generic, example = _prepare_example(model, inputs, shortlist_size)
    if not isinstance(seed, jax.core.Tracer):
        drawn = jax.device_get(_draw_random_variables(generic.model, np.uint32(seed), example))
        return set_corpus_values(generic.trim(drawn), seed)
    variables = generic.trim(jax.jit(init_variables, static_argnums=0)(generic.model, make_key(seed), example))
    return jax.pure_callback(
        restrict_to_host()(set_corpus_values), variables, variables, seed, vmap_method="sequential"
    )
