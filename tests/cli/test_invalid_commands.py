from pathlib import Path

import pytest

from tests.cli.commands import run_expecting_error
from tests.speeches import generate_speeches


@pytest.fixture(autouse=True)
def input_files(empty_working_directory):
    frame = generate_speeches(60)
    frame.assign(code="c" + frame.id, double=2 * frame.year).to_csv("a.csv", index=False)
    Path("latin.csv").write_bytes("text\ncafé crème\n".encode("cp1252"))
    Path("twice.csv").write_text("id,text\nx,wheat\nx,army\n")
    Path("blank.csv").write_text('text\n""\nthe\n')
    Path("one.csv").write_text("text\nwheat and barley\n")
    Path("loop.flags").write_text("--flagfile=loop.flags")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "Did you mean 'train'?"),
        ("train", "--data"),
        ("train a.csv", "'a.csv' is not a flag"),
        ("train --data=a.csv --num_topic=3", "num_topics"),
        ("train --data=a.csv --num_topics=many", "many"),
        ("train --data=a.csv --num_topics=-1", "at least 0"),
        ("train --data=a.csv --learning_rate=nan", "finite"),
        ("train --data=a.csv --recipe=best", "default, paper"),
        ("train --data=b.csv", "'b.csv'"),
        ("train --data=a.csv --test_data=b.csv", "'b.csv'"),
        ("train --flagfile=sotus.flags", "sotu.flags"),
        ("train --flagfile=loop.flags", "includes itself"),
        ("train --flagfile=yahoo.flags", "--data"),
        ("train --data=a.csv --text=txet", "Did you mean 'text'?"),
        ("train --data=a.csv --labels=them", "Did you mean 'theme'?"),
        ("train --data=a.csv --prevalence=bs(yaer,df=4)", "Did you mean 'year'?"),
        ("train --data=a.csv --prevalence=party+(", "formula"),
        ("train --data=a.csv --prevalence=year+double", "'double'"),
        ("train --data=a.csv --covariates=code", "'code' looks like an id"),
        ("train --data=a.csv --covariates=id", "'id' holds the ids"),
        ("train --data=a.csv --labels=text", "'text' holds the text"),
        ("train --data=a.csv --interactions", "needs covariates"),
        ("train --data=a.csv --num_topics=50", "fewer than the 50 topics"),
        ("train --data=a.csv --stop_words_file=none.txt", "none.txt"),
        ("train --data=a.csv --word_vectors=none.txt", "none.txt"),
        ("train --data=a.csv --language=frensh", "Did you mean 'french'?"),
        ("train --data=a.csv --num_devices=99", "num_devices is 99"),
        ("train --data=a.csv --output_dir=a.csv/out", "is a file"),
        ("train --data=a.csv --output_dir=az://bucket/run", "is a URL"),
        ("train --data=a.csv --checkpoint_dir=az://bucket/run", "is a URL"),
        ("train --data=https://localhost/a.csv", "is a URL"),
        ("prepare --data=a.csv --output_dir=az://bucket/corpus", "is a URL"),
        ("infer --data=a.csv --model_dir=az://bucket/run", "is a URL"),
        ("train --data=latin.csv", "latin.csv is not utf-8 text. Give its encoding with --encoding"),
        ("train --data=twice.csv", "The id 'x'"),
        ("train --data=blank.csv", "word"),
        ("train --data=one.csv", "at least 2 documents"),
        ("infer --data=a.csv", "--model_dir is needed"),
        ("infer --data=a.csv --model_dir=none", "no directory none"),
        ("evaluate --data=a.csv --model_dir=.", "no saved model"),
        ("prepare --data=a.csv --text=speech", "no column 'speech'"),
    ],
)
def test_invalid_command_prints_one_line_and_writes_nothing(line, message):
    before = set(Path().rglob("*"))
    assert message in run_expecting_error(*line.split())
    assert set(Path().rglob("*")) == before
