"""Time, memory and recall of copy detection and boilerplate removal. Linux only.

    SCHOLAR_JAX_DATA=/path/to/data python experiments/benchmark_copies.py [--sizes 150000 300000]

Each document is 12 random sentences of IMDB. Of every 20 documents, one is a copy of its predecessor and one is a copy
with a sentence replaced. Half of all documents end with the footer of one of 10 outlets.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from benchmark_scale import measure_command

from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import build_corpus
from scholar_jax.data.datasets import dataset_paths

SHARD_DOCUMENTS, NUM_SENTENCES, COPY_PERIOD = 10_000, 12, 20
EXACT_OFFSET, NEAR_OFFSET = 1, 3  # within each period
FOOTER = "\n\nSign up for daily newsletters. Copyright 2019 Outlet{} Media, LLC. Click here for reprint permission."


def write_shard(path: Path, sentences: pa.Array, rng: np.random.Generator) -> None:
    """Write `SHARD_DOCUMENTS` documents made of `sentences` to `path`."""
    indices = rng.integers(len(sentences), size=(SHARD_DOCUMENTS, NUM_SENTENCES))
    indices[EXACT_OFFSET::COPY_PERIOD] = indices[EXACT_OFFSET - 1 :: COPY_PERIOD]
    indices[NEAR_OFFSET::COPY_PERIOD, 1:] = indices[NEAR_OFFSET - 1 :: COPY_PERIOD, 1:]
    lists = pa.ListArray.from_arrays(np.arange(0, indices.size + 1, NUM_SENTENCES), sentences.take(indices.ravel()))
    footers = [FOOTER.format(outlet) if outlet < 10 else "" for outlet in rng.integers(20, size=SHARD_DOCUMENTS)]
    pq.write_table(pa.table({"text": pc.binary_join_element_wise(pc.binary_join(lists, ". "), footers, "")}), path)


def measure_corpus_size(size: int, sentences: pa.Array, directory: Path) -> None:
    """Print the table's row for `size` documents, which are written under `directory`."""
    (text_directory := directory / "text").mkdir()
    rng = np.random.default_rng(0)
    for index in range(size // SHARD_DOCUMENTS):
        write_shard(text_directory / f"{index:05}.parquet", sentences, rng)
    start_time = time.process_time()
    build_corpus(text_directory, Settings(remove_boilerplate=False))
    counting_seconds, start_time = time.process_time() - start_time, time.process_time()
    is_copy = build_corpus(text_directory, Settings())[0].duplicate_of >= 0
    total_seconds = time.process_time() - start_time
    exact, near = (is_copy[offset::COPY_PERIOD] for offset in (EXACT_OFFSET, NEAR_OFFSET))
    *_, peak = measure_command("prepare", f"--data={text_directory}", f"--output_dir={directory / 'corpus'}")
    print(
        f"| {size:,} | {counting_seconds:.1f} | {total_seconds:.1f} | {exact.mean():.1%} | {near.mean():.1%} "
        f"| {is_copy.sum() - exact.sum() - near.sum()} | {peak:.2f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[150_000, 300_000], help="multiples of 10,000")
    sizes = parser.parse_args().sizes
    reviews = pq.read_table(dataset_paths("imdb")[0])["text"].cast(pa.string()).combine_chunks()
    sentences = pc.split_pattern(reviews, ". ").flatten()
    print(
        "| documents | counting, CPU s | with copies and boilerplate | exact copies found | near copies found "
        "| other rows marked | peak GB of `prepare` |\n|--:|--:|--:|--:|--:|--:|--:|"
    )
    for size in sizes:
        with tempfile.TemporaryDirectory() as directory:
            measure_corpus_size(size, sentences, Path(directory))


if __name__ == "__main__":
    main()
