"""topica's structural topic model and its `estimate_effect`, with their defaults, on our counts."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from peers import to_token_lists


def estimate_stm_effects(
    counts: scipy.sparse.csr_array, treated: np.ndarray, num_topics: int, seed: int
) -> tuple[Any, np.ndarray, pd.DataFrame]:
    """Fit STM to `counts`, with the Boolean `treated` as its prevalence covariate.

    STM has no effect size, so its estimate is divided by the standard deviation of its posterior draws.

    Returns:
        The model, its shares, (documents, `num_topics`), and the effect on each topic with our column names.
    """
    import topica

    design, model = treated[:, None].astype(float), topica.STM(num_topics, seed=seed)
    model.fit(to_token_lists(counts), design, prevalence_names=["treated"], num_threads=1, progress=False)
    effects = topica.estimate_effect(model, design, feature_names=["treated"], nsims=25, seed=seed)
    table = pd.DataFrame(
        {"estimate": x.coef[1], "ci_low": x.ci_low[1], "ci_high": x.ci_high[1], "p_value": x.pvalue[1]} for x in effects
    )
    spread = topica.stm.posterior_theta_samples(model, seed=seed).std(axis=(0, 1))
    table[["effect_size", "effect_size_low", "effect_size_high"]] = table.iloc[:, :3].div(spread, axis=0)
    return model, np.asarray(model.doc_topic), table
