"""The paper's exploratory study (§4.3): a label, a covariate with interactions, and embeddings of years.

    python experiments/exploratory_study.py --output_dir=runs/exploratory

The paper's Media Frames corpus is not public. On AllSides immigration articles the outlet's leaning, left or right,
replaces tone; on the State of the Union passages the president's party does.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from corpora import OTHERS, print_row
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.model_selection import GroupShuffleSplit

from scholar_jax import Scholar
from scholar_jax.data.datasets import dataset_paths, get_data_directory
from scholar_jax.reporting.canvas import save_figure

NUM_TOPICS = 8  # as in the paper
MIN_DOCUMENTS_PER_YEAR = 20


def load_immigration() -> tuple[pd.DataFrame, str, pd.Series]:
    """Return the documents, the column used as tone, and the groups that a test split must not divide."""
    frame = pd.read_parquet(get_data_directory() / OTHERS["immigration"][0]).query("bias != 'center'")
    frame["year"] = frame["year"].where(frame.groupby("year")["year"].transform("size") >= MIN_DOCUMENTS_PER_YEAR)
    return frame, "bias", frame["id"]


def load_sotu() -> tuple[pd.DataFrame, str, pd.Series]:
    frame = pd.read_parquet(dataset_paths("sotu")[0])
    return frame, "party", frame["id"].str[:-4]


def compute_year_correlation(embedding: pd.DataFrame) -> tuple[float, float]:
    """Spearman's ρ between distance in years and in the embedding, and its p-value from shuffling the years."""
    years, distances, rng = embedding.index.to_numpy(float)[:, None], pdist(embedding), np.random.default_rng(0)
    observed = spearmanr(pdist(years), distances).statistic
    shuffled = np.array([spearmanr(pdist(rng.permutation(years)), distances).statistic for _ in range(999)])
    return float(observed), float((1 + (shuffled >= observed).sum()) / 1000)


def run_study(name: str, seed: int, output_directory: Path) -> None:
    frame, tone, groups = {"immigration": load_immigration, "sotu": load_sotu}[name]()
    split = GroupShuffleSplit(1, test_size=0.2, random_state=0).split(frame, groups=groups)
    train, test = (frame.iloc[rows] for rows in next(split))
    common = {"num_topics": NUM_TOPICS, "seed": seed}

    label_model = Scholar(labels=tone, **common).fit(train)
    covariate_model = Scholar(covariates=tone, interactions=True, **common).fit(train)
    years = {"covariates": "year", "column_types": {"year": "category"}, "covariate_embedding_dim": 2}
    embedding_model = Scholar(labels=tone, **years, **common).fit(frame)

    figures = {
        "figure-2": label_model.plot.labels(),
        "table-3": covariate_model.plot.wording(),
        "figure-3": embedding_model.plot.embedding(),
    }
    for part, figure in figures.items():
        save_figure(figure, output_directory / f"{name}-seed-{seed}-{part}", ("pdf", "png"))
    truth = test[tone].to_numpy()
    predictions = train[tone].mode()[0], label_model.predict(test), covariate_model.predict_covariate(test, tone)
    print_row(
        name,
        seed,
        *(float(np.mean(prediction == truth)) for prediction in predictions),
        *compute_year_correlation(embedding_model.embeddings("year")),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", nargs="+", default=["immigration", "sotu"], choices=["immigration", "sotu"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--output_dir", type=Path, default=Path("runs/exploratory"))
    arguments = parser.parse_args()
    print_row("corpus", "seed", "majority class", "as a label", "as a covariate", "year correlation, ρ", "p")
    for name in arguments.corpora:
        for seed in range(arguments.seeds):
            run_study(name, seed, arguments.output_dir)


if __name__ == "__main__":
    main()
