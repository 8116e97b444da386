"""Other tools' topic models on our counts and vectors. experiments/embeddings.py runs this in their environment.

    python experiments/embedding_peers.py PEER SEEDS INPUT.npz ...

It writes INPUT-PEER-SEED.npz, with each variant's topic shares and top words, unless that file exists.
"""

import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

Variants = dict[str, tuple[np.ndarray, np.ndarray]]  # shares, (documents, topics), and word indices, (topics, 10)


class Task(NamedTuple):
    """What every system is given."""

    counts: scipy.sparse.csr_matrix
    vectors: np.ndarray
    num_topics: int

    @classmethod
    def load(cls, path: Path) -> "Task":
        with np.load(path) as arrays:
            counts = scipy.sparse.csr_matrix((arrays["data"], arrays["indices"], arrays["indptr"]), arrays["shape"])
            return cls(counts, arrays["vectors"], int(arrays["num_topics"]))

    @property
    def words(self) -> list[str]:
        return [f"w{index}" for index in range(self.counts.shape[1])]

    @property
    def documents(self) -> list[str]:
        """Texts that any tokeniser turns into `counts`."""
        return [" ".join(f"w{x}" for x in np.repeat(row.indices, row.data.astype(int))) for row in self.counts]


def select_top_words(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores, axis=1)[:, :10]


def fit_bertopic(task: Task, seed: int, *, all_variants: bool) -> Variants:
    """Cluster by HDBSCAN, merged to `num_topics` with outliers assigned, or by k-means; weight words in two ways."""
    from bertopic import BERTopic
    from bertopic.vectorizers import ClassTfidfTransformer
    from sklearn.cluster import KMeans
    from sklearn.feature_extraction.text import CountVectorizer
    from umap import UMAP

    reduced = UMAP(n_neighbors=15, n_components=5, min_dist=0.0, metric="cosine", random_state=seed).fit_transform(
        task.vectors
    )

    class SharedReduction:
        """BERTopic's default UMAP, fitted once for all variants."""

        def fit(self, vectors: np.ndarray, y: Any = None) -> "SharedReduction":
            return self

        def transform(self, vectors: np.ndarray) -> np.ndarray:
            return reduced

    documents, variants = task.documents, {}
    clusterings = {
        "k-means": {"hdbscan_model": KMeans(task.num_topics, n_init=10, random_state=seed)},
        "HDBSCAN": {"nr_topics": task.num_topics + 1},  # the outliers count as one
    }
    for name, options in list(clusterings.items())[: 2 if all_variants else 1]:
        vectorizer = CountVectorizer(vocabulary=task.words)
        model = BERTopic(umap_model=SharedReduction(), vectorizer_model=vectorizer, **options)
        topics = model.fit_transform(documents, task.vectors)[0]
        if -1 in topics:
            topics = model.reduce_outliers(documents, topics, strategy="embeddings", embeddings=task.vectors)
        for is_damped in (False, True)[: 2 if all_variants else 1]:
            weighting = ClassTfidfTransformer(bm25_weighting=is_damped, reduce_frequent_words=is_damped)
            model.update_topics(documents, topics=topics, vectorizer_model=vectorizer, ctfidf_model=weighting)
            shares = np.eye(len(set(topics)), dtype=np.float32)[np.unique(topics, return_inverse=True)[1]]
            variants[f"BERTopic, {name}{', BM25' * is_damped}"] = shares, select_top_words(model.c_tf_idf_.toarray())
    return variants


def fit_fastopic(task: Task, seed: int, *, all_variants: bool) -> Variants:
    import torch
    from fastopic import FASTopic

    class GivenInputs:
        def preprocess(self, documents: list[str]) -> dict[str, Any]:
            return {"train_bow": task.counts, "vocab": task.words}

        def encode(self, documents: list[str], **options: Any) -> np.ndarray:
            return task.vectors

    torch.manual_seed(seed)
    model = FASTopic(task.num_topics, preprocess=GivenInputs(), doc_embed_model=GivenInputs(), device="cpu")
    shares = model.fit_transform([""] * len(task.vectors), preset_doc_embeddings=task.vectors)[1]
    return {"FASTopic": (shares, select_top_words(model.get_beta()))}


def fit_ctm(task: Task, seed: int, *, all_variants: bool) -> Variants:
    import torch
    from contextualized_topic_models.datasets.dataset import CTMDataset
    from contextualized_topic_models.models.ctm import ZeroShotTM

    torch.manual_seed(seed)
    dataset = CTMDataset(task.vectors, task.counts.toarray(), dict(enumerate(task.words)))
    sizes = {"bow_size": task.counts.shape[1], "contextual_size": task.vectors.shape[1]}
    model = ZeroShotTM(**sizes, n_components=task.num_topics, num_data_loader_workers=0)
    model.fit(dataset)
    return {"ZeroShotTM": (model.training_doc_topic_distributions, select_top_words(model.get_topic_word_matrix()))}


def fit_scholar(task: Task, seed: int, *, all_variants: bool) -> Variants:
    from scholar_jax import Scholar

    model = Scholar(num_topics=task.num_topics, seed=seed)
    shares = model.fit_transform(task.counts, document_embeddings=task.vectors)
    return {"scholar-jax": (shares, select_top_words(model.fitted_.summary["word_scores"]))}


SYSTEMS = {"bertopic": fit_bertopic, "fastopic": fit_fastopic, "ctm": fit_ctm, "scholar": fit_scholar}


def get_result_path(task_path: Path, system: str, seed: int) -> Path:
    return task_path.with_stem(f"{task_path.stem}-{system}-{seed}")


def main(system: str, seeds: str, *paths: str) -> None:
    """With `seeds` "time", print the wall and CPU seconds of one fit, with its imports and compilation."""
    if seeds == "time":
        task, start = Task.load(Path(paths[0])), np.array([time.perf_counter(), time.process_time()])
        SYSTEMS[system](task, 0, all_variants=False)
        print(*([time.perf_counter(), time.process_time()] - start))
        return
    for seed in map(int, seeds.split(",")):
        for path in map(Path, paths):
            if not (output := get_result_path(path, system, seed)).exists():
                start = time.process_time()
                variants = SYSTEMS[system](Task.load(path), seed, all_variants=True)
                arrays = {f"{name}/{index}": x for name, pair in variants.items() for index, x in enumerate(pair)}
                np.savez(output, **arrays)
                print(f"{output.name}: {time.process_time() - start:.0f} CPU seconds", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
