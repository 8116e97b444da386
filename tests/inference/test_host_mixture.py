"""The read-out in NumPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from scholar_jax.data.counts import Counts
from scholar_jax.inference import host_mixture
from scholar_jax.model import DenseCounts
from scholar_jax.model.proportions import Mixture, infer_proportions, infer_topic_weights


@pytest.mark.parametrize("read_out", [infer_proportions, infer_topic_weights])
@pytest.mark.parametrize("rows", [None, np.array([7, 0, 3, 3]), np.zeros(0, int)])
def test_host_read_out_equals_the_dense_jax_read_out(read_out, rows, monkeypatch):
    monkeypatch.setattr(host_mixture, "_BLOCK_DOCUMENTS", 16)
    monkeypatch.setattr(host_mixture, "_CHUNK_CELLS", 100)
    rng = np.random.default_rng(0)
    dense = rng.poisson(0.4, (40, 30)).astype(np.float32) * (np.arange(40) % 10 > 0)[:, None]  # some rows are empty
    fields = rng.dirichlet(np.ones(30), 4).T, [0.5, 0, 0.3, 0.2], rng.random(30), rng.normal(size=4), 3.0
    mixture = Mixture(*(np.asarray(values, np.float32) for values in fields))
    expected = np.asarray(jax.jit(read_out)(mixture, DenseCounts(dense), dense.sum(axis=1)))
    result = host_mixture.apply_on_host(read_out, mixture, Counts.from_scipy(csr_array(dense)), rows)
    assert result.dtype == np.float32
    assert_allclose(result, expected if rows is None else expected[rows], atol=1e-6)
