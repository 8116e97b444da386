"""Paths in Google Cloud Storage and S3. This module is imported only once a `gs://` or `s3://` address is used."""

import errno
import fnmatch
import importlib
import io
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from etils.epath.gpath import PosixGPath

from scholar_jax.errors import ScholarError, StorageError
from scholar_jax.io.temporary import get_scratch_directory

PENDING = ".pending"  # the subdirectory that holds a directory's replacement
CONNECT_TIMEOUT_SECONDS = 15  # of the first request to a bucket; later ones have the client's own retries
_MAX_CONCURRENT_REQUESTS = 16
_LOCAL_ERROR_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG)
Result = TypeVar("Result")


class _Service(NamedTuple):
    module: str
    class_name: str
    extra: str
    credentials: str


_SERVICES = {
    "gs": _Service("gcsfs.core", "GCSFileSystem", "gcs", "GOOGLE_APPLICATION_CREDENTIALS or the VM's service account"),
    "s3": _Service("s3fs", "S3FileSystem", "s3", "AWS_PROFILE, AWS_ACCESS_KEY_ID or the instance's role"),
}
_checked_buckets: set[tuple[str, str]] = set()


class StoredObject(NamedTuple):
    """An entry of a listing.

    Attributes:
        key: The bucket and the object's name, exactly as listed.
        version: Values that change whenever the content does.
    """

    key: str
    version: tuple[Any, ...]


def _to_stored_object(entry: dict[str, Any]) -> StoredObject:
    return StoredObject(entry["name"], tuple(entry.get(name) for name in ("size", "ETag", "generation", "md5Hash")))


@cache
def _create_client(scheme: str, pid: int) -> Any:
    """Return the fsspec client of `scheme`. A client cannot be used after a fork, so `pid` is part of the cache key."""
    service = _SERVICES[scheme]
    try:
        module = importlib.import_module(service.module)
    except ImportError:
        package = service.module.partition(".")[0]
        raise StorageError(
            f"{scheme}:// addresses need {package}: pip install {package}, or install the `{service.extra}` extra."
        ) from None
    return getattr(module, service.class_name)(use_listings_cache=False, skip_instance_cache=True)


def _is_denial(error: Exception) -> bool:
    return (
        isinstance(error, PermissionError)
        or _describe_cause(error) == "401"
        or str(error).startswith("Forbidden")  # gcsfs raises a plain OSError for status 403
        or re.search("Credential|Refresh|Token|Profile", type(error).__name__) is not None
    )


def _describe_cause(error: Exception) -> str:
    """Return the service's error code, or else the type of `error`. A client's message can contain credentials."""
    response = getattr(error.__cause__, "response", None)
    code = response.get("Error", {}).get("Code") if isinstance(response, dict) else getattr(error, "code", None)
    return str(code or type(error).__name__)


def map_concurrently(function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """Apply `function` to `items` in threads. No call is still running when this returns or raises."""
    with ThreadPoolExecutor(_MAX_CONCURRENT_REQUESTS) as pool:
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)


