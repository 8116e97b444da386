"""The automatic choice of clusters, and copies as clusters."""

import warnings

import numpy as np
import pandas as pd
import pytest

from scholar_jax.analysis.effects.clusters import ClusterChoiceWarning
from scholar_jax.analysis.effects.estimates import fit_effects

ROWS = np.arange(240)
SHARES = np.random.default_rng(0).dirichlet([1, 1, 1], len(ROWS))
# Speeches are nested in speakers, speakers in parties, and `bloc` is another coding of `party`.
TABLE = pd.DataFrame(
    {
        "speech": ROWS // 5,
        "speaker": ROWS // 20,
        "party": np.where(ROWS < 120, "a", "b"),
        "bloc": np.where(ROWS < 120, "x", "y"),
        "age": 40 + 3 * (ROWS // 20),
        "coin": np.random.default_rng(1).integers(0, 2, len(ROWS)),
        "tags": [["a", "b"]] * len(ROWS),
    }
)


@pytest.mark.parametrize(
    ("formula", "table", "expected"),
    [
        ("party + coin", TABLE, "speaker"),
        ("age", TABLE, "speaker"),
        ("C(speaker)", TABLE, "speech"),
        ("party", TABLE.assign(party=TABLE.party.mask(ROWS < 2, "b")), "speaker"),
    ],
)
def test_auto_cluster_selects_coarsest_testable_grouping(formula, table, expected):
    with pytest.warns(ClusterChoiceWarning, match=f"clustered on '{expected}'"):
        effects = fit_effects(SHARES, table, formula)
    assert effects.cluster == expected
    pd.testing.assert_frame_equal(effects.table(), fit_effects(SHARES, table, formula, cluster=expected).table())


@pytest.mark.parametrize(
    ("formula", "table", "cluster"),
    [
        ("coin", TABLE, None),
        ("party", TABLE, "none"),
        ("party", TABLE[["party", "bloc"]], None),
        ("party", TABLE[["party"]].assign(nearly_unique=np.maximum(ROWS, 2)), None),
    ],
)
def test_auto_cluster_leaves_documents_independent(formula, table, cluster):
    with warnings.catch_warnings(action="error"):
        effects = fit_effects(SHARES, table, formula, cluster=cluster)
    assert effects.cluster is None and "clusters" not in effects.table()


def test_auto_cluster_warns_of_too_few_groups():
    with pytest.warns(ClusterChoiceWarning, match="3 groups of 'outlet', which are too few"):
        effects = fit_effects(SHARES, TABLE[["party"]].assign(outlet=np.minimum(ROWS // 60, 2)), "party")
    assert effects.cluster is None


def test_auto_cluster_drops_no_documents_with_missing_values():
    table = TABLE[["party"]].assign(speaker=TABLE.speaker.mask(ROWS % 40 == 0))
    with pytest.warns(ClusterChoiceWarning):
        row = fit_effects(SHARES, table, "party").table().iloc[0]
    assert (row.documents, row.clusters) == (240, 12 + 6)


def test_copies_join_cluster_of_original_within_level():
    copy_groups = np.where(np.isin(ROWS, [20, 200]), 0, ROWS)  # row 200 is of the other party
    effects = fit_effects(SHARES, TABLE, "party", cluster="speaker", copy_groups=copy_groups)
    np.testing.assert_array_equal(effects.clustering.indices, TABLE.speaker.mask(ROWS == 20, 0))
    assert fit_effects(SHARES, TABLE, "party", cluster="none", copy_groups=copy_groups).cluster is None


def test_permutation_test_keeps_its_power_when_one_pair_of_copies_differs():
    table, copy_groups = pd.DataFrame({"x": ROWS % 2}), np.where(ROWS == 1, 0, ROWS)
    with pytest.warns(ClusterChoiceWarning, match="1 of 240 documents are copies"):
        effects = fit_effects((SHARES + table.to_numpy()) / 2, table, "x", copy_groups=copy_groups)
    assert (effects.permutation_test("x", 99).p_value == 0.01).all()
