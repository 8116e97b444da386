import dataclasses
import importlib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scholar_jax.cli.commands import train
from scholar_jax.cli.flags import Flags, format_flag_file
from scholar_jax.cli.main import COMMANDS
from scholar_jax.config.settings import Settings
from tests.cli.commands import run_successfully


def parse(*arguments):
    return Flags.parse(train.SECTIONS, arguments)


@pytest.mark.parametrize(("name", "topics", "words"), [("imdb", 50, 5000), ("20ng", 20, 2000), ("yahoo", 250, 5000)])
def test_presets_match_paper_settings(name, topics, words):
    expected = Settings(tokenizer="paper", num_topics=topics, vocab_size=words)
    assert parse(f"--flagfile={name}.flags").get(Settings) == expected


def test_later_flags_override_earlier_flags():
    given = parse("--num_topics=7", "--flagfile", "sotu.flags", "--data=a.csv", "--covariates=", "--vocab_size=9").given
    assert (given["num_topics"], given["covariates"], given["vocab_size"]) == (20, (), 9)
    assert "dataset" not in given


def test_local_flagfile_takes_precedence_over_preset():
    Path("sotu.flags").write_bytes(b'\xef\xbb\xbf# mine\r\n--prevalence="a + b"\r\n--nobackground\r\n')
    assert parse("--flagfile=sotu.flags").given == {"prevalence": "a + b", "background": False}


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.text(min_size=1), st.lists(st.text(" ,\"'#=\\\n\té-a", min_size=1), max_size=3))
def test_flagfile_round_trips_any_value(text, words):
    values = {"text": text, "stop_words": tuple(words), "stem": True, "alpha": (0.1, 1e-9)}
    Path("run.flags").write_text(format_flag_file(values), encoding="utf-8")
    assert parse("--flagfile=run.flags").given == values


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_every_flag(command):
    shown = run_successfully(command, "--help").out.replace("[no]", "")
    for section in importlib.import_module(f"scholar_jax.cli.commands.{command}").SECTIONS:
        assert all(f"  --{field.name}" in shown for field in dataclasses.fields(section))
    assert f"  {command} " in run_successfully().out
