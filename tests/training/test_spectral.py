"""The spectral initialization of topics, and the ranking of their words, on counts whose structure is known."""

import numpy as np
import scipy.sparse
from scipy.stats import ortho_group

from scholar_jax.analysis.summary import compute_support_scores
from scholar_jax.data.counts import Counts
from scholar_jax.training.spectral import compute_varimax_rotation, init_deviations, init_doc_topics

THEMES, DOCUMENTS = 4, 600
THEME = np.arange(DOCUMENTS) % THEMES
STYLE = np.arange(DOCUMENTS) // THEMES % 2


def make_themed_counts(style_rate=0.0):
    """Return counts with 10 exclusive words per theme, then 10 style words, then 50 shared words."""
    rates = np.full((DOCUMENTS, 100), 0.2)
    rates[:, :40] = np.where(np.arange(40) // 10 == THEME[:, None], 1.0, 0.03)
    rates[:, 40:50] = 0.03 + style_rate * STYLE[:, None]
    return scipy.sparse.csr_array(np.random.default_rng(0).poisson(rates).astype(np.float32))


def test_varimax_inverts_rotation_of_simple_loadings():
    simple = np.repeat(np.eye(3), 5, axis=0) * np.linspace(0.5, 1, 15)[:, None]
    mixed = simple @ ortho_group.rvs(3, random_state=0)
    rotated = np.abs(mixed @ compute_varimax_rotation(mixed))
    np.testing.assert_allclose(rotated[:, rotated[::5].argmax(axis=1)], simple, atol=0.02)


def test_spectral_init_recovers_each_theme_for_any_seed():
    counts = make_themed_counts(style_rate=0)
    for seed in range(3):
        deviations = init_deviations(counts, init_doc_topics(counts, None, THEMES, seed))
        blocks = np.argsort(-deviations)[:, :10] // 10
        assert sorted(blocks.tolist()) == [[theme] * 10 for theme in range(THEMES)]


def test_spectral_init_excludes_covariate_directions():
    counts = make_themed_counts(style_rate=3)

    def find_closest(covariates):
        return np.abs(np.corrcoef(STYLE, init_doc_topics(counts, covariates, THEMES + 1, 0).T)[0, 1:]).max()

    assert find_closest(None) > 0.5
    assert find_closest(STYLE[:, None].astype(np.float32)) < 0.2


def test_support_ranks_theme_words_above_rare_word_with_larger_deviation():
    counts, name = make_themed_counts().toarray(), 99
    counts[:, name] = np.isin(np.arange(DOCUMENTS), [0, 4])
    deviations = np.where(np.arange(100) // 10 == np.arange(THEMES)[:, None], 2.0, 0)
    deviations[0, name] = 6
    shares = (0.05 + 0.8 * np.eye(THEMES, dtype=np.float32))[THEME]
    scores = compute_support_scores(
        deviations, shares, Counts.from_scipy(scipy.sparse.csr_array(counts)), np.arange(DOCUMENTS)
    )
    order = np.argsort(-scores)
    assert (order[:, :10] // 10 == np.arange(THEMES)[:, None]).all()
    assert order[0, 10] == name
