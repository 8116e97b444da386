"""Control characters in users' names and values stay text."""

import io
from xml.etree import ElementTree

import pandas as pd

from scholar_jax.cli.display import show_table
from scholar_jax.cli.errors import run_with_error_reporting
from scholar_jax.config.tables import TableSettings
from scholar_jax.io.tables import read_column_names
from scholar_jax.reporting.canvas import add_legend, apply_chart_style, create_row_chart

NAME = "a\x1b[2Jb\x00\x08\x9b\uffff"
ESCAPED_NAME = r"a\x1b[2Jb\x00\x08\x9b\uffff"


def test_svg_is_well_formed():
    @apply_chart_style
    def draw_figure():
        figure, _ = create_row_chart([NAME], NAME, NAME)
        add_legend(figure, [NAME])
        return figure

    draw_figure().savefig(buffer := io.BytesIO(), format="svg")
    assert ElementTree.fromstring(buffer.getvalue()).tag.endswith("svg")
    assert buffer.getvalue().count(ESCAPED_NAME.encode()) == 4


def test_error_shows_escapes(capsys, tmp_path):
    path = tmp_path / "a\x1b[2J.csv"
    path.touch()
    assert run_with_error_reporting(lambda: read_column_names(path, TableSettings())) == 1
    assert r"a\x1b[2J.csv is empty" in capsys.readouterr().err


def test_terminal_table_shows_escapes(capsys):
    show_table(pd.DataFrame({NAME: [NAME]}))
    assert capsys.readouterr().out.split() == [ESCAPED_NAME] * 2
