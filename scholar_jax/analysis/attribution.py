"""The division of each document's tokens among the topics."""

import numpy as np
import pandas as pd

from scholar_jax.data.counts import Counts
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.errors import ScholarError
from scholar_jax.inference.embedding_prior import read_block, withhold_vectors
from scholar_jax.inference.embedding_readout import infer_token_prior
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import infer_attribution_weights
from scholar_jax.model.proportions import Mixture, get_prior_fraction

MIN_EXPECTED_COUNT = 1e-4
_DTYPES = {"row": np.int64, "word": np.int32, "topic": np.int64, "expected_count": np.float32}
_BLOCK_CELLS = 2**16  # documents × topics


def attribute_tokens(
    fitted: FittedModel, inputs: EncodedDataset, min_count: float = MIN_EXPECTED_COUNT
) -> pd.DataFrame:
    """Divide the count of each word of each document among the topics.

    Args:
        fitted: A model whose `doc_topic_output` is "proportions".
        inputs: The documents.
        min_count: Rows with an expected count at or below this value are left out.

    Returns:
        The columns `row`, `word`, `topic` and `expected_count`. A document's counts in a topic, divided by its length,
        give its proportion of that topic.
    """
    if not fitted.outputs_proportions:
        raise ScholarError('attribute_tokens needs a model with topics, trained with doc_topic_output="proportions".')
    mixture, counts = Mixture(**fitted.mixture), inputs.counts
    phi = np.ascontiguousarray(mixture.word_probabilities)
    topic_numbers = np.arange(len(mixture.prior), dtype=np.min_scalar_type(len(mixture.prior)))
    columns = {name: [np.zeros(0, dtype)] for name, dtype in _DTYPES.items()}
    for span, block in counts.iterate_blocks(size=max(_BLOCK_CELLS // len(mixture.prior), 1)):
        cells, rows = block.tocoo(), np.arange(span.start, span.stop)
        if fitted.embedding_prior:
            weights, prior_fraction = infer_token_prior(fitted.embedding_prior, mixture, read_block(inputs, rows))
            prior, prior_fraction = weights[cells.row], prior_fraction[cells.row]
        else:
            weights, prior = infer_attribution_weights(fitted, inputs, rows), mixture.prior
            prior_fraction = get_prior_fraction(mixture, block.sum(axis=1))[cells.row, None]
        expected = weights.take(cells.row, axis=0)
        expected *= phi.take(cells.col, axis=0)
        expected *= cells.data[:, None] * (1 - prior_fraction) / (expected @ np.ones_like(phi[0]))[:, None]
        expected += cells.data[:, None] * prior_fraction * prior
        is_kept = expected > min_count
        row_counts = np.count_nonzero(is_kept, axis=1)
        columns["row"].append(np.repeat(rows[cells.row], row_counts))
        columns["word"].append(np.repeat(cells.col.astype(np.int32), row_counts))
        columns["topic"].append(np.broadcast_to(topic_numbers, is_kept.shape)[is_kept])
        columns["expected_count"].append(expected[is_kept])
    # The table can take gigabytes, so each column's blocks are released as it is joined, and pandas makes no copy.
    table = {name: np.concatenate(columns.pop(name), dtype=dtype) for name, dtype in _DTYPES.items()}
    return pd.DataFrame(table | {"word": pd.Categorical.from_codes(table["word"], fitted.vocabulary)}, copy=False)


def list_attributed_words(fitted: FittedModel, counts: Counts, topics: np.ndarray) -> list[list[str]]:
    """Return each document's words that belong mostly to its entry of `topics` and are typical of that topic."""
    phi = fitted.topic_word_distribution
    prior = fitted.embedding_prior  # which words are typical of a topic does not depend on the vectors
    extras = withhold_vectors(counts.take(slice(None)), len(prior.center)) if prior else None
    table = attribute_tokens(fitted, EncodedDataset(counts, extras=extras), min_count=0.5)
    table = table[table["topic"] == topics[table["row"]]]
    words = table["word"].cat.codes.to_numpy()
    lift = phi[table["topic"], words] / (fitted.mixture["prior"] @ phi)[words]
    # A word that is exclusive to a topic has a lift of 1 / prior.
    table = table[lift >= np.minimum(4, 0.7 / fitted.mixture["prior"][table["topic"]])]
    result: list[list[str]] = [[] for _ in topics]
    for row, word in zip(table["row"], table["word"], strict=True):
        result[row].append(word)
    return result
