import hashlib
import io
import socket
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pyarrow.parquet as pq
import pytest

from scholar_jax.data import datasets
from scholar_jax.errors import ScholarError

MEMBERS = {
    "aclImdb/train/pos/0_9.txt": "Très bon".encode(),
    "aclImdb/train/neg/0_2.txt": b"Bad",
    "aclImdb/train/unsup/0_0.txt": b"Unrated",
    "aclImdb/train/urls_neg.txt": b"http://www.imdb.com/title/tt01/usercomments\n",
    "aclImdb/test/pos/0_10.txt": b"Good",
    "20news-bydate-train/sci.med/5": "café".encode("latin-1"),
    "20news-bydate-test/rec.autos/7": b"cars",
}


@pytest.fixture(autouse=True)
def set_archive_port(monkeypatch, tmp_path):
    """Set every archive's URL to a closed loopback port, so that no test can reach the real address."""
    monkeypatch.setenv("SCHOLAR_JAX_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def redirect_archives(port, **changes):
        for name, archive in list(datasets.ARCHIVES.items()):
            monkeypatch.setitem(datasets.ARCHIVES, name, replace(archive, url=f"http://127.0.0.1:{port}/a", **changes))

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        redirect_archives(closed.getsockname()[1])
        yield redirect_archives


@pytest.fixture
def served(tmp_path):
    with tarfile.open(tmp_path / "a", "w:gz") as tar:
        for name, content in MEMBERS.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_port, hashlib.sha256((tmp_path / "a").read_bytes()).hexdigest()
        server.shutdown()


def read_rows(name):
    return [pq.read_table(path).to_pylist() for path in datasets.dataset_paths(name)]


def test_archives_are_downloaded_once_and_converted(served, set_archive_port):
    set_archive_port(served[0], sha256=served[1])
    train, test = read_rows("imdb")
    assert train == [
        {"id": "train/neg/0_2", "text": "Bad", "sentiment": "neg", "rating": 2, "movie_id": "tt01"},
        {"id": "train/pos/0_9", "text": "Très bon", "sentiment": "pos", "rating": 9, "movie_id": None},
    ]
    assert [row["id"] for row in test] == ["test/pos/0_10"]
    assert read_rows("20ng") == [
        [{"id": "train/sci.med/5", "text": "café", "group": "sci.med"}],
        [{"id": "test/rec.autos/7", "text": "cars", "group": "rec.autos"}],
    ]
    set_archive_port(served[0], sha256="0" * 64)
    assert read_rows("imdb") == [train, test]


def test_download_with_wrong_checksum_writes_nothing(served, set_archive_port, tmp_path):
    set_archive_port(served[0])
    with pytest.raises(ScholarError, match="checksum is wrong"):
        read_rows("imdb")
    assert not list((tmp_path / "data" / "imdb").iterdir())


def test_download_error_names_target_directory(tmp_path):
    with pytest.raises(ScholarError) as error:
        read_rows("20ng")
    assert f"train.parquet and test.parquet in {tmp_path / 'data' / '20ng'}" in str(error.value)


def test_dataset_paths_resolves_embedded_corpus_and_rejects_unknown_name():
    train, test = datasets.dataset_paths("sotu")
    assert (pq.read_metadata(train).num_rows, test) == (3726, None)
    with pytest.raises(ScholarError, match="sotu, imdb or 20ng"):
        datasets.dataset_paths("yahoo")
