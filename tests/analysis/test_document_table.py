from pathlib import Path

import pyarrow as pa

from scholar_jax import Scholar
from scholar_jax.analysis import documents
from scholar_jax.data.encoded_dataset import EncodedDataset

MODEL = Path(__file__).parents[1] / "inference" / "fixtures" / "model_v1_default" / "model"


def test_duplicate_of_refers_to_rows_of_earlier_blocks(monkeypatch):
    monkeypatch.setattr(documents, "_BLOCK_ROWS", 2)
    fitted = Scholar.load(MODEL).fitted_
    words = fitted.preprocessor.vocabulary
    corpus = fitted.read([" ".join(words[:2]), " ".join(words[:10]), None, " ".join(words[:10])])
    table = pa.concat_tables(documents.iterate_document_tables(fitted, corpus, EncodedDataset(corpus.counts)))
    assert table["duplicate_of"].to_pylist() == [None, None, None, 1]
