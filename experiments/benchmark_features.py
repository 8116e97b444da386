"""Time each feature through Python and through its command, beside a fit, as the corpus grows. Linux only.

    python experiments/benchmark_features.py [--sizes 300 30000 300000] [--features report merge] [--only python]

The documents are generated and short, with footers, copies and clusters. One model of each size is fitted and reused.
Each cell is one call, in seconds, with its counting and compilation; a command also starts Python. At 300,000
documents, all features take about 10 minutes through Python and as long through the commands.
"""

import argparse
import copy
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import chdir
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from benchmark_scale import STOP_WORDS, measure_command
from corpora import print_row

from scholar_jax import Scholar
from scholar_jax.config.settings import Settings
from scholar_jax.data.copies import find_copy_groups
from scholar_jax.data.corpus import build_corpus
from scholar_jax.io.tables import read_batches

NUM_TOPICS, VOCAB_SIZE, MEAN_LENGTH = 20, 20_000, 50
FOOTER = "\nSent by the Office of Public Affairs. To stop these messages, reply to this one or write to the office."
FORMULA = "party + bs(year, df=5)"
DATA, MODEL = "--data=documents.parquet", "--model_dir=model"
SUFFIXES = ("csv", "jsonl", "xlsx", "dta", "sav")


class Feature(NamedTuple):
    call: Callable[[], Any]
    command: tuple[str, ...] = ()
    prepare: Callable[[], Any] = lambda: None  # not timed


