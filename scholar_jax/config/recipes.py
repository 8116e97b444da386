"""Recipes: values for the settings that the user leaves unset."""

import math
from typing import Any

from scholar_jax.config.settings import ResolvedSettings, Settings

PAPER: dict[str, Any] = {
    "num_topics": 20,
    "prune_topics": False,
    "keyword_weight": 0.0,
    "doc_topic_output": "theta",
    "encoder_batchnorm_scale": 0.0,
    "alpha": 1.0,
    "learn_prior": False,
    "topic_precision": 0.0,
    "covariate_precision": 0.0,
    "embedding_precision": 0.0,
    "networks": "paper",
    "embedding_dim": 300,
    "hidden_layers": (),
    "encode_labels": True,
    "label_weight": 1.0,
    "dropout": 0.2,
    "topic_dropout": 0.2,
    "anneal_fraction": 0.75,
    "start": "random",
    "shortlist_size": 0,
    "ranking": "deviation",
    "epochs": 200,
    "batch_size": 200,
    "learning_rate": 0.002,
    "learning_rate_decay": False,
    "deviation_rate": 1.0,
    "momentum": 0.99,
}
_TARGET_STEPS = 600


def _choose_shortlist_size(num_topics: int, tokens: float) -> int:
    """Return a size that leaves the default vocabulary whole unless there are many topics, and grows with `tokens`."""
    return max(4096 if num_topics < 100 else 2048, 2 * num_topics, 1024 * int(min(tokens / 1e7, 8)))


def _compute_default_recipe(settings: Settings, documents: int, tokens: float) -> dict[str, Any]:
    batch_size = settings.batch_size or min(max(documents // 300, 200), 2048)
    num_topics = settings.num_topics
    if num_topics is None:
        num_topics = round(max(min(math.sqrt(tokens) / 15, documents / 5, 20), 2))
        num_topics = max(num_topics, len(settings.keywords) + 2)
    return {
        "num_topics": num_topics,
        "prune_topics": True,
        "keyword_weight": 0.0,
        "doc_topic_output": "proportions",
        "encoder_batchnorm_scale": round(min(max(1.8 - tokens / documents / 100, 1), 1.6), 1),  # short texts are purer
        "alpha": round(min(max(tokens / documents / 200, 0.05), 0.2), 2),  # a short text has room for few topics
        "learn_prior": settings.alpha is None and documents >= 2000,
        "topic_precision": round(0.1 + 5000 / tokens, 2),  # a few thousand words cannot support large deviations
        "covariate_precision": 2.0,
        "embedding_precision": float(math.ceil(min(tokens / 500, 100))),  # nor a reliable spectral start
        "networks": "residual",
        "embedding_dim": max(num_topics, 1),
        "hidden_layers": (128,),
        "encode_labels": False,
        "label_weight": 20.0,
        "dropout": 0.0,
        "topic_dropout": 0.0,
        "anneal_fraction": 0.0,
        "start": "spectral",
        "shortlist_size": _choose_shortlist_size(num_topics, tokens),
        "ranking": "coverage",
        "epochs": max(2, math.ceil(_TARGET_STEPS / math.ceil(documents / batch_size))),
        "batch_size": batch_size,
        "learning_rate": 0.01,
        "learning_rate_decay": True,
        "deviation_rate": 9.0,
        "momentum": 0.99,
    }


def apply_recipe(settings: Settings, documents: int, tokens: float = math.inf) -> ResolvedSettings:
    """Return `settings` with every unset value filled in for a corpus of this many `documents` and `tokens`."""
    recipe = PAPER if settings.recipe == "paper" else _compute_default_recipe(settings, documents, tokens)
    if settings.keywords:
        recipe = recipe | {"keyword_weight": 1.0, "prune_topics": True}
    return ResolvedSettings(**vars(settings) | {k: v for k, v in recipe.items() if getattr(settings, k) is None})
