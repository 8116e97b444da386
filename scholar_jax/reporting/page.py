"""report.html: one file that needs no network. Its text is rendered here, and its charts are drawn by its script."""

import base64
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from scholar_jax.io.files import write_file_atomically
from scholar_jax.reporting import methods
from scholar_jax.reporting.page_data import build_page_data
from scholar_jax.workflows.report_data import ReportData

_TEMPLATES = Path(__file__).parent / "templates"
_SCRIPTS = ("dom", "charts", "export", "search", "views", "report")  # concatenated in this order


def render_page(data: ReportData, metrics: Mapping[str, Any] | None = None) -> str:
    """Return the HTML of `data`. `metrics` are those of metrics.json, as far as they are known."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"number": "{:,}".format, "percent": "{:.1%}".format}
    script = "\n".join((_TEMPLATES / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    return environment.get_template("report.html").render(
        data=build_page_data(data),
        options=data.options,
        summary=data.corpus.summary,
        sample_size=len(data.sample) if len(data.sample) < len(data.corpus) else None,
        num_inactive=data.fitted.settings.num_topics - len(data.topics),
        share_definition=methods.describe_shares(data),
        notes=data.notes,
        has_quotations="text" in data.documents or (data.options.excerpts and data.corpus.summary["boilerplate"]),
        measures=methods.select_measures(metrics or {}),
        dropped=methods.list_dropped_words(data),
        frequent_words=methods.list_most_frequent_words(data.sample),
        methods=methods.format_methods_paragraph(data, metrics or {}),
        citation=methods.CITATION,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def write_page(data: ReportData, path: str | os.PathLike, metrics: Mapping[str, Any] | None = None) -> None:
    """Write `render_page(data, metrics)` to `path` atomically."""
    page = render_page(data, metrics)
    with write_file_atomically(Path(path).expanduser()) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace", newline="\n")
