import json

import numpy as np
import pandas as pd
import pytest

from scholar_jax.config.tables import MetadataSettings, TableSettings
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.metadata import columns
from scholar_jax.metadata.encoder import MetadataEncoder

ALL_ROWS = slice(None)


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "party": ["D", "D ", "R", "NA"],
            "year": [2000, 2002, 2004, 2006],
            "day": ["2020-01-01", "2021-01-01", "2020-01-01", "2021-01-01"],
            "won": [True, False, True, True],
            "tone": ["pro", None, "anti", "pro"],
            "price": [1.5, 2.5, None, 3.5],
            "tags": [["a", "b"], [], None, ["b"]],
            "unused": ["01/02/2024", {}, 1, None],
        }
    )


def fit_encoder(table, rows=None, layout=None, **settings):
    """Fit an encoder, and return it after a round trip through JSON."""
    encoder = MetadataEncoder.fit(table, MetadataSettings(**settings), rows, layout)
    loaded = MetadataEncoder.from_json(json.loads(json.dumps(encoder.to_json(), allow_nan=False)))
    assert loaded == encoder
    return loaded


def test_covariates_are_centred_on_the_average_document(table):
    encoder = fit_encoder(table, covariates=["party", "YEAR", "day", "won"])
    assert encoder.covariate_names == ["party=D", "party=NA", "party=R", "year", "day", "won=False", "won=True"]
    assert [line["type"] for line in encoder.describe()] == ["category", "number", "date", "boolean"]
    values = encoder.encode(table).take(ALL_ROWS).covariates
    assert values.dtype == np.float32
    np.testing.assert_allclose(values[0], [0.5, -0.25, -0.25, -3 / 5**0.5, -1, -0.25, 0.25], rtol=1e-6)
    np.testing.assert_allclose(values.mean(axis=0), 0, atol=1e-6)
    party = encoder.covariates[0]
    np.testing.assert_array_equal(party.get_level_vectors()[[0, 0, 2, 1]], values[:, party.columns])
    assert encoder.covariates[1].get_level_vectors().shape == (0, 1)


def test_missing_and_unseen_covariates_are_zero_and_reported(table):
    encoder = fit_encoder(table, covariates=["party", "year"])
    with pytest.warns(ScholarWarning) as caught:
        encoded = encoder.encode(pd.DataFrame({"party": ["Green", None], "year": [None, "NA"]}))
    assert not encoded.take(ALL_ROWS).covariates.any()
    messages = " ".join(str(warning.message) for warning in caught)
    assert "'Green'" in messages and "'year' is missing in 2 of 2" in messages


def test_levels_that_differ_by_case_are_reported():
    with pytest.warns(ScholarWarning, match="'Left', 'left'"):
        fit_encoder(pd.DataFrame({"side": ["Left", "left", "Right"]}), covariates="side")


def test_labels_of_each_kind_round_trip(table):
    encoder = fit_encoder(table, labels=["tone", "price", "tags"])
    assert [label.kind for label in encoder.labels] == ["categorical", "real", "multilabel"]
    assert [line["missing"] for line in encoder.describe()] == [1, 1, 1]
    tone, price, tags = encoder.encode(table).take(np.arange(4)).labels
    np.testing.assert_array_equal(tone, [[0, 1], [np.nan, np.nan], [1, 0], [0, 1]])
    np.testing.assert_array_equal(tags, [[1, 1], [0, 0], [np.nan, np.nan], [0, 1]])
    assert encoder.labels[0].decode(tone[[0, 2]]).tolist() == ["pro", "anti"]
    np.testing.assert_allclose(encoder.labels[1].decode(price), table.price, rtol=1e-6)
    assert encoder.labels[2].decode(tags[[0, 1, 3]]).tolist() == [["a", "b"], [], ["b"]]


@pytest.mark.parametrize(
    "y", [list(range(20)) * 2, [0, 1], [-1, 1, 1], [3, 7, 12] * 2, ["10", "9"], ["TRUE", "FALSE"], [True, False]]
)
def test_decode_preserves_class_values_and_types(y):
    table = pd.DataFrame({"y": y})
    encoder = fit_encoder(table, labels="y")
    decoded = encoder.labels[0].decode(encoder.encode(table).take(ALL_ROWS).labels[0]).tolist()
    assert decoded == y and type(decoded[0]) is type(y[0])


@pytest.mark.parametrize("y", [[199, 250, 1200, 85], [0.5, 1.5] * 5, list(range(18, 80)) * 2])
def test_numeric_label_with_many_values_is_real(y):
    assert fit_encoder(pd.DataFrame({"y": y}), labels="y").labels[0].kind == "real"


def test_declared_types_override_inference(table):
    table["treated"] = [0, 1, 1, 0]
    assert [x.kind for x in fit_encoder(table, covariates=["year", "treated"]).covariates] == ["real", "categorical"]
    layout = TableSettings(column_types={"year": "category", "treated": "number"})
    assert [x.kind for x in fit_encoder(table, layout=layout, covariates=["year", "treated"]).covariates] == [
        "categorical",
        "real",
    ]
    with pytest.raises(ScholarError, match="Did you mean 'year'"):
        fit_encoder(table, layout=TableSettings(column_types="yaer=category"), covariates="year")


