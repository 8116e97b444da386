"""Generated speeches with three planted themes, for tests that go from a user's table to results."""

import numpy as np
import pandas as pd

THEMES = {
    "farming": ["wheat", "barley", "tractor", "harvest", "cattle", "orchard", "plough", "dairy", "meadow", "grain"],
    "health": ["doctor", "nurse", "clinic", "vaccine", "surgery", "patient", "hospital", "therapy", "virus", "drug"],
    "war": ["army", "navy", "missile", "treaty", "soldier", "battle", "troops", "weapon", "fleet", "siege"],
}
PARTIES = {"left": ["comrades", "workers", "union"], "right": ["patriots", "markets", "liberty"]}
QUICK = {"num_topics": 3, "epochs": 100, "batch_size": 60, "learning_rate": 0.02, "embedding_dim": 16}


def generate_speeches(count=240, seed=0):
    """Generate `count` speeches with equal numbers of distinct words, so that fits share a compiled step."""
    rng = np.random.default_rng(seed)
    themes, parties = rng.choice(list(THEMES), count), rng.choice(list(PARTIES), count)
    words = [
        [*rng.choice(THEMES[theme], 7, replace=False), *rng.choice(PARTIES[party], 2, replace=False)]
        for theme, party in zip(themes, parties, strict=True)
    ]
    return pd.DataFrame(
        {
            "id": [f"{row:03}" for row in range(count)],
            "text": [
                " ".join(np.repeat(document_words, rng.integers(1, 5, len(document_words)))) for document_words in words
            ],
            "theme": themes,
            "party": parties,
            "year": rng.integers(1990, 2020, count),
        }
    )


def compute_purity(shares, themes):
    """Return the fraction of documents whose theme is the majority theme of their largest topic in `shares`."""
    return pd.crosstab(np.argmax(shares, axis=1), np.asarray(themes)).max(axis=1).sum() / len(themes)
