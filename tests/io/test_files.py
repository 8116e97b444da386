import os
import subprocess
import sys
from pathlib import Path

import pytest

from scholar_jax.io import files
from scholar_jax.io.files import restore_directory, write_directory_atomically, write_file_atomically


def write_directory(path, name):
    with write_directory_atomically(path) as temporary_path:
        (temporary_path / name).write_text(name)


def list_entries(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*"))


@pytest.mark.parametrize("can_exchange", [True, False])
def test_atomic_directory_replaces_only_on_success(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(files, "_exchange_paths", lambda *_: False)
    write_directory(tmp_path / "model", "old")
    with pytest.raises(KeyboardInterrupt), write_directory_atomically(tmp_path / "model") as temporary_path:
        (temporary_path / "half").touch()
        raise KeyboardInterrupt
    assert list_entries(tmp_path) == ["model", "model/old"]
    write_directory(tmp_path / "model", "new")
    assert list_entries(tmp_path) == ["model", "model/new"]


def test_restore_directory_undoes_interrupted_replacement(tmp_path):
    write_directory(tmp_path / "model", "old")
    (tmp_path / "model").rename(tmp_path / ".previous-model")
    restore_directory(tmp_path / "model")
    assert list_entries(tmp_path) == ["model", "model/old"]


def test_atomic_file_replaces_only_on_success(tmp_path):
    path: Path = tmp_path / "new" / "table.csv"
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_text("old")
    with pytest.raises(OSError, match="full"), write_file_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        raise OSError("full")
    assert (list_entries(tmp_path), path.read_text()) == (["new", "new/table.csv"], "old")


@pytest.mark.skipif(os.name != "posix", reason="abandoned temporary paths are not removed on Windows")
def test_write_removes_temporary_paths_of_dead_processes_only(tmp_path):
    script = (
        "import os, sys; from scholar_jax.io.files import *\nwith write_directory_atomically(sys.argv[1]): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "corpus"], check=True)
    assert len(list_entries(tmp_path)) == 1
    with write_file_atomically(tmp_path / "table.csv") as temporary_path:
        temporary_path.write_text("under way")
        write_directory(tmp_path / "corpus", "new")
    assert list_entries(tmp_path) == ["corpus", "corpus/new", "table.csv"]
