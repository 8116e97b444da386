"""Effects on fixed shares, against statsmodels and against dense-matrix implementations of the definitions."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from formulaic import model_matrix
from scipy import special, stats
from statsmodels.stats.multitest import multipletests

from scholar_jax.analysis.effects import scenarios
from scholar_jax.analysis.effects.estimates import fit_effects
from scholar_jax.errors import ScholarError, ScholarWarning

pytestmark = pytest.mark.filterwarnings("ignore::scholar_jax.analysis.effects.clusters.ClusterChoiceWarning")


def make_sample(size=240, speakers=8, topics=4, seed=0):
    """Return shares and metadata of unequal speakers. Topic 0 rises with the year, and topic 1 with party b."""
    rng = np.random.default_rng(seed)
    speaker = np.append(np.arange(speakers), rng.choice(speakers, size - speakers, p=rng.dirichlet([3] * speakers)))
    table = pd.DataFrame(
        {
            "speaker": speaker,
            "party": np.array(["a", "b", "c"])[speaker % 3],
            "year": rng.integers(1950, 2020, size),
            "spoken": rng.random(size) < 0.4,
        }
    )
    latent = rng.normal(size=(size, topics)) + 0.4 * rng.normal(size=(speakers, topics))[speaker]
    latent[:, 0] += (table.year - 2005) / 8
    latent[:, 1] += 1.5 * (table.party == "b")
    return special.softmax(latent, axis=1), table


def select_topic(table, topic):
    return table[table.topic == topic].reset_index(drop=True)


def compute_reference_cr2(design, outcome, clusters, contrast):
    """Return the CR2 error and its degrees of freedom as Pustejovsky and Tipton (2018) define them."""
    weights = np.linalg.pinv(design).T @ contrast
    annihilator, terms = np.eye(len(design)) - design @ np.linalg.pinv(design), []
    for cluster in np.unique(clusters):
        rows = clusters == cluster
        values, vectors = np.linalg.eigh(annihilator[np.ix_(rows, rows)])
        retained = vectors[:, values > 1e-8]
        terms.append(annihilator[:, rows] @ (retained / np.sqrt(values[values > 1e-8])) @ retained.T @ weights[rows])
    terms = np.array(terms)
    eigenvalues = np.linalg.eigvalsh(terms @ terms.T)
    return np.linalg.norm(terms @ outcome), eigenvalues.sum() ** 2 / (eigenvalues**2).sum()


@pytest.mark.parametrize("formula", ["party", "party * bs(year, df=4) + spoken", "C(speaker) + year", "0 + party"])
def test_coefficients_and_standard_errors_match_statsmodels(formula):
    shares, table = make_sample()
    design, result = model_matrix(formula, table), fit_effects(shares, table, formula, cluster="none").table()
    for topic in range(4):
        expected, actual = (
            sm.OLS(shares[:, topic], design.to_numpy(float)).fit(cov_type="HC2"),
            select_topic(result, topic),
        )
        assert actual.term.tolist() == list(design.columns)
        np.testing.assert_allclose(actual.estimate, expected.params, rtol=1e-6)
        np.testing.assert_allclose(actual.std_error, expected.bse, rtol=1e-6)


def test_quadratic_year_term_loses_no_precision():
    shares, table = make_sample()
    raw = fit_effects(shares, table, "year + I(year**2)", cluster="speaker").table()
    centred = fit_effects(shares, table.assign(year=table.year - 1985), "year + I(year**2)", cluster="speaker").table()
    columns = ["estimate", "std_error", "df"]
    np.testing.assert_allclose(raw[columns][2::3], centred[columns][2::3], rtol=1e-6)


def test_standard_errors_match_statsmodels_with_many_clusters():
    shares, table = make_sample(4000, 400)
    actual = select_topic(fit_effects(shares, table, "party + year", cluster="speaker").table(), 1)
    model = smf.ols("share ~ party + year", table.assign(share=shares[:, 1]))
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": table.speaker})
    np.testing.assert_allclose(actual.std_error, expected.bse, rtol=0.01)
    assert actual.std_error[1] > 1.15 * model.fit(cov_type="HC2").bse.iloc[1]


@pytest.mark.parametrize("formula", ["party + year", "party + spoken * bs(year, df=4)"])
def test_standard_errors_match_cr2_definition_with_few_clusters(formula):
    shares, table = make_sample()
    design = model_matrix(formula, table).to_numpy(float)
    actual = select_topic(fit_effects(shares, table, formula, cluster="speaker").table(0.9), 0)
    error, degrees = np.transpose(
        [compute_reference_cr2(design, shares[:, 0], table.speaker, c) for c in np.eye(len(actual))]
    )
    np.testing.assert_allclose(actual.std_error, error, rtol=1e-6)
    np.testing.assert_allclose(actual.df, degrees, rtol=1e-6)
    np.testing.assert_allclose(actual.ci_high, actual.estimate + stats.t.ppf(0.95, degrees) * error, rtol=1e-5)
    np.testing.assert_allclose(actual.p_value, 2 * stats.t.sf(abs(actual.estimate / error), degrees), rtol=1e-5)


def test_unclustered_degrees_of_freedom_are_exact_for_groups_else_conservative():
    shares, table = make_sample(60)
    for formula, min_ratio in (("party", 1 - 1e-9), ("party + year", 0.9)):
        design, actual = (
            model_matrix(formula, table).to_numpy(float),
            fit_effects(shares, table, formula, cluster="none").table(),
        )
        exact = [compute_reference_cr2(design, shares[:, 0], np.arange(60), c)[1] for c in np.eye(design.shape[1])]
        assert (select_topic(actual, 0).df / exact).between(min_ratio, 1 + 1e-9).all()


def test_false_positive_rate_is_nominal_with_ten_unequal_clusters():
    rng = np.random.default_rng(0)
    speaker = np.repeat(np.arange(10), [5, 10, 60, 20, 15, 30, 8, 40, 12, 25])
    shares = special.expit(rng.normal(size=(len(speaker), 4000)) + 0.5 * rng.normal(size=(10, 4000))[speaker])
    table = pd.DataFrame({"speaker": speaker, "treated": speaker < 4})
    clustered, plain = (fit_effects(shares, table, "treated", cluster=c).table()[1::2] for c in ("speaker", "none"))
    assert 0.02 < (clustered.p_value < 0.05).mean() < 0.08 < 0.3 < (plain.p_value < 0.05).mean()


def test_term_with_one_cluster_has_no_standard_error():
    shares, table = make_sample(speakers=5)  # party c has one speaker
    with pytest.warns(ScholarWarning, match=r"for 'party\[T.c\]': a side depends on one cluster of 'speaker'"):
        actual = select_topic(fit_effects(shares, table, "party", cluster="speaker").table(), 0)
    assert actual.estimate.notna().all()
    for column in ("std_error", "ci_low", "ci_high", "p_value", "p_adjusted", "effect_size_low"):
        assert actual[column].isna().tolist() == [False, False, True]
    with pytest.warns(ScholarWarning, match="one cluster"):
        curve = select_topic(fit_effects(shares, table, "party", cluster="speaker").curve("party"), 0)
    assert curve.ci_low.isna().tolist() == [False, False, True]
    with pytest.raises(ScholarError, match="one cluster"):
        fit_effects(shares, table, "party", cluster="party").table()
    with pytest.raises(ScholarError, match="one document"):
        fit_effects(shares, table.assign(first=table.index == 0), "first").table()


def test_small_weight_on_one_large_cluster_has_no_standard_error():
    speaker = np.append(np.zeros(1000, int), np.arange(1, 11))
    shares = np.random.default_rng(0).random((len(speaker), 2))
    with pytest.raises(ScholarError, match="one cluster"):
        fit_effects(shares, pd.DataFrame({"s": speaker, "x": speaker > 0}), "x", cluster="s").table()


def test_term_within_clusters_is_testable_with_cluster_fixed_effects():
    shares, table = make_sample()
    with pytest.warns(ScholarWarning, match="one cluster"):
        actual = select_topic(fit_effects(shares, table, "C(speaker) + year", cluster="speaker").table(), 0).iloc[-1]
    design = model_matrix("C(speaker) + year", table).to_numpy(float)
    np.testing.assert_allclose(
        [actual.std_error, actual.df], compute_reference_cr2(design, shares[:, 0], table.speaker, np.eye(9)[8])
    )


def test_p_values_are_adjusted_across_topics_and_effects_standardised():
    shares, table = make_sample(topics=12)
    for _, rows in fit_effects(shares, table, "party + spoken").table().groupby("term"):
        np.testing.assert_allclose(rows.p_adjusted, multipletests(rows.p_value, method="fdr_bh")[1])
        np.testing.assert_allclose(rows.effect_size_low, rows.ci_low / shares.std(axis=0, ddof=1))


def test_effect_sizes_are_invariant_to_the_scale_of_shares():
    shares, table = make_sample()
    wide, narrow = (fit_effects(x, table, "spoken").table()[1::2] for x in (shares, 0.3 * shares + 0.7 / 4))
    np.testing.assert_allclose(narrow.estimate, 0.3 * wide.estimate)
    np.testing.assert_allclose(narrow[["effect_size", "p_value"]], wide[["effect_size", "p_value"]])


def test_effect_sizes_of_shrunken_noisy_shares_are_those_of_the_true_shares():
    """The normal model, in which the posterior is known: half of each share's variance is revealed."""
    rng, table = np.random.default_rng(0), pd.DataFrame({"treated": np.arange(40_000) % 2})
    true = 0.5 * (table[["treated"]].to_numpy() - 0.5) + rng.normal(0, (1 - 0.25**2) ** 0.5, (40_000, 2))
    means = (true + rng.normal(size=true.shape)) / 2
    draws = means + rng.normal(0, 0.5**0.5, (4, *true.shape))
    exact = fit_effects(0.25 + means / 50, table, "treated")
    noisy = dataclasses.replace(exact, draws=0.25 + draws / 50)
    np.testing.assert_allclose(exact.table().effect_size[1::2], 0.5 * 0.5**0.5, atol=0.03)
    np.testing.assert_allclose(noisy.table()[["effect_size", "reliability"]][1::2], 0.5, atol=0.03)
    pd.testing.assert_frame_equal(noisy.table().loc[:, :"df"], exact.table().loc[:, :"df"])
    summed = true.sum(axis=1)
    expected = (summed[1::2].mean() - summed[::2].mean()) / summed.std()
    assert noisy.grouped({"both": [0, 1]}).table().effect_size[1] == pytest.approx(expected, abs=0.04)