class BucketPath(PosixGPath):
    """An `etils.epath` path with the methods of `pathlib.Path` that this package calls.

    They go directly to epath's clients. epath's own methods cache listings, report a failed request as a missing
    directory, and switch to TensorFlow if it is installed. Here a failed request raises `StorageError`.
    """

    @classmethod
    def from_url(cls, scheme: str, address: str) -> Self:
        """Return the path `scheme`://`address`, without a request.

        Raises:
            ScholarError: `address` is malformed. The message omits it, since it may contain credentials.
        """
        bucket, _, name = address.partition("/")
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", bucket) or re.search(r"\?[\w-]+=", name) or ".." in name.split("/"):
            raise ScholarError(
                f"A {scheme}:// address must have the form {scheme}://bucket/path, with no credentials, query or '..'. "
                f"Credentials come from {_SERVICES[scheme].credentials}."
            )
        return cls(f"{scheme}://{address}")

    @property
    def scheme(self) -> str:
        """`gs` or `s3`."""
        return self.parts[1]

    @property
    def key(self) -> str:
        """The address without its scheme."""
        return "/".join(self.parts[2:])

    @contextmanager
    def _translate_errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except (StorageError, MemoryError):
            raise
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self)) from None
        except Exception as error:  # the clients raise types of aiohttp, botocore, requests and google.auth
            if isinstance(error, OSError) and error.errno in _LOCAL_ERROR_CODES:
                problem = f"{os.strerror(error.errno)} in {tempfile.gettempdir()}. Set TMPDIR to another directory"
            elif _is_denial(error):
                credentials = _SERVICES[self.scheme].credentials
                problem = f"access is denied ({_describe_cause(error)}). Check the credentials: {credentials}"
            elif isinstance(error, TimeoutError | ConnectionError) or "Connect" in type(error).__name__:
                problem = "the service is unreachable. Check the network, the proxy and the endpoint"
            else:
                problem = f"the request failed ({_describe_cause(error)})"
            raise StorageError(f"Cannot {action} {self}: {problem}.") from None

    def _check_bucket(self, client: Any) -> None:
        """Fail quickly if the service is unreachable, and distinguish a missing bucket from a missing object."""
        try:
            client.find(self.key, prefix=PENDING, timeout=CONNECT_TIMEOUT_SECONDS)
        except FileNotFoundError:
            raise StorageError(f"The bucket {self.scheme}://{self.parts[2]} does not exist.") from None
        except Exception as error:
            if not _is_denial(error):  # an object may be readable without permission to list
                raise

    @contextmanager
    def _open_client(self, action: str) -> Iterator[Any]:
        with self._translate_errors(action):
            client = _create_client(self.scheme, os.getpid())
            if (bucket := (self.scheme, self.parts[2])) not in _checked_buckets:
                self._check_bucket(client)
                _checked_buckets.add(bucket)
            yield client

    def _read_entry(self) -> dict[str, Any]:
        """Return the client's description of this path, or an empty dict if nothing is there."""
        with suppress(FileNotFoundError), self._open_client("read") as client:
            return client.info(self.key) if "/" in self.key else {"type": "directory"}
        return {}

    def find_object(self) -> StoredObject | None:
        """Return the object with exactly this name, if there is one."""
        entry = self._read_entry()
        return _to_stored_object(entry) if entry.get("type") == "file" else None

    def list_objects(self, prefix: str = "") -> dict[str, StoredObject]:
        """Return the objects at any depth below this path whose relative name starts with `prefix`, by that name."""
        with self._open_client("list") as client:
            entries = client.find(self.key, prefix=prefix, detail=True)
        return {
            key.removeprefix(f"{self.key}/"): _to_stored_object(entry)
            for key, entry in entries.items()
            if key.startswith(f"{self.key}/{prefix}") and entry["type"] == "file" and not key.endswith("/")
        }

    def download_object(self, stored: StoredObject, destination: Path) -> None:
        """Write `stored`, which is in the same service as this path, to the local file `destination`."""
        with self._open_client("download") as client:
            destination.parent.mkdir(parents=True, exist_ok=True)
            client.get_file(stored.key, str(destination))

    def copy_from(self, source: "Path | BucketPath") -> None:
        """Atomically replace this object with a local file, or with an object of the same service."""
        with self._open_client("write") as client:
            if isinstance(source, BucketPath):
                client.cp_file(source.key, self.key)
            else:
                client.put_file(str(source), self.key)

    def exists(self) -> bool:
        return bool(self._read_entry())

    def is_dir(self) -> bool:
        return self._read_entry().get("type") == "directory"

    def is_file(self) -> bool:
        return self.find_object() is not None

    def iterdir(self) -> Iterator[Self]:
        with suppress(FileNotFoundError), self._open_client("list") as client:
            names = {key.removeprefix(self.key).strip("/") for key in client.ls(self.key, detail=False)}
            return (self / name for name in sorted(names - {"", PENDING}))
        return iter(())

    def glob(self, pattern: str) -> Iterator[Self]:
        first, _, rest = pattern.partition("/")
        for path in self.iterdir():
            if fnmatch.fnmatchcase(path.name, first):
                yield from path.glob(rest) if rest else [path]

    def open(self, mode: str = "r", *, encoding: str | None = None, errors: str | None = None, **kwargs: Any) -> Any:
        """Open a temporary copy for reading, so that no request can fail while the caller reads."""
        if mode not in ("r", "rb"):
            raise ValueError(f"mode must be 'r' or 'rb', not {mode!r}. Write with write_file_atomically.")
        with tempfile.TemporaryDirectory(dir=get_scratch_directory(), ignore_cleanup_errors=True) as directory:
            self.download_object(StoredObject(self.key, ()), path := Path(directory, "object"))
            return path.open(mode, encoding=encoding, errors=errors)

    def read_bytes(self) -> bytes:
        with self._open_client("read") as client:
            return client.cat_file(self.key)

    def read_text(self, encoding: str | None = None, errors: str | None = None) -> str:
        return io.TextIOWrapper(io.BytesIO(self.read_bytes()), encoding or "utf-8", errors).read()

    def write_bytes(self, data: bytes) -> int:
        with self._open_client("write") as client:
            client.pipe_file(self.key, data)
        return len(data)

    def unlink(self, missing_ok: bool = True) -> None:
        """Delete this object. A missing one is never an error, since a retried request may have deleted it."""
        with suppress(FileNotFoundError), self._open_client("delete") as client:
            client.rm_file(self.key)

    def mkdir(self, mode: int | None = None, parents: bool = False, exist_ok: bool = False) -> None:
        """Do nothing: a directory exists as long as an object has its prefix."""

    def rmdir(self) -> None:
        """Do nothing: a directory disappears with its last object."""

    def resolve(self, strict: bool = False) -> Self:
        return self
