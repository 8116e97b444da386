"""A corpus drawn from the model itself, and the fits of it that several test files share."""

import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import softmax

from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import build_corpus
from scholar_jax.errors import ScholarWarning
from scholar_jax.workflows.fitting import fit_model

TOPICS, WORDS, PARTIES = 4, 100, ("left", "right")
VOCABULARY = [f"w{index}" for index in range(WORDS)]
_BLOCKS = np.eye(WORDS // 5).repeat(5, axis=1)  # of five words each

BACKGROUND = np.random.default_rng(0).normal(0, 0.3, WORDS)
DEVIATIONS = 3 * _BLOCKS[:12].reshape(TOPICS, 3, WORDS).sum(axis=1)  # topic k has words 15k to 15k + 14
BY_PARTY = 1.5 * _BLOCKS[12:14]  # words 60 to 64 are the left's, and 65 to 69 the right's
INTERACTIONS = np.zeros((TOPICS, len(PARTIES), WORDS))
INTERACTIONS[0, 0], INTERACTIONS[1, 1] = 3 * _BLOCKS[14:16]  # 70 to 74: the left on topic 0; 75 to 79: the right on 1


class Sample(NamedTuple):
    counts: np.ndarray
    table: pd.DataFrame
    shares: np.ndarray
    probabilities: np.ndarray

    def to_corpus(self, settings=None):
        counts = scipy.sparse.csr_array(self.counts)
        return build_corpus(counts, settings or Settings(), vocabulary=VOCABULARY, metadata=self.table)[0]


def draw_sample(documents, seed):
    """Sample `documents` rows with a covariate, and a label of each type that depends on their topics."""
    rng = np.random.default_rng(seed)
    shares, party = rng.dirichlet(np.full(TOPICS, 0.2), documents), (rng.random(documents) < 0.6).astype(int)
    eta = BACKGROUND + shares @ DEVIATIONS + BY_PARTY[party] + np.einsum("dk,kdv->dv", shares, INTERACTIONS[:, party])
    table = pd.DataFrame(
        {
            "party": np.array(PARTIES)[party],
            "theme": np.array(list("abcd"))[shares.argmax(axis=1)],
            "score": 50 + 20 * shares[:, 2] + rng.normal(0, 1, documents),
            "tags": [[tag for tag, share in zip("xy", row, strict=False) if share > 0.4] for row in shares],
        }
    )
    probabilities = softmax(eta, axis=1)
    return Sample(rng.multinomial(rng.integers(50, 110, documents), probabilities), table, shares, probabilities)


TRAIN, TEST = draw_sample(1200, seed=1), draw_sample(200, seed=2)


@cache
def fit_recipe(recipe):
    """Fit `recipe` with the covariate and its interactions. "paper" adds all three labels, 20% of them missing."""
    labels = ("theme", "score", "tags") if recipe == "paper" else ()
    sizes = {"embedding_dim": 32} if recipe == "paper" else {}
    settings = Settings(recipe=recipe, num_topics=TOPICS, covariates="party", interactions=True, labels=labels, **sizes)
    table = TRAIN.table.copy()
    table.loc[::5, ["theme", "score", "tags"]] = None
    with warnings.catch_warnings(action="error", category=ScholarWarning):
        return fit_model(TRAIN._replace(table=table).to_corpus(), settings).fitted


def encode_held_out(model, sample=TEST):
    """Encode `sample` with the covariates and labels of `model`."""
    return model.encode_corpus(sample.to_corpus(), "covariates", "labels")
