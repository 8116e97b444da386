"""Helpers that run commands in this process and read their outputs."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pandas as pd

from scholar_jax.cli.main import run
from tests.speeches import QUICK

SETTINGS = (
    *(f"--{name}={value}" for name, value in QUICK.items()),
    *("--noreport", "--text=speech", "--labels=theme", "--covariates=party", "--prevalence=bs(day, df=4) + elected"),
)


class Result(NamedTuple):
    status: int
    out: str
    err: str


def run_command(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        return Result(run(arguments), out.getvalue(), err.getvalue())


def run_successfully(*arguments):
    result = run_command(*arguments)
    assert result.status == 0, result.err
    return result


def run_expecting_error(*arguments):
    """Run a command that must fail, and return its one-line error message."""
    status, out, err = run_command(*arguments)
    errors = err[err.find("error: ") :]
    assert (status, out, errors.count("\n")) == (1, "", 1), err
    assert errors.startswith("error: ") and len(errors) < 500
    return errors


def read_shares(directory, name="doc_topics"):
    return pd.read_parquet(directory / f"{name}.parquet").filter(regex=r"^topic_\d+$").to_numpy()


def read_directory_contents(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
