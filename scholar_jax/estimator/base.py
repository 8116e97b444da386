"""What the groups of `Scholar`'s methods share."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypedDict

import numpy as np
from sklearn.utils.validation import check_is_fitted

from scholar_jax.data.corpus import Corpus
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.reading import encode_documents, read_documents
from scholar_jax.workflows.progress import display_progress

Extras = Mapping[str, np.ndarray] | None


class SourceKeywords(TypedDict, total=False):
    """The keywords that describe the documents `X`.

    Attributes:
        vocabulary: The words of a count matrix's columns, or the words to count in text.
        metadata: A frame of further columns, with a row for each document.
        document_embeddings: A vector for each document: an array, a .npy file, or the name of a column.
    """

    vocabulary: Any
    metadata: Any
    document_embeddings: Any


class InputKeywords(SourceKeywords, total=False):
    """`SourceKeywords`, with `extras`: arrays with a row for each document, for custom parts."""

    extras: Extras


class FittedAccess:
    """Access to the fitted model, and to documents counted over its vocabulary."""

    fitted_: FittedModel
    verbose: bool | None

    def _display_progress(self) -> AbstractContextManager:
        quiet = self.verbose is not None and not self.verbose
        return nullcontext(lambda _: None) if quiet else display_progress(plain_lines=bool(self.verbose))

    @property
    def _fitted(self) -> FittedModel:
        check_is_fitted(self, "fitted_", msg="This Scholar is not fitted yet. Call fit, or Scholar.load.")
        return self.fitted_

    def _read_documents(self, X: Any, **options: Any) -> Corpus:
        return read_documents(self._fitted, X, verbose=self.verbose, **options)

    def _encode_documents(self, X: Any, *metadata_roles: str, extras: Extras = None, **options: Any) -> EncodedDataset:
        return encode_documents(self._fitted, self._read_documents(X, **options), *metadata_roles, extras=extras)