def test_constant_share_has_no_p_value():
    shares, table = make_sample()
    actual = fit_effects(shares.astype(np.float32), table, "party").grouped({"all": range(4), "one": 1}).table()
    assert actual.p_value.isna().tolist() == actual.p_adjusted.isna().tolist() == [True] * 3 + [False] * 3


def test_contrasts_average_over_the_other_columns():
    shares, table = make_sample()
    effects = fit_effects(shares, table, "party * year + spoken", cluster="none")
    expected = smf.ols("share ~ party * year + spoken", table.assign(share=shares[:, 1])).fit(cov_type="HC2")
    spec = model_matrix("party * year + spoken", table).model_spec
    ordered = sm.OLS(shares[:, 1], spec.get_model_matrix(table).astype(float)).fit(cov_type="HC2")
    for at in ({}, {"year": 1960}):
        actual = select_topic(effects.contrasts("party", at=at), 1)
        assert list(zip(actual.reference, actual.value, strict=True)) == [("a", "b"), ("a", "c"), ("b", "c")]
        for row in actual.itertuples():
            high, low = (table.assign(party=level, **at) for level in (row.value, row.reference))
            assert row.estimate == pytest.approx((expected.predict(high) - expected.predict(low)).mean())
            contrast = (spec.get_model_matrix(high) - spec.get_model_matrix(low)).mean().to_numpy()
            assert row.std_error == pytest.approx(ordered.t_test(contrast).sd.item())
    assert select_topic(effects.contrasts("party", reference="c"), 0).term.tolist() == [
        "party[a] - party[c]",
        "party[b] - party[c]",
    ]


