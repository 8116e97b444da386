"""Converting the R objects that rdata parses to pandas columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from scholar_jax.errors import ScholarError


class RDecoder:
    """Converts columns one by one, because rdata's own conversion pads every string to the longest of its column.

    Args:
        rdata: The rdata module.
        encoding: The encoding of strings that declare none.
    """

    def __init__(self, rdata: Any, encoding: str) -> None:
        self._conversion, self._types, self._encoding = rdata.conversion, rdata.parser.RObjectType, encoding
        self._convert = rdata.conversion.SimpleConverter(default_encoding=encoding).convert

    def get_attributes(self, r_object: Any) -> Mapping[str, Any]:
        """Return the attributes of `r_object` as Python values."""
        return self._conversion.convert_attrs(r_object, self._convert)

    def find_frames(self, r_object: Any) -> dict[str, Any]:
        """Return the data frames in `r_object`, the root of a file, by name."""
        objects = {} if r_object.info.type == self._types.LIST else {"": r_object}
        while r_object.info.type == self._types.LIST:  # save() writes a linked list of named objects
            objects[str(self._convert(r_object.tag))], r_object = r_object.value
        return {name: x for name, x in objects.items() if "data.frame" in self.get_attributes(x).get("class", ())}

    def _convert_vector(self, vector: Any) -> Any:
        if vector.info.type == self._types.VEC:
            return [self._convert_vector(item) for item in vector.value]
        if vector.info.type != self._types.STR:
            return None if vector.value is None else vector.value.tolist()  # a masked value becomes None
        strings = [self._conversion.convert_char(item, default_encoding=self._encoding) for item in vector.value]
        if any(isinstance(string, bytes) for string in strings):
            raise ScholarError(f"An R string is not {self._encoding} text. Convert it with enc2utf8() before saving.")
        return strings

    def convert_column(self, vector: Any) -> tuple[pd.Series, dict[Any, str]]:
        """Return the values of `vector`, and the label of each code."""
        attributes = self.get_attributes(vector)
        classes = set(attributes.get("class", ()))
        labels: dict[Any, str] = {}
        if "integer64" in classes:  # the bits of an integer, stored in a double
            integers = np.asarray(vector.value, np.float64).view(np.int64)
            return pd.Series(pd.arrays.IntegerArray(integers, integers == -(2**63))), labels
        if classes & {"POSIXlt", "data.frame"} or "dim" in attributes:
            raise ScholarError("An R column is a matrix, a data frame or a POSIXlt. Convert it to a vector.")
        column = pd.Series(self._convert_vector(vector))
        if "factor" in classes:
            labels = {code: str(level or "") for code, level in enumerate(attributes["levels"], 1)}
        elif classes & {"Date", "POSIXct"}:
            seconds = column.astype(float) * (86400 if "Date" in classes else 1)
            column = pd.to_datetime((seconds * 1e6).round(), unit="us")
        elif "labels" in attributes:  # haven
            labels = self._convert_labels(vector)
            low, high = attributes.get("na_range", (None, None))
            column = column.mask(column.isin(attributes.get("na_values", ())))
            column = column if low is None else column.mask(column.between(low, high))
        return column, labels

    def _convert_labels(self, vector: Any) -> dict[Any, str]:
        node = vector.attributes
        while self._convert(node.tag) != "labels":
            node = node.value[1]
        codes = node.value[0]
        return dict(zip(self._convert_vector(codes), map(str, self.get_attributes(codes)["names"]), strict=True))
