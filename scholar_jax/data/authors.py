"""The preprocessed directory of the authors' code: `train.npz`, `train.vocab.json`, `train.ids.json`, `train.*.csv`."""

import glob
import json
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from scholar_jax.config.tables import TableSettings
from scholar_jax.data.matrices import convert_matrix
from scholar_jax.data.precomputed import PrecomputedCounts
from scholar_jax.data.records import Records, check_unique_ids, to_frame
from scholar_jax.errors import ScholarError
from scholar_jax.io.names import MISSING_WORDS, normalize_name
from scholar_jax.io.tables import read_batches
from scholar_jax.text.vocabulary import read_vocabulary

if TYPE_CHECKING:
    import pandas as pd


def _read_matrix(path: Path) -> Any:
    try:
        with np.load(path) as arrays:
            if "format" not in arrays:
                return scipy.sparse.coo_array((arrays["data"], (arrays["row"], arrays["col"])), tuple(arrays["shape"]))
        return scipy.sparse.load_npz(path)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise ScholarError(f"{path} is truncated, or is not a sparse matrix with row, col, data and shape.") from None


def _read_list(path: Path) -> list[Any]:
    try:
        values = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ScholarError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    if not isinstance(values, list):
        raise ScholarError(f"{path} must hold a JSON list.")
    return values


def _read_columns(path: Path, name: str, ids: list[str], settings: TableSettings) -> "pd.DataFrame":
    """Return the columns of the CSV file `path` in the order of `ids`, which its first column holds."""
    import pandas as pd

    frame = to_frame(pa.concat_tables(read_batches(path, settings))).replace("", None)
    frame = frame.set_index(frame.columns[0])
    is_blank_column = frame.columns.str.fullmatch(r"column_\d+") & frame.isna().all().to_numpy()
    frame = frame.loc[frame.index.notna(), ~is_blank_column]
    if frame.index.has_duplicates:
        raise ScholarError(f"The id {frame.index[frame.index.duplicated()][0]!r} is in {path} more than once.")
    if frame.columns.empty or not frame.index.isin(ids).any():
        raise ScholarError(f"The first column of {path} holds none of the documents' ids, such as {ids[0]!r}.")
    frame = frame.reindex(ids).reset_index(drop=True)
    if frame.shape[1] == 1:
        return frame.set_axis([name], axis=1)
    values = frame.apply(pd.to_numeric, errors="coerce")
    is_one, is_missing = values == 1, frame.isna() | frame.map(normalize_name).isin(MISSING_WORDS)
    if not (is_one | (values == 0) | is_missing).all(axis=None):
        return frame.add_prefix(f"{name}_")
    if is_one.sum(axis=1).max() <= 1:
        return pd.DataFrame({name: is_one.idxmax(axis=1).where(is_one.any(axis=1))})
    label_lists = pd.Series([list(frame.columns[row]) for row in is_one.to_numpy()])  # several labels on one document
    return pd.DataFrame({name: label_lists.where(~is_missing.all(axis=1), None)})


def read_authors_split(path: Path, settings: TableSettings) -> PrecomputedCounts:
    """Read the split whose counts are at `path`, and its CSV files under `settings`. Splits share one vocabulary."""
    import pandas as pd

    counts = convert_matrix(_read_matrix(path))
    vocabulary_file, ids_file = path.with_suffix(".vocab.json"), path.with_suffix(".ids.json")
    vocabulary = read_vocabulary(
        _read_list(vocabulary_file if vocabulary_file.exists() else path.with_name("train.vocab.json"))
    )
    ids = _read_list(ids_file) if ids_file.exists() else list(range(len(counts)))
    string_ids = list(map(str, ids))
    frames = [
        _read_columns(file, file.stem.removeprefix(f"{path.stem}."), string_ids, settings)
        for file in sorted(path.parent.glob(f"{glob.escape(path.stem)}.*.csv"))
    ]
    id_array = pa.array(ids if all(type(value) is int and abs(value) < 2**63 for value in ids) else string_ids)
    return PrecomputedCounts(
        counts, vocabulary, Records(check_unique_ids(id_array), (lambda: pd.concat(frames, axis=1)) if frames else None)
    )