def test_contrasts_support_numbers_and_dates():
    shares, table = make_sample()
    table["day"] = table.year.astype(str) + "-01-01"
    slope = fit_effects(shares, table, "year").table().estimate[1]
    quartiles = fit_effects(shares, table, "year").contrasts("year").iloc[0]
    assert (quartiles.reference, quartiles.value) == pytest.approx(tuple(table.year.quantile([0.25, 0.75])), abs=1)
    assert quartiles.estimate == pytest.approx(slope * (quartiles.value - quartiles.reference))
    dated = fit_effects(shares, table, "day")
    assert dated.contrasts("day", ["1960-01-01", "1990-01-01"]).estimate[0] == pytest.approx(30 * slope)
    assert dated.curve("day").value.iloc[[0, -1]].dt.year.tolist() == [table.year.min(), table.year.max()]


def test_curves_are_bounded_averages_of_fractional_logits():
    shares, table = make_sample(1500)
    actual = select_topic(
        fit_effects(shares, table, "party + year", cluster="none").curve("year", [1950, 1985, 2019]), 0
    )
    data = table.assign(share=shares[:, 0])
    assert smf.ols("share ~ party + year", data).fit().predict(table.assign(year=1950)).mean() < 0
    expected = smf.glm("share ~ party + year", data, family=sm.families.Binomial()).fit(cov_type="HC0")
    for row in actual.itertuples():
        mean = expected.get_prediction(table.assign(year=row.value), which="mean", average=True)
        assert row.estimate == pytest.approx(mean.predicted, rel=1e-6)
        assert row.std_error == pytest.approx(mean.se.item(), rel=0.01)
        assert 0 < row.ci_low < row.estimate < row.ci_high < 1


