"""Reading from buckets, and the errors of requests."""

import gzip
import http.server
import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from experiments import emulators
from scholar_jax.config.settings import Settings
from scholar_jax.config.tables import TableSettings
from scholar_jax.data.corpus import build_corpus
from scholar_jax.errors import ScholarError, StorageError
from scholar_jax.io import buckets
from scholar_jax.io.files import to_local_path, to_path
from scholar_jax.io.formats import OUTPUTS_FORMAT
from scholar_jax.io.tables import read_batches
from tests.cli.commands import run_expecting_error


def read_rows(source):
    return pa.concat_tables(read_batches(source, TableSettings())).to_pylist()


def test_sources_match_the_same_files_on_disk(bucket):
    outputs = OUTPUTS_FORMAT.make_manifest({"commands": {"infer": {"files": {"doc_topics.csv": ["0"]}}}})
    files = {
        "tables/data 1 [é] #+%20.csv": b"text\nwheat\n",
        "tables/data2.csv.gz": gzip.compress(b"text\nbarley\n"),
        "tables/old/data3.csv": b"text\nrye\n",
        "tables/doc_topics.csv": b"topic_0\n1\n",
        "tables/scholar_outputs.json": json.dumps(outputs).encode(),
        "tables-2/other.csv": b"text\noats\n",
        "texts/war/a.txt": b"army",
        "texts/health/empty.txt": b"",
        "texts/.hidden/b.txt": b"hidden",
        "parts/year=2020/0.parquet": pd.DataFrame({"text": ["navy"]}).to_parquet(),
    }
    bucket.write(files)
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)
    row_counts = {next(iter(files)): 1, "tables": 3, "tables/d*.csv": 1, "tables/**/*.csv": 2, "t*s/o?d": 1}
    for source, row_count in (row_counts | {"texts/": 2, "parts": 1, "parts/*/*.parquet": 1}).items():
        assert len(rows := read_rows(f"{bucket.url}/{source}")) == row_count
        assert rows == read_rows(source)


def test_authors_split_is_read_with_its_other_files(bucket):
    scipy.sparse.save_npz(matrix := io.BytesIO(), scipy.sparse.csr_array([[1, 2], [0, 3]]))
    files = {"test.npz": matrix.getvalue(), "train.vocab.json": '["rye", "oats"]', "test.ids.json": '["a", "b"]'}
    bucket.write(files | {"test.party.csv": "id,party\na,left\nb,right\n"})
    corpus, _ = build_corpus(f"{bucket.url}/test.npz", Settings())
    assert (list(corpus.vocabulary), corpus.table["party"].tolist()) == (["rye", "oats"], ["left", "right"])


def test_download_is_reused_until_the_objects_change(bucket):
    bucket.write({"data/a.csv": "text\nrye\n", "data/b.csv": "text\noats\n"})
    first = to_local_path(f"{bucket.url}/data")
    assert to_local_path(f"{bucket.url}/data") == first
    bucket.write({"data/a.csv": "text\nhay\n"})
    bucket.client.rm_file(f"{bucket.url}/data/b.csv")
    assert read_rows(f"{bucket.url}/data") == [{"text": "hay"}]
    assert not first.exists()


def test_download_restarts_if_an_object_changes(bucket, monkeypatch):
    bucket.write({"data/a.txt": "old", "data/b.txt": "old"})
    download_object, changes = buckets.BucketPath.download_object, [{"data/a.txt": "new", "data/b.txt": "new"}]

    def download_then_change(*arguments):
        download_object(*arguments)
        bucket.write(changes.pop() if changes else {})

    monkeypatch.setattr(buckets, "_MAX_CONCURRENT_REQUESTS", 1)
    monkeypatch.setattr(buckets.BucketPath, "download_object", download_then_change)
    assert [row["text"] for row in read_rows(f"{bucket.url}/data")] == ["new", "new"]


def test_errors_name_the_address(bucket, scheme):
    bucket.write({"data/a.parquet": "not Parquet"})
    with pytest.raises(ScholarError, match=f"^Cannot read {bucket.url}/data/a.parquet as Parquet"):
        read_rows(f"{bucket.url}/data")
    with pytest.raises(ScholarError, match=f"No file or directory matches '{bucket.url}/dat'"):
        read_rows(f"{bucket.url}/dat")
    with pytest.raises(StorageError, match=f"The bucket {scheme}://missing does not exist"):
        read_rows(f"{scheme}://missing/a.csv")


def test_unreachable_service_is_reported(scheme, monkeypatch):
    monkeypatch.setattr(buckets, "CONNECT_TIMEOUT_SECONDS", 0.3)
    error = run_expecting_error("train", f"--data={scheme}://bucket/a.csv")
    assert f"{scheme}://bucket/a.csv: the service is unreachable" in error


@pytest.mark.parametrize("status", [401, 403])
def test_denial_is_reported_without_the_response_text(scheme, connect_clients, status):
    class Handler(http.server.BaseHTTPRequestHandler):
        def send_denial(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = b"<Error><Code>AccessDenied</Code><Message>dummy-secret</Message></Error>"
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body * (self.command != "HEAD"))

        do_GET = do_HEAD = do_PUT = do_POST = send_denial

        def log_message(self, *arguments):
            pass

    Path("a.csv").write_text("text\nrye\n")
    with emulators.serve_in_thread(http.server.ThreadingHTTPServer((emulators.HOST, 0), Handler)) as port:
        connect_clients(port)
        for flag in ("--data", "--output_dir"):
            error = run_expecting_error("train", "--data=a.csv", f"{flag}={scheme}://bucket/path")
            assert "access is denied" in error and "dummy" not in error


@pytest.mark.parametrize(
    "url",
    [
        "s3://id:SECRET/x@bucket/a.csv",
        "s3://SECRET@bucket/a.csv",
        "gs://bucket/a.csv?X-Goog-Signature=SECRET",
        "gs://bucket/../SECRET",
        "https://user:SECRET@localhost/a.csv",
    ],
)
@pytest.mark.parametrize("flag", ["--data", "--output_dir", "--checkpoint_dir", "--word_vectors"])
def test_address_with_credentials_is_rejected_without_printing_it(url, flag):
    Path("a.csv").write_text("text\nrye\n")
    error = run_expecting_error("train", "--data=a.csv", f"{flag}={url}")
    assert "SECRET" not in error and ("no credentials" in error or "is a URL" in error)
    assert list(Path().iterdir()) == [Path("a.csv")]


def test_missing_client_names_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(StorageError, match="pip install s3fs"):
        to_path("s3://bucket/a.csv").exists()


def test_local_paths_import_no_client():
    code = """import sys
from scholar_jax.io.files import to_local_path, write_directory_atomically
with write_directory_atomically("out"): to_local_path("out")
assert not {"etils", "fsspec", "scholar_jax.io.buckets"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)
