"""What the commands show in the terminal."""

import sys
from typing import TYPE_CHECKING, Any

from scholar_jax.cli.errors import print_status
from scholar_jax.io.names import escape_control_characters

if TYPE_CHECKING:
    import pandas as pd

    from scholar_jax.data.corpus import Corpus
    from scholar_jax.metadata.encoder import MetadataEncoder


def _format_line(text: str) -> str:
    """Return `text` on one line, with control characters as escapes."""
    return escape_control_characters(text.translate(dict.fromkeys(map(ord, "\t\r\n"), " ")))


def show_corpus(corpus: "Corpus") -> None:
    """Print the size and languages of `corpus`."""
    summary = corpus.summary
    print_status(
        f"{len(corpus):,} documents, {summary['tokens_kept']:,} tokens kept, {len(corpus.vocabulary):,} words; "
        f"stop words: {summary['language']}"
    )


def show_columns(metadata: "MetadataEncoder") -> None:
    """Print the role and type of each column in `metadata`."""
    for use in metadata.describe():
        counts = "".join(f", {use[name]:,} {name}" for name in ("levels", "missing") if use[name])
        print_status(_format_line(f"{use['role']} {use['column']}: {use['type']}{counts}"))
    print_status("(--column_types=column=type changes a type)")


def show_table(table: "pd.DataFrame") -> None:
    """Print `table`. Rows are not wrapped unless stdout is a terminal."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def format_cell(value: Any) -> Text:
        return Text(f"{value:.3f}" if isinstance(value, float) else _format_line(str(value)))

    rich_table = Table(box=None, pad_edge=False)
    for name, kind in table.dtypes.items():
        rich_table.add_column(format_cell(name), justify="right" if kind.kind in "iuf" else "left", overflow="fold")
    for row in table.itertuples(index=False):
        rich_table.add_row(*map(format_cell, row))
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(rich_table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def show_measures(metrics: dict[str, Any]) -> None:
    """Print the main held-out measures in `metrics`."""
    for split in ("dev", "test"):
        names = ("perplexity", "completion_perplexity", "npmi", "accuracy")
        if measures := [f"{name} {metrics[split][name]:.4g}" for name in names if name in metrics.get(split, ())]:
            print(f"{split}: {', '.join(measures)}")
