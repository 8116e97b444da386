"""A pool that is forked after JAX has started gets an error instead of a deadlock."""

import multiprocessing

import pytest

from scholar_jax import Scholar
from scholar_jax.errors import ScholarError
from tests.speeches import QUICK, generate_speeches

TIMEOUT_SECONDS = 60  # only a deadlock takes this long

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs the fork start method"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


def test_forked_pool_raises_error_that_names_spawn():
    frame = generate_speeches()
    model = Scholar(**QUICK).fit(frame)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for method in (model.transform, model.infer_theta, model.perplexity, model.partial_fit, Scholar(**QUICK).fit):
            with pytest.raises(ScholarError, match="`spawn` start method"):
                pool.apply_async(method, [frame]).get(TIMEOUT_SECONDS)
    assert len(model.transform(frame)) == len(frame)
