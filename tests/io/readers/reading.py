"""Helpers for the tests of table readers."""

import pyarrow as pa

from scholar_jax.config.tables import TableSettings
from scholar_jax.io.tables import read_batches, read_column_names


def read_table(source, **settings):
    table = pa.concat_tables(read_batches(source, TableSettings(**settings)))
    assert table.column_names == read_column_names(source, TableSettings(**settings))
    return table


def read_columns(source, **settings):
    return read_table(source, **settings).to_pydict()


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
