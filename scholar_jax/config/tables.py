"""Settings for reading tables and for their metadata."""

from dataclasses import dataclass

from scholar_jax.config.fields import Section, declare_setting
from scholar_jax.errors import ScholarError

COLUMN_TYPES = ("category", "number", "date", "boolean", "multilabel")


def parse_assignments(items: tuple[str, ...], setting_name: str, value_name: str) -> dict[str, str]:
    """Parse items of the form column=value.

    Args:
        items: The items.
        setting_name: The setting that holds them, for the error message.
        value_name: What a value is, such as "type", for the error message.

    Returns:
        The value of each column.
    """
    for item in items:
        if "=" not in item:
            raise ScholarError(f"{setting_name} takes column={value_name}, not {item!r}.")
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in items)}


@dataclass(frozen=True, kw_only=True)
class TableSettings(Section):
    """How a file is laid out. These may differ between the files given to one model."""

    text: str = declare_setting("text", "The column that holds the text.")
    id: str | None = declare_setting(
        None, "The column of document ids. Default: `id` if there is one, else the row number."
    )
    document_embeddings: str | None = declare_setting(
        None, "Your own vector for each document: a .npy file with a row for each, or a column of lists of numbers."
    )
    encoding: str = declare_setting("utf-8", "The encoding of text files, such as cp1252 or utf-16.")
    separator: str | None = declare_setting(
        None, "The character between a text table's cells, or `tab`. Default: inferred."
    )
    quotes: bool = declare_setting(True, "Whether a quote at the start of a text table's cell encloses that cell.")
    quote_character: str | None = declare_setting(
        None, "The character that encloses a text table's cells. Default: a double quote, checked for stray ones."
    )
    header: bool = declare_setting(
        True, "Whether a table has a header. Without one, its columns are column_1, column_2, ..."
    )
    header_rows: int | None = declare_setting(
        None, "The number of header rows: the names, then any rows of labels. Default: inferred.", minimum=1
    )
    sheet: str | None = declare_setting(
        None, "The Excel sheet. Default: the first visible one that has the text column."
    )
    decimal: str | None = declare_setting(
        None, "The decimal mark in numbers. Default: inferred.", choices=("point", "comma")
    )
    date_order: str | None = declare_setting(
        None, "How to read dates such as 01/02/2024. Default: inferred.", choices=("dmy", "mdy", "ymd")
    )
    earliest_year: int | None = declare_setting(
        None,
        "Two-digit years are read within the 100 years that start with this one. Default: inferred.",
        minimum=1,
        maximum=9900,
        version_1=1969,
    )
    mask_placeholders: bool = declare_setting(
        True,
        "Whether a value such as -999 or 1900-01-01, far from the rest of its column, is missing.",
        version_1=False,
    )
    column_types: tuple[str, ...] = declare_setting(
        (), f"Types that replace the inferred ones, each as column=type: {', '.join(COLUMN_TYPES)}."
    )
    label_separator: str | None = declare_setting(
        None, "What separates the labels in a multi-label cell. Default: `|`."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.quote_character is not None and (len(self.quote_character) != 1 or self.quote_character.isspace()):
            raise ScholarError(f"quote_character must be one visible character, not {self.quote_character!r}.")
        for name, kind in parse_assignments(self.column_types, "column_types", "type").items():
            if kind not in COLUMN_TYPES:
                raise ScholarError(
                    f"In column_types, the type of {name!r} must be one of {', '.join(COLUMN_TYPES)}, not {kind!r}."
                )


@dataclass(frozen=True, kw_only=True)
class MetadataSettings(Section):
    """The columns that the model uses, by role."""

    labels: tuple[str, ...] = declare_setting(
        (), "Columns predicted from the topics: categorical, real-valued or multi-label."
    )
    covariates: tuple[str, ...] = declare_setting((), "Columns that shift the choice of words.")
    prevalence: str | None = declare_setting(None, "A formula for metadata that shifts the prior over topics.")
    center_prevalence: bool = declare_setting(
        True,
        "Whether `prevalence` measures a year, or another number far from 0, from its mean in interactions.",
        version_1=False,
    )
    covariate_vectors: tuple[str, ...] = declare_setting(
        (), "Fixed embeddings of covariates, each as column=file. The file is a table: the level, then its numbers."
    )
