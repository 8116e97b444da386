"""The learned embeddings of covariate levels (§4.3) and label classes, as tables."""

from contextlib import suppress

import numpy as np
import pandas as pd

from scholar_jax.analysis.wording import choose_covariates, find_favored_words
from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.io.names import find_column


def get_column_embeddings(fitted: FittedModel, name: str) -> pd.DataFrame:
    """Return the embedding of the column `name` in `fitted`: (levels, dimensions), one row for a numeric column."""
    vectors = fitted.embeddings(name)
    encodings = {encoding.name: encoding for encoding in (*fitted.metadata.labels, *fitted.metadata.covariates)}
    encoding = encodings[find_column(encodings, name)]
    levels = pd.Index(encoding.levels or [encoding.name], name="level")
    return pd.DataFrame(vectors, index=levels).add_prefix("dim_")


def build_embedding_table(fitted: FittedModel) -> pd.DataFrame:
    """Return all embeddings in `fitted`, with columns `column`, `level`, `dim_0`, ... Empty if there are none."""
    tables = {}
    for encoding in (*fitted.metadata.covariates, *fitted.metadata.labels):
        with suppress(ScholarError):  # the column has no embedding
            tables[encoding.name] = get_column_embeddings(fitted, encoding.name)
    return pd.concat(tables, names=["column"]).reset_index() if tables else pd.DataFrame()


def list_embedded_covariates(fitted: FittedModel) -> list[str]:
    """Return the names of the covariates in `fitted` whose levels have a learned embedding."""
    categories = [covariate.name for covariate in fitted.metadata.covariates if len(covariate.levels) > 1]
    return categories if fitted.settings.covariate_embedding_dim else []


def project_embeddings(fitted: FittedModel, name: str, n: int = 6) -> tuple[pd.DataFrame, list[list[str]]]:
    """Project a covariate's embedding to at most two principal components, as in Figure 3 of the paper.

    Args:
        fitted: The model.
        name: An embedded covariate.
        n: The number of words for each end of a dimension.

    Returns:
        The coordinates, (levels, 1 or 2), and the words at the low and then the high end of each dimension.
    """
    (covariate,) = choose_covariates(fitted, name)
    if covariate.name not in list_embedded_covariates(fitted):
        raise ScholarError(
            f"The levels of {name!r} have no embedding. Train with covariate_embedding_dim, "
            f"and for a column of numbers with column_types={name}=category."
        )
    points = get_column_embeddings(fitted, covariate.name)
    if points.shape[1] > 2:
        axes = np.linalg.svd(points - points.mean(), full_matrices=False).Vh[:2]
        points = (points @ axes.T).add_prefix("component_")
    # For each axis, the combination of levels at one standard deviation along it and at 0 on the other axis.
    level_weights = np.linalg.pinv(points.to_numpy(float)) * points.std(ddof=0).to_numpy()[:, None]
    values = np.zeros((2 * len(level_weights), fitted.metadata.num_covariates), np.float32)
    values[1::2, covariate.columns] = level_weights @ covariate.get_level_vectors()
    values[0::2] = -values[1::2]
    return points, [entry["words"] for entry in find_favored_words(fitted, values, n)]
