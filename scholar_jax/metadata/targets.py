"""scikit-learn's `y` as label columns, and predictions in the form that `y` had."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from scholar_jax.errors import ScholarError
from scholar_jax.metadata.encodings import Encoding, LabelEncoding

_INDICATOR = re.compile(r"y\[:(\d+)\]")  # the name of the one multi-label column made from an indicator matrix


def _to_matrix(y: Any) -> np.ndarray | None:
    """Return `y` as a two-dimensional array, unless it is one column, or lists of labels."""
    if isinstance(y, np.ndarray):
        return y if y.ndim == 2 else None
    if len(y) and all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(y[0]) > 0 for row in y):
        array = np.array(y)
        return array if array.ndim == 2 and (array.dtype.kind == "f" or np.isin(array, (0, 1)).all()) else None
    return None


def make_label_columns(y: Any, names: Sequence[str] = ()) -> pd.DataFrame:
    """Return `y` as a frame with one label in each column. A single column is renamed if `names` has one item."""
    y = y.toarray() if scipy.sparse.issparse(y) else y.to_pandas() if hasattr(y, "to_pandas") else y
    y = np.asarray(y) if hasattr(y, "__array__") and not np.iterable(y) else y
    if isinstance(y, str) or not np.iterable(y):
        raise ScholarError("y must hold a label for each document. Name a column of labels with `labels`.")
    if isinstance(y, pd.Series):
        y = y.to_frame(y.name if isinstance(y.name, str) and y.name.lower() != "id" else "y")
    elif not isinstance(y, pd.DataFrame | dict):
        y = y if isinstance(y, np.ndarray) else list(y)
        if (matrix := _to_matrix(y)) is None:
            y = {"y": y}
        elif matrix.shape[1] > 1 and np.isin(matrix, (0, 1)).all():
            y = {f"y[:{matrix.shape[1]}]": [np.flatnonzero(row).tolist() for row in matrix]}
        else:
            y = {f"y{index}" if matrix.shape[1] > 1 else "y": column for index, column in enumerate(matrix.T)}
    frame = pd.DataFrame(y).reset_index(drop=True).rename(columns=str)
    return frame.set_axis(list(names), axis=1) if frame.shape[1] == len(names) == 1 else frame


def _expand_to_indicator_columns(label: LabelEncoding, values: np.ndarray) -> np.ndarray | None:
    """Return `values` in the columns of the indicator matrix, including any that were all 0 in training."""
    if not (match := _INDICATOR.fullmatch(label.name)):
        return None
    expanded = np.zeros((len(values), int(match[1])), values.dtype)
    expanded[:, [int(level) for level in label.classes]] = values
    return expanded


def decode_predictions(label: LabelEncoding, outputs: np.ndarray) -> np.ndarray:
    """Return the `outputs` of `label` as classes, numbers, lists of labels, or an indicator matrix."""
    indicator = _expand_to_indicator_columns(label, (outputs >= 0.5).astype(int))
    return label.decode(outputs) if indicator is None else indicator


def get_probabilities(label: LabelEncoding, outputs: np.ndarray) -> np.ndarray:
    """Return the probabilities in the `outputs` of `label`, with a column for each of `get_classes(label)`."""
    if label.kind == "real":
        raise ScholarError(
            f"The label {label.name!r} is a {label.type}, so it has no classes. Use predict, or set column_types."
        )
    indicator = _expand_to_indicator_columns(label, outputs)
    return outputs[:, _argsort_levels(label)] if indicator is None else indicator


def get_levels(column: Encoding) -> np.ndarray:
    """Return the levels of a categorical or multi-label `column`, in the model's order."""
    has_one_type = len(set(map(type, column.levels))) == 1 and not isinstance(column.levels[0], str)
    return np.array(column.levels, dtype=None if has_one_type else object)


def _argsort_levels(label: Encoding) -> np.ndarray:
    try:
        return np.argsort(get_levels(label))
    except TypeError:  # levels of several types have no order
        return np.arange(len(label.levels))


def get_classes(label: Encoding) -> np.ndarray:
    """Return the classes of `label`, sorted as by `np.unique`, which scikit-learn's scorers assume."""
    if match := _INDICATOR.fullmatch(label.name):
        return np.arange(int(match[1]))
    return get_levels(label)[_argsort_levels(label)]