def generate_documents(size: int, seed: int) -> pd.DataFrame:
    """Generate texts of two topics each. A fifth have a footer, and one in 50 is a near copy of another."""
    rng, letters = np.random.default_rng(seed), np.random.default_rng(1700).integers(97, 123, (VOCAB_SIZE, 7), np.uint8)
    lexicon = np.array([*(row.tobytes().decode() for row in letters), *STOP_WORDS], object)
    lengths, speakers = 5 + rng.poisson(MEAN_LENGTH - 5, size), rng.integers(max(30, size // 300), size=size)
    zipf = 1 / (np.arange(VOCAB_SIZE // NUM_TOPICS) + 5)
    ranks, rows = rng.choice(len(zipf), lengths.sum(), p=zipf / zipf.sum()), np.repeat(np.arange(size), lengths)
    topics = np.column_stack([rng.integers(NUM_TOPICS, size=size), rng.integers(NUM_TOPICS - 5 * (speakers % 2))])
    words = ranks * NUM_TOPICS + topics[rows, (rng.random(len(rows)) < 0.3).astype(int)]
    words = np.where(rng.random(len(rows)) < 0.35, VOCAB_SIZE + ranks % len(STOP_WORDS), words)
    texts = [" ".join(tokens) for tokens in np.split(lexicon[words], lengths.cumsum()[:-1])]
    texts = [text + FOOTER * (row % 5 == 0) for row, text in enumerate(texts)]
    texts[1::50] = [f"{text} {lexicon[0]}" for text in texts[2::50]]
    columns = {"text": texts, "speaker": [f"speaker {x}" for x in speakers], "year": rng.integers(1990, 2020, size)}
    return pd.DataFrame(columns | {"party": np.where(speakers % 2, "left", "right")})


def write_documents(frame: pd.DataFrame, path: Path) -> None:
    if path.exists():
        return
    if path.suffix in (".dta", ".sav"):
        import pyreadstat

        getattr(pyreadstat, f"write_{path.suffix[1:]}")(frame, str(path))
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        (frame.to_csv if path.suffix == ".csv" else frame.to_excel)(path, index=False)


def read_table(path: Path) -> list:
    return list(read_batches(path, Settings()))


def make_features(size: int) -> dict[str, Feature]:
    """Write the inputs for `size` documents to the working directory, and return the features by name."""
    frame, new_frame = generate_documents(size, seed=1701), generate_documents(max(size // 4, 100), seed=1702)
    frame.to_parquet("documents.parquet")
    new_frame.to_parquet("new.parquet")
    model = Scholar(num_topics=NUM_TOPICS, verbose=False)
    get_corpus = cache(lambda: build_corpus(frame, Settings())[0])

    @cache
    def write_keywords() -> None:
        words = model.topics(3).query("active")["words"][:3].str.replace(" ", ", ")
        Path("keywords.yaml").write_text("".join(f"name{x}: [{line}]\n" for x, line in words.items()))

    features = {
        "fit": Feature(lambda: model.fit(frame).save("model"), ("train", DATA, f"--num_topics={NUM_TOPICS}")),
        "counting": Feature(
            lambda: build_corpus(frame, Settings(remove_boilerplate=False)),
            ("prepare", DATA, "--noremove_boilerplate"),
        ),
        "boilerplate": Feature(lambda: build_corpus(frame, Settings()), ("prepare", DATA)),
        "copies": Feature(lambda: find_copy_groups(get_corpus().counts), (), get_corpus),
        "transform": Feature(lambda: model.transform(frame), ("infer", MODEL, DATA)),
        "attribute_tokens": Feature(lambda: model.attribute_tokens(frame)),
        "effects": Feature(
            lambda: model.effects(frame, FORMULA, "speaker"),
            ("effects", MODEL, DATA, f"--formula={FORMULA}", "--cluster=speaker"),
        ),
        "effects_chosen_clusters": Feature(
            lambda: model.effects(frame, FORMULA), ("effects", MODEL, DATA, f"--formula={FORMULA}")
        ),
        "compare_wording": Feature(
            lambda: model.compare_wording(frame, "party", "speaker"),
            ("topics", MODEL, DATA, "--wording=party", "--cluster=speaker"),
        ),
        "robustness_3_refits": Feature(
            lambda: model.check_effect_robustness(frame, "party", "speaker", num_seeds=1),
            ("effects", MODEL, DATA, "--formula=party", "--cluster=speaker", "--robustness", "--num_seeds=1"),
        ),
        "intrusion": Feature(lambda: model.make_intrusion_tasks(frame), ("validate", MODEL, DATA)),
        "keywords": Feature(
            lambda: Scholar(num_topics=NUM_TOPICS, keywords="keywords.yaml", verbose=False).fit(frame).keyword_table(),
            ("train", DATA, f"--num_topics={NUM_TOPICS}", "--keywords=keywords.yaml"),
            write_keywords,
        ),
        "merge": Feature(lambda: copy.copy(model).merge_topics(frame, [0, 1]), ("edit", MODEL, DATA, "--merge=0,1")),
        "split": Feature(lambda: copy.copy(model).split_topic(frame, 0), ("edit", MODEL, DATA, "--split=0")),
        "drop": Feature(lambda: copy.copy(model).drop_topics(frame, 0), ("edit", MODEL, DATA, "--drop=0")),
        "partial_fit": Feature(
            lambda: copy.copy(model).partial_fit(new_frame, num_new_topics=1),
            ("update", MODEL, "--data=new.parquet", "--num_new_topics=1"),
        ),
        "align_topics": Feature(
            lambda: model.align_topics("model", frame), ("align", MODEL, DATA, "--other_model_dir=model")
        ),
        "report": Feature(
            lambda: model.report(frame, "report.html", formula=FORMULA),
            ("report", MODEL, DATA, f"--formula={FORMULA}"),
        ),
    }
    for suffix in SUFFIXES:
        path = Path(f"documents.{suffix}")
        features[suffix] = Feature(
            partial(read_table, path), ("infer", MODEL, f"--data={path}"), partial(write_documents, frame, path)
        )
    return features


def measure_call(call: Callable[[], Any]) -> tuple[float, float]:
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    call()
    return time.perf_counter() - start_time, time.process_time() - start_cpu_time


def time_features(size: int, names: list[str] | None, interfaces: list[str]) -> None:
    features = make_features(size)
    if unknown := set(names or ()) - features.keys():
        raise SystemExit(f"--features has the unknown names {sorted(unknown)}. Choose from {list(features)}.")
    print(f"\n| {size:,} documents | Python s | CPU s | command s | CPU s | peak GB |\n|---|--:|--:|--:|--:|--:|")
    for name in dict.fromkeys(["fit", *(names or features)]):
        (call, command, prepare), python_cells, command_cells = features[name], [""] * 2, [""] * 3
        prepare()
        if "python" in interfaces or name == "fit":
            python_cells = [f"{seconds:.2f}" for seconds in measure_call(call)]
        if "commands" in interfaces and command and (not names or name in names):
            output = [] if command[0] == "topics" else [f"--output_dir=output-{name}"]
            command_cells = [f"{value:.2f}" for value in measure_command(*command, *output)]
        print_row(name, *python_cells, *command_cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[300, 30_000, 300_000])
    parser.add_argument("--features", nargs="+", help="names of rows; by default all")
    parser.add_argument("--only", nargs="+", choices=["python", "commands"], default=["python", "commands"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            os.environ["XDG_CACHE_HOME"] = str(Path(directory, "cache"))
            time_features(size, options.features, options.only)


if __name__ == "__main__":
    main()
