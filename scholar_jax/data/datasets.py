"""The named corpora: one embedded, and the paper's two benchmarks, downloaded once."""

import os
import re
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scholar_jax.errors import ScholarError
from scholar_jax.io.files import write_file_atomically

if TYPE_CHECKING:
    import pandas as pd

SOTU = Path(__file__).parent / "embedded" / "sotu_passages_1946.parquet"
SPLITS = ("train", "test")


def _parse_imdb(files: dict[str, bytes]) -> list[dict[str, Any]]:
    rows = []
    urls_by_file = {name: content.decode().split() for name, content in files.items() if "/urls_" in name}
    for name, content in files.items():
        if match := re.fullmatch(r"aclImdb/((train|test)/(pos|neg)/(\d+)_(\d+))\.txt", name):
            key, split, sentiment, number, rating = match.groups()
            row = {"id": key, "text": content.decode(), "sentiment": sentiment, "rating": int(rating)}
            urls = urls_by_file.get(f"aclImdb/{split}/urls_{sentiment}.txt")  # line n is the film of review n
            rows.append(row | {"movie_id": urls[int(number)].split("/")[4] if urls else None})
    return sorted(rows, key=lambda row: (row["sentiment"], int(re.split("[/_]", row["id"])[2])))


def _parse_newsgroups(files: dict[str, bytes]) -> list[dict[str, Any]]:
    rows = []
    for name, content in sorted(files.items()):
        if match := re.fullmatch(r"20news-bydate-((?:train|test)/([^/]+)/\d+)", name):
            rows.append({"id": match[1], "text": content.decode("latin-1"), "group": match[2]})
    return rows


@dataclass(frozen=True)
class Archive:
    """A canonical archive, and how its files become rows whose ids start with their split."""

    url: str
    sha256: str
    file_name: str
    parse_rows: Callable[[dict[str, bytes]], list[dict[str, Any]]]


ARCHIVES = {
    "imdb": Archive(
        "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
        "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
        "aclImdb_v1.tar.gz",
        _parse_imdb,
    ),
    "20ng": Archive(
        "https://ndownloader.figshare.com/files/5975967",
        "8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
        "20news-bydate.tar.gz",
        _parse_newsgroups,
    ),
}


def get_data_directory() -> Path:
    """Return the directory of the downloaded corpora."""
    if configured := os.environ.get("SCHOLAR_JAX_DATA"):
        return Path(configured).expanduser()
    import pooch

    return Path(pooch.os_cache("scholar_jax"))


def _download_archive(archive: Archive, directory: Path) -> None:
    import pooch
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        path = pooch.retrieve(archive.url, f"sha256:{archive.sha256}", archive.file_name, directory)
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "SHA256" in str(error) else type(error).__name__
        raise ScholarError(
            f"Could not download {archive.url} ({cause}). Put that file at {directory / archive.file_name}, or put "
            f"train.parquet and test.parquet in {directory}. SCHOLAR_JAX_DATA sets its parent directory."
        ) from None
    # Members are read, never extracted, so their names cannot choose where a file is written.
    with tarfile.open(path) as tar:
        members = (member for member in tar if member.isfile() and not re.search(r"unsup|\.feat$", member.name))
        files = {member.name: content.read() for member in members if (content := tar.extractfile(member))}
    rows = archive.parse_rows(files)
    for split in SPLITS:
        with write_file_atomically(directory / f"{split}.parquet") as partial:
            pq.write_table(pa.Table.from_pylist([row for row in rows if row["id"].startswith(split)]), partial)


def dataset_paths(name: str) -> tuple[Path, Path | None]:
    """Return the training and test files of the dataset `name`, "sotu", "imdb" or "20ng", downloading if needed."""
    if name == "sotu":
        return SOTU, None
    if name not in ARCHIVES:
        raise ScholarError(f"There is no dataset {name!r}. Choose sotu, {' or '.join(ARCHIVES)}.")
    train, test = (get_data_directory() / name / f"{split}.parquet" for split in SPLITS)
    if not (train.exists() and test.exists()):
        _download_archive(ARCHIVES[name], train.parent)
    return train, test


def load_dataset(name: str, split: str = "train") -> "pd.DataFrame":
    """Read a named corpus, downloading it first if necessary.

    Args:
        name: "sotu", which is embedded in the package; "imdb"; or "20ng".
        split: "train" or "test". "sotu" has only the first.

    Returns:
        A frame with one row for each document: its `text` and its metadata.
    """
    import pandas as pd

    if split not in SPLITS:
        raise ScholarError(f"split must be one of {', '.join(SPLITS)}, not {split!r}.")
    if (path := dataset_paths(name)[SPLITS.index(split)]) is None:
        raise ScholarError(f"The dataset {name!r} has no {split} split.")
    return pd.read_parquet(path)
