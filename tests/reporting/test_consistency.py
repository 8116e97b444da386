"""The page, the figures, the tables, the console and `effects` show one set of numbers."""

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from scholar_jax.cli.main import run
from scholar_jax.reporting import canvas
from tests.reporting.test_figures import list_row_topics
from tests.reporting.test_report import parse_page_data, render_report

COLUMNS = ["estimate", "ci_low", "ci_high", "effect_size", "effect_size_low", "effect_size_high", "p_adjusted"]


def test_all_outputs_equal_the_effects_command(policy_directory, tmp_path, monkeypatch, capsys):
    figures = {}
    monkeypatch.setattr(canvas, "save_figure", lambda figure, stem, _: figures.update({stem.name: figure}))
    flags = [f"--model_dir={policy_directory}", f"--data={policy_directory / 'releases.csv'}", "--formula=party"]
    assert run(["effects", *flags, f"--output_dir={tmp_path}"]) == 0
    assert run(["report", *flags, f"--output_dir={tmp_path}"]) == 0
    expected = pd.read_csv(tmp_path / "effects.csv", index_col="topic").query("term != 'Intercept'")[COLUMNS]
    is_significant = expected["p_adjusted"] < 0.05
    assert expected.index.tolist() == [0, 1, 3, 4, 5, 6] and 0 < is_significant.sum() < 6
    assert f"party: R vs D: {is_significant.sum()} of 6 topics differ" in capsys.readouterr().err
    for name in ("contrasts", "publication"):
        table = pd.read_csv(tmp_path / "tables" / f"{name}.csv", index_col="topic").sort_index()
        pd.testing.assert_frame_equal(table[COLUMNS], expected)
    (contrast,) = parse_page_data((tmp_path / "report.html").read_text(encoding="utf-8"))["contrasts"]
    np.testing.assert_allclose(np.delete(np.array(contrast["values"])[:, 0], 6, axis=1), expected, rtol=1e-5)
    assert np.ravel(contrast["significant"]).tolist() == is_significant.tolist()
    for name, values in (("effects", 100 * expected[COLUMNS[:3]]), ("effect-sizes", expected[COLUMNS[3:6]])):
        (axes,) = figures[f"{name}-party-r-vs-d"].axes
        (lines, dots), topics = axes.collections, list_row_topics(axes)
        drawn = np.column_stack([dots.get_offsets()[:, 0], np.array(lines.get_segments())[..., 0]])
        np.testing.assert_allclose(drawn, values.loc[topics])
        assert [to_hex(x).upper() == canvas.COLOURS[0] for x in dots.get_edgecolors()] == list(is_significant[topics])
    cell = "{:.2f} [{:.2f}, {:.2f}]".format(*expected.loc[expected["estimate"].idxmax(), COLUMNS[3:6]])
    assert cell in (tmp_path / "tables" / "publication.html").read_text(encoding="utf-8")
    assert cell.replace("[", "{[}") in (tmp_path / "tables" / "publication.tex").read_text(encoding="utf-8")


def test_report_on_other_documents_shows_their_shares_and_omits_regression_text(policy_model, policy_frame):
    subset = policy_frame.query("party == 'R'")[["text"]]
    page = render_report(policy_model, subset)
    shares = {topic["number"]: topic["share"] for topic in parse_page_data(page)["topics"]}
    np.testing.assert_allclose(list(shares.values()), policy_model.transform(subset).mean(0)[list(shares)], rtol=1e-4)
    assert "over 180 documents" in page and "regressed" not in page and "Benjamini" not in page
