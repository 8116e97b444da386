"""`Scholar`'s parameters and its methods' keywords, built from the declarations of the settings.

Editors and type checkers read parameters.pyi instead, which `python experiments/generate_reference.py` writes.
"""

import dataclasses
from typing import Any, TypedDict

from scholar_jax.config.report import ReportOptions
from scholar_jax.config.search import SearchOptions
from scholar_jax.config.settings import Settings


def _list_field_names(section: type) -> list[str]:
    return [field.name for field in dataclasses.fields(section)]


# scikit-learn reads the parameters from the constructor's signature, which a dataclass writes.
ScholarParameters = dataclasses.make_dataclass(
    "ScholarParameters",
    [
        *((field.name, field.type, field.default) for field in dataclasses.fields(Settings)),
        *((name, Any, None) for name in ("parts", "optimizer", "verbose")),
    ],
    kw_only=True,
    eq=False,
    repr=False,
)
ReportKeywords = TypedDict("ReportKeywords", dict.fromkeys(_list_field_names(ReportOptions), Any), total=False)
SearchKeywords = TypedDict("SearchKeywords", dict.fromkeys(_list_field_names(SearchOptions), Any), total=False)
