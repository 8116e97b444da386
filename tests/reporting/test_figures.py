"""The figures draw the numbers of the tables, keep text as text, and stay legible."""

import dataclasses
import io
import itertools
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from scholar_jax import ScholarError, ScholarWarning
from scholar_jax.reporting import fonts
from scholar_jax.reporting.figures import Figures
from tests.reporting.planted import LEFT, PARTY, RIGHT, find_theme_topic

pytestmark = pytest.mark.filterwarnings("ignore:1 of 360 documents")


def list_row_topics(axes):
    return [int(label.get_text().split(":")[0]) for label in axes.get_yticklabels()]


def list_svg_texts(figure):
    """Return the text elements of `figure` as SVG. Text that was parsed as mathtext is split into fragments."""
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(buffer := io.BytesIO(), format="svg")
    return [node.text or "" for node in ElementTree.fromstring(buffer.getvalue()).iterfind(".//{*}text")]


def test_topic_bars_show_sorted_shares_and_words(model):
    table, (axes,) = model.topics(3).sort_values("share", ascending=False), model.plot.topics(n=3).axes
    assert list_row_topics(axes) == table["topic"].tolist()
    np.testing.assert_allclose([bar.get_width() for bar in axes.patches], table["share"])
    assert [text.get_text() for text in axes.texts] == table["words"].str.replace(" ", ", ").tolist()


def test_effect_plot_shows_estimates_and_intervals(model, frame):
    table = model.effects(frame, "year").query("term == 'year'").set_index("topic", drop=False)
    (axes,) = model.plot.effects(table.reset_index(drop=True)).axes
    lines, dots = axes.collections
    expected = 100 * table.loc[list_row_topics(axes), ["ci_low", "estimate", "ci_high"]].to_numpy()
    np.testing.assert_allclose(dots.get_offsets()[:, 0], expected[:, 1])
    np.testing.assert_allclose(np.array(lines.get_segments())[..., 0], expected[:, ::2])
    assert list_row_topics(axes)[0] == find_theme_topic(model, "navy")


def test_effect_plot_marks_missing_interval_and_labels_groups(model):
    columns = {"estimate": [0.2, 0.1], "ci_low": [np.nan, 0.05], "ci_high": [np.nan, 0.15]}
    (axes,) = model.plot.effects(pd.DataFrame({"topic": ["home", "abroad"], "term": "x", **columns})).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["home", "abroad"]
    assert len(axes.collections[0].get_segments()) == 1
    assert (axes.collections[1].get_facecolors() == 1).all(axis=1).tolist() == [True, False]


def test_curve_plot_draws_one_line_per_group(model, frame):
    dated = frame.assign(day=frame["year"].map("{}-01-01".format))
    table = model.regression(dated, f"day * `{PARTY}`").curve("day", by=PARTY)
    figure = model.plot.curves(table, topics=2)
    for line, group in zip(figure.axes[0].lines, (LEFT, RIGHT), strict=True):
        np.testing.assert_allclose(line.get_ydata(), table["estimate"][(table.topic == 2) & (table.group == group)])
    assert {LEFT, RIGHT} <= set(texts := list_svg_texts(figure))
    assert any(text.startswith("20") for text in texts)


def test_label_plot_matches_topic_table_for_each_label_type(labelled):
    table = labelled.topics()
    for label, column in (("rural", "p(rural=yes)"), ("acres", "mean(acres)")):
        (axes,) = labelled.plot.labels(label).axes
        np.testing.assert_allclose(axes.collections[1].get_offsets()[:, 0], table[column][list_row_topics(axes)])
        assert list_row_topics(axes)[0] == find_theme_topic(labelled, "farm")
    (axes,) = labelled.plot.labels("region").axes
    widths = np.reshape([bar.get_width() for bar in axes.patches], (3, 3)).T
    np.testing.assert_allclose(widths, table.filter(like="p(region").loc[list_row_topics(axes)], atol=1e-6)
    axes = labelled.plot.labels("tags").axes[0]
    np.testing.assert_allclose(axes.collections[0].get_array(), table.filter(like="p(tags").loc[list_row_topics(axes)])


def test_embedding_and_training_plots_match_model(labelled):
    (axes,) = labelled.plot.embedding().axes
    np.testing.assert_allclose(axes.collections[0].get_offsets(), labelled.embeddings("year"))
    words = labelled.plot.training().axes[0]
    drawn = np.concatenate([line.get_ydata() for line in words.lines])
    np.testing.assert_allclose(drawn, [entry["words"] for entry in labelled.fitted_.history])


def test_dollar_signs_are_literal_under_usetex(model):
    model.name_topics({0: "$x^2$", 1: r"$\nothing$"})
    with mpl.rc_context({"text.usetex": True}):
        figures = model.plot.topics(), model.plot.wording(), model.plot.covariate()
    assert {"0: $x^2$", r"1: $\nothing$"} <= set(list_svg_texts(figures[0]))
    assert {"0: $x^2$", RIGHT, f"Wording by {PARTY} within each topic (not tested)"} <= set(list_svg_texts(figures[1]))
    assert RIGHT in list_svg_texts(figures[2])


def test_text_does_not_overlap_or_overflow_with_250_topics(model):
    fitted, rng = model.fitted_, np.random.default_rng(0)
    summary = {"share": rng.dirichlet(np.ones(250)), "word_scores": rng.random((250, len(fitted.vocabulary)))}
    settings = dataclasses.replace(fitted.settings, num_topics=250)
    many = dataclasses.replace(fitted, settings=settings, summary=summary, mixture={"prior": summary["share"]})
    figure = Figures(many).topics()
    figure.draw_without_rendering()
    texts = [text for axes in figure.axes for text in (*axes.texts, *axes.get_yticklabels())]
    boxes = [text.get_window_extent() for text in texts]
    assert len(boxes) == 500 and min(text.get_fontsize() for text in texts) >= 8
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


@pytest.mark.parametrize("name", ["农业政策", "कृषि नीति"])
def test_non_latin_text_gets_a_covering_font(model, name):
    if fonts._choose_fonts(name)[1]:
        pytest.skip("No installed font has this script.")
    text, *_ = (
        model.name_topics({0: name}).plot.topics().findobj(lambda x: isinstance(x, Text) and name in x.get_text())
    )
    families = [mpl.font_manager.FontProperties(family=[family]) for family in text.get_fontfamily()]
    known = [mpl.font_manager.get_font(mpl.font_manager.findfont(family)).get_charmap() for family in families]
    assert all(any(ord(character) in charmap for charmap in known) for character in name)


def test_missing_glyph_is_reported(model):
    with pytest.warns(ScholarWarning, match=r"U\+0378.*Install a font"):
        model.name_topics({0: "\u0378"}).plot.topics()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda plot, _: plot.labels(), "no labels"),
        (lambda plot, _: plot.embedding(), "covariate_embedding_dim"),
        (lambda plot, _: plot.topics([5]), "no topic 5"),
        (lambda plot, table: plot.curves(table), "curve"),
        (lambda plot, table: plot.effects(table), "up to 3 `terms`"),
        (lambda plot, table: plot.effects(table, "e"), "no term 'e'"),
        (lambda plot, table: plot.effects(table, "a", topics=[2]), "no topic 2"),
    ],
)
def test_figures_reject_invalid_arguments(model, draw, message):
    table = pd.DataFrame({"topic": 0, "term": [*"abcd"], "estimate": 0.0, "ci_low": -1.0, "ci_high": 1.0})
    with pytest.raises(ScholarError, match=message):
        draw(model.plot, table)
