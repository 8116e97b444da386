"""Random samples of each topic's documents."""

import numpy as np
import pandas as pd

from scholar_jax.analysis.examples import Blocks
from scholar_jax.analysis.topic_words import check_count
from scholar_jax.data.corpus import Corpus


def sample_documents(corpus: Corpus, blocks: Blocks, n: int = 10, seed: int = 0) -> pd.DataFrame:
    """Draw documents for each active topic without replacement, with probability proportional to its share.

    Args:
        corpus: The documents.
        blocks: Their topic shares.
        n: The number of documents for each topic.
        seed: The seed of the draws.

    Returns:
        The columns `topic`, `row`, `id`, `share` and, if the corpus has texts, `text`, in the order drawn.
    """
    check_count(n)
    rng, table = np.random.default_rng(seed), None
    for rows, shares in blocks:
        # The n smallest of Exp(1) / weight are a weighted sample without replacement, so blocks can be merged.
        with np.errstate(divide="ignore"):
            keys = rng.standard_exponential(shares.shape) / shares
        indices = np.argpartition(keys, min(n, len(rows)) - 1, axis=0)[:n]
        topics = np.broadcast_to(np.arange(shares.shape[1]), indices.shape).ravel()
        cells = indices.ravel(), topics
        block = pd.DataFrame({"topic": topics, "row": rows[cells[0]], "share": shares[cells], "key": keys[cells]})
        table = pd.concat([table, block[block["share"] > 0]]).sort_values(["topic", "key"]).groupby("topic").head(n)
    assert table is not None
    table = table.drop(columns="key").reset_index(drop=True)
    table.insert(2, "id", corpus.ids.take(table["row"].to_numpy()).to_pylist())
    texts = corpus.read_texts(table["row"].tolist())
    return table if texts is None else table.assign(text=texts)
