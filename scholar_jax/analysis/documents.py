"""The table of documents: one row for every input row, in input order."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from scholar_jax.data.corpus import Corpus
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import infer_topic_shares, predict_label_expectations

_BLOCK_ROWS = 32_768


def iterate_document_tables(fitted: FittedModel, corpus: Corpus, inputs: EncodedDataset) -> Iterator[pa.Table]:
    """Yield the table of documents in blocks of a bounded number of rows.

    Args:
        fitted: The model that infers topic shares and labels.
        corpus: The documents.
        inputs: The counts and encoded metadata of `corpus`.

    Yields:
        Ids, lengths, topic shares, predictions, `oov_rate` and `duplicate_of` of consecutive documents.
    """
    for start in range(0, max(len(corpus), 1), _BLOCK_ROWS):
        rows = np.arange(start, min(start + _BLOCK_ROWS, len(corpus)))
        columns: dict[str, Any] = {"row": rows, "id": corpus.ids.slice(start, len(rows))}
        columns["tokens"] = np.ceil(corpus.counts.tokens[rows]).astype(int)
        columns |= {f"topic_{topic}": shares for topic, shares in enumerate(infer_topic_shares(fitted, inputs, rows).T)}
        outputs = predict_label_expectations(fitted, inputs, rows) if fitted.metadata.labels else ()
        for label, output in zip(fitted.metadata.labels, outputs, strict=True):
            predicted = label.decode(output)
            if label.kind == "multilabel":
                predicted = np.array(
                    [(fitted.metadata.label_separator or "|").join(map(str, x)) for x in predicted], str
                )
            columns[f"predicted_{label.name}"] = predicted.astype(str) if predicted.dtype == object else predicted
            columns |= {f"p({label.name}={level})": output[:, index] for index, level in enumerate(label.classes)}
        columns["oov_rate"] = pa.array(corpus.oov_rates[rows], from_pandas=True)
        columns["duplicate_of"] = pa.array(corpus.duplicate_of[rows], mask=corpus.duplicate_of[rows] < 0)
        yield pa.table(columns)
