"""One table of the topics for publication, as numbers, as LaTeX, and as HTML that Word opens."""

import html
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from scholar_jax.analysis.topic_words import list_top_words
from scholar_jax.io.names import escape_control_characters
from scholar_jax.reporting.methods import describe_regression, describe_shares
from scholar_jax.workflows.report_data import ReportData

_NUM_WORDS = 7
_DIFFERENCE_COLUMNS = ["estimate", "ci_low", "ci_high"]
_EFFECT_SIZE_COLUMNS = ["effect_size", "effect_size_low", "effect_size_high"]
_TEXT_COLUMN_WIDTHS = {"Name": 0.1, "Words": 0.17}  # as fractions of the line in a table with effects
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "−": "$-$", "–": "--", "θ": r"$\theta$", "[": "{[}"}
)


class PublicationTable(NamedTuple):
    """A row for each active topic, in descending order of share."""

    numbers: pd.DataFrame  # unrounded, with the column names of the other tables
    formatted: pd.DataFrame  # text, with headings
    note: str  # defines the columns

    def to_latex(self) -> str:
        """Return a `longtable` environment, which needs no other package."""

        def escape(text: str) -> str:
            return escape_control_characters(" ".join(text.split())).translate(_LATEX_ESCAPES)

        scale = 1 if "estimate" in self.numbers else 2.2
        widths = {name: scale * width for name, width in _TEXT_COLUMN_WIDTHS.items()}
        specification = "".join(rf"p{{{widths[x]:.2f}\linewidth}}" if x in widths else "r" for x in self.formatted)
        header, *rows = (
            " & ".join(
                rf"\raggedright {escape(cell)}" if name in widths else escape(cell)
                for name, cell in zip(self.formatted, row, strict=True)
            )
            + r" \tabularnewline"
            for row in [self.formatted.columns, *self.formatted.itertuples(index=False)]
        )
        lines = [
            r"% Needs \usepackage{longtable}. Scripts other than Latin need XeLaTeX or LuaLaTeX, and a font.",
            r"{\scriptsize\setlength{\tabcolsep}{2pt}",
            rf"\begin{{longtable}}{{{specification}}}",
            *(r"\hline", header, r"\hline", r"\endhead", *rows, r"\hline", r"\end{longtable}"),
            rf"\noindent {escape(self.note)}\par}}",
        ]
        return "\n".join(lines) + "\n"

    def to_html(self) -> str:
        """Return a complete document. Its styles are inline, since Word drops style sheets on pasting."""

        def format_row(row: pd.Series | pd.Index, tag: str, borders: list[str]) -> str:
            rules = "".join(f"border-{side}:1px solid black;" for side in borders)
            cells = (
                f'<{tag} style="{rules}padding:2pt 5pt;vertical-align:top;'
                f'text-align:{"left" if name in _TEXT_COLUMN_WIDTHS else "right;white-space:nowrap"}">'
                f"{html.escape(escape_control_characters(cell))}</{tag}>"
                for name, cell in zip(self.formatted, row, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>\n"

        last_index = self.formatted.index[-1]
        rows = (
            format_row(row, "td", ["bottom"] * int(index == last_index)) for index, row in self.formatted.iterrows()
        )
        font = "font-family:'Times New Roman',serif;font-size:9pt"
        return (
            '<!doctype html>\n<html><head><meta charset="utf-8"><title>Topics</title></head><body>\n'
            f'<table style="border-collapse:collapse;{font}">\n'
            f"<thead>{format_row(self.formatted.columns, 'th', ['top', 'bottom'])}</thead>\n"
            f"<tbody>\n{''.join(rows)}</tbody></table>\n"
            f'<p style="{font}">{html.escape(self.note)}</p>\n</body></html>\n'
        )


def _format_number(value: float, pattern: str) -> str:
    return "–" if np.isnan(value) else re.sub("^-", "−", format(value, f"z{pattern}"))


def _format_intervals(table: pd.DataFrame, decimals: int) -> list[str]:
    """Format the three columns of `table` as "estimate [low, high]"."""
    cells = table.map(_format_number, pattern=f".{decimals}f").to_numpy()
    return [estimate if low == "–" else f"{estimate} [{low}, {high}]" for estimate, low, high in cells]


def build_publication_table(data: ReportData) -> PublicationTable:
    """Return the name, words, share and coverage of each topic in `data`, and its effect in the main comparison."""
    topics, word_lists = data.topics.sort_values("share", ascending=False), list_top_words(data.fitted, _NUM_WORDS)
    numbers = topics.reindex(columns=["topic", "name", "words", "share", "coverage"], fill_value="")
    numbers["words"] = [" ".join(word_lists[topic]) for topic in topics.index]
    formatted = pd.DataFrame(
        {
            "Topic": numbers["topic"].map(str),
            "Name": numbers["name"],
            "Words": [", ".join(word_lists[topic]) for topic in topics.index],
            "Share": numbers["share"].map(lambda value: _format_number(value, ".1%")),
            "Coverage": numbers["coverage"].map(lambda value: _format_number(value, ".0%")),
        }
    )
    note = describe_shares(data)
    if comparison := data.get_main_comparison():
        rows = data.comparisons[comparison].set_index("topic").assign(comparison=comparison)
        numbers = numbers.join(rows[["comparison", *_DIFFERENCE_COLUMNS, *_EFFECT_SIZE_COLUMNS, "p_adjusted"]])
        formatted["Difference"] = _format_intervals(100 * numbers[_DIFFERENCE_COLUMNS], 1)
        formatted["Effect size"] = _format_intervals(numbers[_EFFECT_SIZE_COLUMNS], 2)
        formatted["p"] = ["< 0.001" if p < 0.001 else _format_number(p, ".3f") for p in numbers["p_adjusted"]]
        estimates = next(x for x in data.contrasts if comparison in set(f"{x.column}: " + x.table["term"]))
        note += (
            f" The difference ({comparison}) is the first level's share minus the second's, in percentage points. "
            "The effect size is the same in standard deviations of the share, corrected for measurement error. "
            f"Brackets hold {100 * data.options.confidence:g}% intervals, and p is adjusted across topics. "
            f"{describe_regression(estimates)}"
        )
    return PublicationTable(numbers, formatted if data.fitted.topic_names else formatted.drop(columns="Name"), note)
