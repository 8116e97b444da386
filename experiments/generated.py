"""Counts of any shape, drawn from a mixture of known topics. This needs only NumPy and SciPy."""

import numpy as np
from scipy.sparse import csr_array, vstack

_BLOCK_DOCUMENTS, _TOPICS_PER_DOCUMENT, _TABLE_SIZE = 50_000, 3, 2**22


def generate_counts(num_documents: int, num_words: int, num_topics: int, length: int = 100, seed: int = 0) -> csr_array:
    """Return counts of documents with `length` tokens on average.

    Half of the tokens are Zipfian. The others come from 3 topics of the document, each of which is Zipfian over a
    random subset of the words. The topics do not depend on `seed`.
    """
    rng, blocks = np.random.default_rng(seed), []
    topic_words = np.random.default_rng(0).integers(num_words, size=(num_topics, max(4 * num_words // num_topics, 50)))

    def make_zipf_table(size: int) -> np.ndarray:
        cumulative = np.cumsum(1 / (np.arange(size) + 10))
        return np.searchsorted(cumulative / cumulative[-1], np.arange(_TABLE_SIZE) / _TABLE_SIZE).astype(np.int32)

    background, ranks = make_zipf_table(num_words), make_zipf_table(topic_words.shape[1])
    for start in range(0, num_documents, _BLOCK_DOCUMENTS):
        size = min(_BLOCK_DOCUMENTS, num_documents - start)
        lengths = np.ceil(rng.lognormal(np.log(length) - 0.125, 0.5, size)).astype(int)
        documents = np.repeat(np.arange(size), lengths)
        slots = (rng.random(len(documents), np.float32) ** 2 * _TOPICS_PER_DOCUMENT).astype(int)
        topics = rng.integers(num_topics, size=(size, _TOPICS_PER_DOCUMENT))[documents, slots]
        draws = rng.integers(_TABLE_SIZE, size=len(documents))
        words = np.where(
            rng.integers(2, size=len(draws), dtype=bool), background[draws], topic_words[topics, ranks[draws]]
        )
        cells, counts = np.unique(documents * num_words + words, return_counts=True)
        indptr = np.searchsorted(cells, np.arange(size + 1) * num_words).astype(np.int32)
        blocks.append(csr_array((counts.astype("f4"), (cells % num_words).astype("i4"), indptr), (size, num_words)))
    return vstack(blocks, format="csr")


def make_vocabulary(num_words: int) -> list[str]:
    """Return `num_words` distinct names."""
    return [f"w{index}" for index in range(num_words)]
