"""Other tools' topic models, on our counts and by our measures."""

import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

from scholar_jax.data.thinning import split_tokens
from scholar_jax.model.proportions import count_expected_tokens
from scholar_jax.model.sparse_ops import Csr, SparseCounts


class Mixture(NamedTuple):
    """A fitted model in which each topic is a distribution over words."""

    topics: np.ndarray
    infer: Callable[[scipy.sparse.csr_array], np.ndarray]
    seconds: float
    shares: np.ndarray  # of the training documents that have words

    def compute_best_completion(self, test: scipy.sparse.csr_array) -> tuple[float, str]:
        """Return the lowest completion perplexity over the tool's own inference and EM, and the best method's name."""
        seen, unseen = split_tokens(test, np.random.default_rng(0))
        candidates = {f"EM, prior of {size} tokens": self._infer_by_em(seen, size) for size in (5, 10, 20, 40)}
        candidates["own inference"], unseen = self.infer(seen), unseen.tocoo()
        scores = {}
        for name, shares in candidates.items():
            probabilities = np.einsum("nk,nk->n", shares[unseen.row], self.topics.T[unseen.col])
            scores[name] = float(np.exp(-(unseen.data @ np.log(probabilities)) / unseen.data.sum()))
        return min(scores.values()), min(scores, key=scores.__getitem__)

    def _infer_by_em(self, counts: scipy.sparse.csr_array, prior_tokens: float) -> np.ndarray:
        """Return the shares after 30 EM steps, with `prior_tokens` pseudo-tokens at the training documents' mean."""
        prior, phi = self.shares.mean(axis=0, dtype=np.float32), self.topics.T.astype(np.float32)
        packed = SparseCounts(Csr(counts.data, counts.indices, counts.indptr), None, counts.shape[1])
        shares, take_e_step = np.tile(prior, (counts.shape[0], 1)), jax.jit(count_expected_tokens)
        for _ in range(30):
            shares = np.asarray(take_e_step(packed, shares, phi)) + prior_tokens * prior
            shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def compute_relevance(self, train: scipy.sparse.csr_array, weight: float) -> np.ndarray:
        """Return Sievert and Shirley's relevance: probability at weight 1, lift at 0."""
        return np.log(self.topics) - (1 - weight) * np.log(1 + train.sum(axis=0))


def to_token_lists(counts: scipy.sparse.csr_array) -> list[list[str]]:
    """Return each row of `counts` as a list of tokens, which are column indices as strings."""
    names = np.array([str(column) for column in range(counts.shape[1])], object)
    repeats = counts.data.astype(int)
    ends = np.concatenate([[0], repeats.cumsum()])[counts.indptr[1:-1]]
    return [tokens.tolist() for tokens in np.split(names[np.repeat(counts.indices, repeats)], ends)]


def train_tomotopy(train: scipy.sparse.csr_array, num_topics: int, sweeps: int) -> tuple[Any, float]:
    """Return tomotopy's LDA model after `sweeps` iterations on `train`, and the training seconds."""
    import tomotopy

    model = tomotopy.LDAModel(k=num_topics, seed=0)
    for tokens in filter(None, to_token_lists(train)):
        model.add_doc(tokens)
    start_time = time.perf_counter()
    model.train(sweeps)
    return model, time.perf_counter() - start_time


def fit_tomotopy_lda(train: scipy.sparse.csr_array, num_topics: int, sweeps: int = 1000) -> Mixture:
    model, seconds = train_tomotopy(train, num_topics, sweeps)
    topics = np.full((num_topics, train.shape[1]), 1e-8)
    topics[:, [int(word) for word in model.used_vocabs]] = [model.get_topic_word_dist(k) for k in range(num_topics)]

    def infer(counts: scipy.sparse.csr_array) -> np.ndarray:
        shares = np.tile(model.alpha / model.alpha.sum(), (counts.shape[0], 1))
        documents = [model.make_doc(tokens) for tokens in to_token_lists(counts) if tokens]
        shares[np.diff(counts.indptr) > 0] = model.infer(documents)[0]
        return shares

    return Mixture(topics, infer, seconds, np.array([document.get_topic_dist() for document in model.docs]))


def fit_warp_lda(train: scipy.sparse.csr_array, num_topics: int, sweeps: int) -> Mixture:
    """Fit `topica.LDA(sampler="warp")` on every core."""
    import topica

    documents = list(filter(None, to_token_lists(train)))
    model = topica.LDA(num_topics, sampler="warp", seed=0, num_threads=os.cpu_count())
    start_time = time.perf_counter()
    model.fit(documents, iters=sweeps, progress=False, keep_theta_draws=False)
    seconds, topics = time.perf_counter() - start_time, np.full((num_topics, train.shape[1]), 1e-8)
    topics[:, [int(word) for word in model.vocabulary]] = model.topic_word

    def infer(counts: scipy.sparse.csr_array) -> np.ndarray:
        return np.asarray(model.transform(to_token_lists(counts)))

    return Mixture(topics, infer, seconds, np.asarray(model.doc_topic))