def test_levels_match_across_formats(table):
    encoder = fit_encoder(table, layout=TableSettings(column_types="year=category"), covariates=["year", "won"])
    from_csv = pd.DataFrame({"Year": ["2000", "2002.0"], "won": ["TRUE", "false"]})
    np.testing.assert_array_equal(
        encoder.encode(from_csv).take(ALL_ROWS).covariates, encoder.encode(table).take(slice(2)).covariates
    )


def test_statistics_use_only_training_rows(table):
    encoder = fit_encoder(table, np.array([0, 2]), covariates=["party", "year"], prevalence="year")
    assert encoder.covariates[0].levels == ("D", "R")
    rows = encoder.encode(table.iloc[:3]).take(ALL_ROWS)
    np.testing.assert_allclose([rows.covariates[:, 2], rows.prevalence[:, 0]], [[-1, 0, 1]] * 2)


def test_prevalence_terms_are_standardized(table):
    encoder = fit_encoder(table, prevalence="won + price")
    assert encoder.prevalence_names == ["won", "price"]
    with pytest.warns(ScholarWarning, match="1 of 4"):
        values = encoder.encode(table).take(np.array([3, 1, 0, 2])).prevalence
    np.testing.assert_allclose([values[:3].mean(axis=0), values[:3].std(axis=0)], [[0, 0], [1, 1]], atol=1e-6)
    assert values[0, 1] > 0 and not values[3].any()


def test_absent_or_excluded_roles_encode_as_missing(table):
    encoder = fit_encoder(table, labels="tone", covariates="party", prevalence="year")
    assert np.isnan(encoder.encode(table[["party", "year"]]).take(ALL_ROWS).labels[0]).all()
    rows = encoder.encode(table[["tone"]], parts=("labels",)).take(ALL_ROWS)
    np.testing.assert_array_equal(np.hstack([rows.covariates, rows.prevalence]), np.zeros((4, 4)))
    with pytest.raises(ScholarError, match="no column 'party'"):
        encoder.encode(table[["year"]])


def test_empty_encoder_gives_zero_width_arrays():
    table = pd.DataFrame(index=range(5))
    rows = fit_encoder(table).encode(table).take(slice(1, 99))
    assert rows.covariates.shape == rows.prevalence.shape == (4, 0) and rows.labels == ()


@pytest.mark.parametrize(
    "content",
    ["name,x,y\nR,4.000,0\nGreen,1,1\nD,0,2\nNA,0,0\n", "x;Party;y;\n4,0;R;0;\n1;Green;1;\n0;D;2;\n0;NA;0;\n"],
)
def test_covariate_vectors_replace_indicators(table, tmp_path, content):
    path = tmp_path / "parties.csv"
    path.write_text(content)
    encoder = fit_encoder(table, covariates=["party", "year"], covariate_vectors={"party": path})
    assert encoder.covariates[1].columns == slice(2, 3)
    new = pd.DataFrame({"party": ["R", "Green"], "year": 2003})
    np.testing.assert_allclose(encoder.encode(new).take(ALL_ROWS).covariates, [[3, -1, 0], [0, 0, 0]])
    path.write_text("party,x\nR,4\nD,0\n")
    with pytest.raises(ScholarError, match="no vector for 'NA'"):
        fit_encoder(table, covariates="party", covariate_vectors={"party": path})


@pytest.mark.parametrize("values", [[f"doc{i}" for i in range(50)], range(50), range(1000, 1100, 2)])
def test_id_column_is_rejected_as_covariate(values):
    with pytest.raises(ScholarError, match="'doc_id' looks like an id"):
        fit_encoder(pd.DataFrame({"doc_id": values}), covariates="doc_id")


def test_encoder_rejects_invalid_columns_and_json(table, monkeypatch):
    with pytest.raises(ScholarError, match="twice"):
        fit_encoder(table, labels="party", covariates="Party")
    with pytest.raises(ScholarError, match="only one class"):
        fit_encoder(table, np.array([0, 1]), labels="party")
    with pytest.raises(ScholarError, match="no values"):
        fit_encoder(table.assign(party=None), covariates="party")
    with pytest.raises(ScholarError, match="damaged"):
        MetadataEncoder.from_json({})
    monkeypatch.setattr(columns, "MAX_LEVELS", 2)
    with pytest.raises(ScholarError, match="'party' has 3 levels; the limit is 2"):
        fit_encoder(table, covariates="party")


def test_encoding_of_many_levels_is_sparse():
    table = pd.DataFrame({"speaker": [f"s{i % 350}" for i in range(7000)]})
    encoded = fit_encoder(table, covariates="speaker", prevalence="speaker").encode(table)
    assert encoded.covariates["speaker"].values.nbytes == 2 * 7000 and encoded.prevalence[0].nnz < 7000
    rows = encoded.take(np.array([0, 350]))
    assert rows.covariates.shape == (2, 350) and rows.prevalence.shape == (2, 349)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[5.5] * 4, [0.5, 1, 2, 1e300], [1e-300, 0, 0, 0]])
def test_extreme_and_constant_numbers_stay_finite(values):
    encoder = fit_encoder(
        pd.DataFrame({"x": values, "y": values}),
        covariates="x",
        labels="y",
        layout=TableSettings(column_types="y=number"),
    )
    rows = encoder.encode(pd.DataFrame(dict.fromkeys("xy", (*values, -1e308)))).take(ALL_ROWS)
    assert np.abs(rows.covariates).max() <= 10 and np.isfinite(rows.labels[0]).all()