def test_curve_over_levels_equals_level_means():
    shares, table = make_sample()
    shares[:, 0] = np.where(table.party == "c", 0.9, 1e-6) * shares[:, 2]
    shares[table.party == "a", 3] = 0
    actual = fit_effects(shares, table, "party", cluster="speaker").curve("party")
    np.testing.assert_allclose(actual.estimate, pd.DataFrame(shares).groupby(table.party).mean().T.stack(), atol=1e-9)
    linear = fit_effects(shares, table, "0 + party", cluster="speaker").table()
    np.testing.assert_allclose(actual[["std_error", "df"]], linear[["std_error", "df"]], atol=1e-9)
    assert actual.ci_low.between(0, 1).all() and actual.ci_high.between(0, 1).all()


def test_curves_support_groups_and_document_sampling(monkeypatch):
    shares, table = make_sample(1500, 60)
    effects = fit_effects(shares, table, "party * bs(year, df=4)")
    split = effects.curve("year", by="party")
    np.testing.assert_allclose(split[split.group == "b"].ci_low, effects.curve("year", at={"party": "b"}).ci_low)
    effects = fit_effects(shares, table.assign(year=table.year + np.linspace(0, 1, 1500)), "party + year")
    exact = effects.curve("party").estimate
    monkeypatch.setattr(scenarios, "GRID_ROWS", 1)
    assert 0 < abs(effects.curve("party").estimate - exact).max() < 0.002


@pytest.mark.parametrize("as_dates", [False, True])
def test_curves_have_no_estimate_where_there_are_no_documents(as_dates):
    shares, table = make_sample(1500, 60)
    is_retained = ~table.year.between(1971, 1989) & ~((table.party == "b") & (table.year > 2000))
    table["time"] = table.year.astype(str) + "-01-01" if as_dates else table.year + table.index / 1e4
    effects = fit_effects(shares, table, "party + bs(time, df=4)", rows=np.flatnonzero(is_retained))
    curve = select_topic(effects.curve("time", by="party"), 0)
    year = curve.value.dt.year if as_dates else np.floor(curve.value)
    is_empty = year.between(1971, 1989) | ((curve.group == "b") & (year > 2000))
    is_interior = (
        year.between(1953, 1967) | year.between(1993, 1997) | ((curve.group != "b") & year.between(2001, 2016))
    )
    assert is_empty.any() and curve.loc[is_empty, ["estimate", "ci_low", "ci_high"]].isna().all(axis=None)
    assert is_interior.any() and curve.ci_low[is_interior].notna().all()
    assert effects.curve("time", ["1980-01-01" if as_dates else 1980]).estimate.notna().all()


@pytest.mark.parametrize(("num_bursts", "has_gap"), [(2, True), (12, False)])
def test_curve_connects_regular_bursts_of_documents(num_bursts, has_gap):
    shares, table = make_sample()
    table = pd.DataFrame({"time": table.index % num_bursts + table.index / 1e5})
    assert fit_effects(shares, table, "time").curve("time").estimate.isna().any() == has_gap


def test_level_with_one_cluster_keeps_the_band_of_the_other_levels():
    shares, table = make_sample(600, speakers=5)  # party c has one speaker
    effects = fit_effects(shares, table, "party * year", cluster="speaker")
    with pytest.warns(ScholarWarning, match="without 'party=c'"):
        actual = effects.curve("year", [1960, 2000])
    others = fit_effects(shares, table, "party * year", cluster="speaker", rows=np.flatnonzero(table.party != "c"))
    columns = ["estimate", "ci_low", "ci_high"]
    np.testing.assert_allclose(actual[columns], others.curve("year", [1960, 2000])[columns], rtol=1e-4, equal_nan=False)


def test_groups_are_regressions_of_summed_shares():
    shares, table = make_sample()
    actual = fit_effects(shares, table, "party", cluster="speaker").grouped({"both": [0, 2]}).table()
    expected = fit_effects(shares[:, [0]] + shares[:, [2]], table, "party", cluster="speaker").table()
    pd.testing.assert_frame_equal(actual, expected.assign(topic="both"))


