"""Tiny models with random variables, and batches for them."""

import dataclasses
from functools import partial

import jax
import numpy as np
import scipy.sparse

from scholar_jax.config.model import ModelSettings
from scholar_jax.config.recipes import apply_recipe
from scholar_jax.config.settings import Settings
from scholar_jax.model import Batch, DenseCounts, Label, Model, Sizes, SparseCounts, init_variables
from scholar_jax.model.levels import Levels
from scholar_jax.model.sparse_ops import Csr
from tests.model.oracle import Documents

WORDS = 11
LABEL_WIDTHS = {"categorical": 3, "real": 1, "multilabel": 2}
LEVELS, FREQUENCIES = np.array([0, 2, 0, 3, 1, 0, 2, 0, 1]), (0.5, 0.2, 0.3)  # 3 is missing
jit_once = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def _make_csr(matrix):
    csr, padding = scipy.sparse.csr_array(matrix), (0, 5)
    return Csr(np.pad(csr.data, padding).astype(np.float32), np.pad(csr.indices, padding), csr.indptr)


@dataclasses.dataclass
class Case:
    options: dict = dataclasses.field(default_factory=dict)
    covariates: int = 0
    prevalence: int = 0
    labels: tuple[str, ...] = ()
    rows: int = 9
    padding: int = 0
    counts: str = "sparse"  # or "dense", or "untransposed"
    category: bool = False  # whether covariate columns 1 to 3 encode a category, with its levels in the batch

    def __post_init__(self):
        options = {"recipe": "paper", "num_topics": 3, "embedding_dim": 4} | self.options
        self.settings = apply_recipe(Settings(**options), 100)
        labels = tuple(Label(kind, LABEL_WIDTHS[kind]) for kind in self.labels)
        sizes = Sizes(WORDS, self.covariates, self.prevalence, labels, bool(self.settings.word_vectors))
        self.model = Model(self.settings.section(ModelSettings), sizes)

    def make_documents(self):
        """Return the rows without padding. The nth label is missing in the nth row."""
        rng, n = np.random.default_rng(0), self.rows
        counts = rng.poisson(0.8, (n, WORDS)) + np.eye(WORDS)[rng.integers(WORDS, size=n)]
        values = {
            "categorical": np.eye(3)[rng.integers(3, size=n)],
            "real": rng.normal(size=(n, 1)),
            "multilabel": rng.integers(2, size=(n, 2)).astype(float),
        }
        for index, kind in enumerate(self.labels):
            values[kind][index] = np.nan
        metadata = [rng.normal(size=(n, width)) for width in (self.covariates, self.prevalence)]
        if self.category:
            metadata[0][:, 1:4] = np.vstack([np.eye(3) - FREQUENCIES, np.zeros(3)])[LEVELS]
        return Documents(counts, *metadata, {kind: values[kind] for kind in self.labels})

    def make_batch(self, documents):
        """Return a batch of `documents`, padded with rows that have no words and repeat the last metadata."""

        def pad_rows(values, mode="edge"):
            return np.pad(values, ((0, self.padding), (0, 0)), mode).astype(np.float32) if values.size else None

        counts = pad_rows(documents.counts, "constant")
        sparse = SparseCounts(_make_csr(counts), _make_csr(counts.T) if self.counts == "sparse" else None, WORDS)
        return Batch(
            DenseCounts(counts) if self.counts == "dense" else sparse,
            counts.sum(axis=1),
            (np.arange(len(counts)) < self.rows).astype(np.float32),
            pad_rows(documents.covariates),
            pad_rows(documents.prevalence),
            tuple(map(pad_rows, documents.labels.values())) or None,
            levels=Levels(np.pad(LEVELS, (0, self.padding), constant_values=3), FREQUENCIES, 1, 4)
            if self.category
            else None,
        )

    def make_variables(self, batch):
        """Return random float64 variables for `batch`, so that no value of 0 or 1 masks an error."""
        rng = np.random.default_rng(1)

        def draw(path, leaf):
            if path[0].key == "e_step" or path[-1].key == "var":
                return rng.uniform(0.5, 2, leaf.shape)
            return rng.normal(0, 0.5, leaf.shape) * (self.settings.background or path[-1].key != "background")

        shapes = jax.eval_shape(lambda: init_variables(self.model, jax.random.key(0), batch))
        return jax.tree.map_with_path(draw, shapes)
