"""Keyword topics on the embedded State of the Union passages."""

import pandas as pd
import pytest

from scholar_jax import Scholar, ScholarError, ScholarWarning
from scholar_jax.analysis.keywords import build_keyword_table
from scholar_jax.cli.main import run
from scholar_jax.data.datasets import dataset_paths

CODEBOOK = "immigration: [immigra*, border]\nhockey: [puck, goalie]\nhealth: [medicare, health care]\n"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keywords")
    (directory / "codebook.yaml").write_text(CODEBOOK)
    flags = ["--dataset=sotu", "--num_topics=12", "--vocab_size=1000", "--epochs=10", "--noreport", "--labels=party"]
    assert run(["train", *flags, f"--keywords={directory / 'codebook.yaml'}", f"--output_dir={directory}"]) == 0
    (directory / "codebook.yaml").unlink()
    return directory


def test_keyword_topics_are_first_and_match_concepts(directory):
    topics, texts = pd.read_csv(directory / "topics.csv"), pd.read_parquet(dataset_paths("sotu")[0]).text
    assert topics.name[:3].tolist() == ["immigration", "hockey", "health"]
    shares, mentions = pd.read_csv(directory / "doc_topics.csv").topic_0, texts.str.contains("[Ii]mmigra")
    assert shares[mentions].mean() > 8 * shares[~mentions].mean()
    assert topics.share[0] < 0.07
    new = Scholar.load(directory).transform(["Doctors and patients want cheaper insurance coverage for prescriptions."])
    assert new.argmax() == 2


def test_absent_concept_is_inactive(directory):
    topics = pd.read_csv(directory / "topics.csv")
    assert topics.active[:3].tolist() == [True, False, True] and topics.share[1] == 0


def test_keyword_table_has_counts_ranks_and_suggestions(directory):
    table, texts = pd.read_csv(directory / "keywords.csv"), pd.read_parquet(dataset_paths("sotu")[0]).text
    given = table[~table.suggested].set_index("keyword")
    assert given["count"]["medicare"] == texts.str.count(r"(?i)\bmedicare\b").sum()
    assert given["count"]["puck"] == 0 and given["rank"]["health care"] <= 10
    assert {"insurance", "health", "coverage"} & set(table.query("suggested and name == 'health'").keyword)
    assert len(build_keyword_table(Scholar.load(directory).fitted_)) == len(table)


def test_run_flags_embed_keywords(directory):
    assert "immigration=immigra*|border" in (directory / "run.flags").read_text()


def test_absent_keywords_and_too_few_topics_are_reported():
    texts = ["apple pear", "plum quince"] * 5
    with pytest.raises(ScholarError, match="include the 3 keyword topics"):
        Scholar(num_topics=2, keywords={"a": "apple", "b": "pear", "c": "plum"}).fit(texts)
    with pytest.raises(ScholarError, match=r"No keyword occurs.*'zebra'"):
        Scholar(keywords={"a": ["zebra"]}).fit(texts)
    with pytest.warns(ScholarWarning, match="do not occur.*'zebra'"):
        Scholar(num_topics=2, epochs=1, keywords={"a": ["apple", "zebra"]}).fit(texts)