@pytest.mark.parametrize("cluster", [None, "speaker"])
def test_permutation_test_approximates_exact_test(cluster):
    speaker = np.repeat(np.arange(7), [1, 4, 2, 3, 5, 2, 3] if cluster else 1)
    shares = np.random.default_rng(1).random((len(speaker), 5))
    table = pd.DataFrame({"speaker": speaker, "treated": speaker < 3})
    actual = fit_effects(shares, table, "treated", cluster=cluster).permutation_test("treated", 1500)
    assignments = [np.isin(speaker, treated_speakers) for treated_speakers in itertools.combinations(range(7), 3)]
    explained = np.array([np.corrcoef(treated, shares.T)[0, 1:] ** 2 for treated in assignments])
    np.testing.assert_allclose(actual.r_squared, explained[0])
    np.testing.assert_allclose(actual.p_value, (explained >= explained[0] - 1e-12).mean(axis=0), atol=0.04)


def test_permutation_shuffles_within_cluster_column_within_clusters():
    rng = np.random.default_rng(0)
    speaker = rng.integers(0, 10, 300)
    table = pd.DataFrame({"speaker": speaker, "x": speaker + rng.normal(size=300)})
    shares = np.column_stack([speaker / 10, special.expit(table.x - 5)])
    clustered, plain = (
        fit_effects(shares, table, "x", cluster=c).permutation_test("x", 99) for c in ("speaker", "none")
    )
    assert clustered.p_value.tolist() == [1, 0.01] and plain.p_value.tolist() == [0.01, 0.01]


def test_rows_with_missing_values_are_dropped_with_warning():
    shares, table = make_sample()
    incomplete = table.assign(party=table.party.mask(table.index < 20), speaker=table.speaker.mask(table.index == 30))
    with pytest.warns(ScholarWarning, match="11 of 230 documents lack a value of 'party', 'speaker'"):
        actual = fit_effects(
            shares, incomplete.set_index("year"), "Party", cluster="SPEAKER", rows=np.arange(10, 240)
        ).table()
    retained = np.setdiff1d(np.arange(20, 240), [30])
    pd.testing.assert_frame_equal(
        actual, fit_effects(shares[retained], table.iloc[retained], "Party", cluster="speaker").table()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s, t: fit_effects(s[1:], t, "party"), "a row for each"),
        (lambda s, t: fit_effects(s * np.nan, t, "party"), "from 0 to 1"),
        (lambda s, t: fit_effects(s, t, "prty"), "Did you mean 'party'"),
        (lambda s, t: fit_effects(s, t, "party", cluster="spaeker"), "Did you mean 'speaker'"),
        (lambda s, t: fit_effects(s, t.assign(one=1), "party", cluster="one"), "at least 2 are required"),
        (lambda s, t: fit_effects(s, t.assign(x=np.nan), "x"), "No document has a value"),
        (lambda s, t: fit_effects(s, t, "party + C(speaker)"), "collinear"),
        (lambda s, t: fit_effects(s[:2], t[:2], "year"), "too many"),
        (lambda s, t: fit_effects(s, t, "party").table(95), "between 0 and 1"),
        (lambda s, t: fit_effects(s, t, "party").curve("year"), "no formula column 'year'"),
        (lambda s, t: fit_effects(s, t, "party").contrasts("party", reference="z"), "'z' is not a level"),
        (lambda s, t: fit_effects(s, t, "party").contrasts("party", ["a", "a"]), "two different values"),
        (lambda s, t: fit_effects(s, t, "party").contrasts("party", at={"party": "a"}), "both vary and be fixed"),
        (lambda s, t: fit_effects(s, t, "I(year > 1970)").contrasts("year", [1980, 1990]), "does not tell"),
        (lambda s, t: fit_effects(s, t, "log(year)").curve("year", [-1]), "cannot be computed"),
        (lambda s, t: fit_effects(s, t, "party + year").curve("party", by="year"), "only by another category"),
        (lambda s, t: fit_effects(s, t, "party").grouped({"x": [4]}), "topics from 0 to 3"),
        (lambda s, t: fit_effects(s, t, "party").permutation_test("party", 0), "at least 1"),
    ],
)
def test_invalid_arguments_raise_specific_errors(call, message):
    with pytest.raises(ScholarError, match=message):
        call(*make_sample())
