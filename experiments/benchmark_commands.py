"""Every command and public method, cold and warm, with peak memory, on generated text. Linux only.

    python experiments/benchmark_commands.py 30000 [--only commands methods peers] [--cold_only]
    python experiments/benchmark_commands.py --release=DIRECTORY [--repeats=3] [--jobs topics infer report sotu imdb]

With --release, a checkout of another version, the demo's commands and the presets' cold fits run in turn with it. That
takes about 5 minutes.

A command is cold with an empty cache of compiled programs, and warm when run again. A method is cold on its first call
in the process, and warm on its second. Memory is the process's anonymous memory, so a method's includes the documents
and what earlier methods keep. Beyond 50,000 documents the texts repeat. The metadata is random.
"""

import argparse
import compileall
import contextlib
import os
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from benchmark_scale import generate_shard, measure_command
from corpora import print_row

import scholar_jax

MODEL = {"num_topics": 20, "labels": "tone", "covariates": "party", "prevalence": "party + bs(year, df=5)"}
FORMULA = MODEL["prevalence"]
DEMO_COMMANDS = {
    "topics": ("topics", "--model_dir=demo"),
    "infer": ("infer", "--model_dir=demo", "--dataset=sotu"),
    "report": ("report", "--model_dir=demo", "--dataset=sotu"),
    "sotu": ("train", "--flagfile=sotu.flags"),
    "imdb": ("train", "--flagfile=imdb.flags"),
}
Jobs = dict[str, Callable[[], Any]]


def write_documents(path: Path, size: int) -> None:
    generate_shard(path)
    texts, rng = pd.read_parquet(path).text, np.random.default_rng(0)
    speakers = rng.integers(30, size=size)
    frame = pd.DataFrame({"text": texts.take(np.arange(size) % len(texts)).array, "speaker": speakers.astype(str)})
    frame["party"], frame["tone"] = np.where(speakers % 2, "left", "right"), rng.choice(["calm", "angry"], size)
    frame.assign(year=rng.integers(1990, 2020, size)).to_parquet(path, row_group_size=5000)


def print_timing(name: str, seconds: list[float], gigabytes: float) -> None:
    print_row(name, *(*seconds, "")[:2], f"{gigabytes:.2f}")


def time_commands(data: Path, call_count: int) -> None:
    model = f"--model_dir={data.parent / 'train-cold'}"
    for command, *flags in (
        ("prepare",),
        ("train", *(f"--{name}={value}" for name, value in MODEL.items())),
        ("infer", model),
        ("evaluate", model),
        ("topics", model),
        ("effects", model, "--cluster=speaker"),
        ("report", model),
        ("search", "--num_topics=10,20", "--num_seeds=2"),
    ):
        os.environ["XDG_CACHE_HOME"] = str(data.parent / f"{command}-cache")
        runs = []
        for state in ("cold", "warm")[:call_count]:
            output = [] if command == "topics" else [f"--output_dir={data.parent / f'{command}-{state}'}"]
            runs.append(measure_command(command, f"--data={data}", *flags, *output))
        print_timing(f"scholar-jax {command}", [run[0] for run in runs], max(run[2] for run in runs))


def compare_with_release(release: Path, job_names: list[str], repeats: int) -> None:
    """Print each job's minimum wall and CPU seconds. `train` is cold, and the other commands are warm."""
    checkouts = {"release": release.resolve(), "current": Path(scholar_jax.__file__).parent.parent}
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    with tempfile.TemporaryDirectory() as directory:

        def run_command(version: str, cache_name: str, *arguments: str) -> tuple[float, float]:
            os.environ["PYTHONPATH"] = str(checkouts[version])
            os.environ["XDG_CACHE_HOME"] = str(Path(directory, version, cache_name))
            with contextlib.chdir(Path(directory, version)):
                return measure_command(*arguments)[:2]

        for version, checkout in checkouts.items():
            compileall.compile_dir(checkout / "scholar_jax", quiet=1)  # as an installation does
            Path(directory, version).mkdir()
            run_command(version, "cache", *DEMO_COMMANDS["sotu"], "--output_dir=demo")
        print("| command | release s | current s | speed-up | release CPU s | current CPU s | CPU speed-up |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        for name in job_names:
            arguments, runs = DEMO_COMMANDS[name], {version: [] for version in checkouts}
            is_cold = arguments[0] == "train"
            for index, version in product(range(repeats + (not is_cold)), checkouts):  # one more fills the cache
                output = [] if name == "topics" else [f"--output_dir={name}-{index}"]
                cache_name = f"cache-{name}-{index}" if is_cold else "cache"
                runs[version].append(run_command(version, cache_name, *arguments, *output))
            before, after = (np.min(runs[version], axis=0) for version in checkouts)
            cells = np.column_stack([before, after, before / after]).ravel()
            print_row(f"`{' '.join(arguments)}`", *(f"{cell:.2f}" for cell in cells))


def time_jobs(jobs: Jobs, call_count: int) -> None:
    def poll_memory(peaks: list[int], done: threading.Event) -> None:
        while not peaks or not done.wait(0.01):
            peaks.append(int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]))

    for name, job in jobs.items():
        peaks, done, times = list[int](), threading.Event(), list[float]()
        watcher = threading.Thread(target=poll_memory, args=(peaks, done), daemon=True)
        watcher.start()
        for _ in range(call_count):
            start_time = time.perf_counter()
            job()
            times.append(time.perf_counter() - start_time)
        done.set()
        watcher.join()
        print_timing(name, times, max(peaks) * 1024 / 1e9)


def time_methods(data: Path, call_count: int) -> None:
    from scholar_jax import Scholar

    frame, model, saved = pd.read_parquet(data), Scholar(**MODEL, verbose=False), data.parent / "saved"
    method_names = ("transform", "predict", "predict_proba", "perplexity", "score")
    method_names += ("representative_documents", "topic_correlations")
    jobs: Jobs = {"fit": lambda: model.fit(frame)}
    jobs |= {name: lambda name=name: getattr(model, name)(frame) for name in method_names}
    jobs |= {name: getattr(model, name) for name in ("topics", "covariate_words", "topic_wording")}
    jobs |= {
        "predict_covariate": lambda: model.predict_covariate(frame, "party"),
        "word_probabilities, of at most 30,000": lambda: model.word_probabilities(frame[:30_000]),
        "effects": lambda: model.effects(frame, FORMULA, "speaker"),
        "effects, with no refit": lambda: model.effects(frame, FORMULA, "speaker", refit=False),
        "report": lambda: model.report(frame, data.parent / "report.html"),
        "plot.topics": lambda: model.plot.topics().savefig(data.parent / "topics.png"),
        "save": lambda: model.save(saved),
        "load": lambda: Scholar.load(saved),
        "search": lambda: Scholar(verbose=False).search(frame, [10, 20], num_seeds=2),
        "fit, with no metadata": lambda: Scholar(verbose=False).fit(frame),
    }
    time_jobs({f"Scholar.{name}": job for name, job in jobs.items()}, call_count)


def time_peers(data: Path, sweeps: int) -> None:
    import statsmodels.formula.api as formulas
    from peers import fit_tomotopy_lda
    from sklearn.feature_extraction.text import CountVectorizer

    frame, results = pd.read_parquet(data), dict[str, Any]()
    counter = CountVectorizer(stop_words="english", max_features=5000)

    def fit_regressions() -> None:
        covariance_options = {"cov_type": "cluster", "cov_kwds": {"groups": frame.speaker.astype(int)}}
        for share in results["shares"].T:
            formulas.ols(f"share ~ {FORMULA}", frame.assign(share=share)).fit(**covariance_options).conf_int()

    jobs: Jobs = {
        "`CountVectorizer`, for `prepare`": lambda: results.update(counts=counter.fit_transform(frame.text)),
        f"tomotopy's LDA on counts, {sweeps} sweeps, for `fit`": lambda: results.update(
            lda=fit_tomotopy_lda(results["counts"], MODEL["num_topics"], sweeps)
        ),
        "tomotopy's `infer` on counts, for `transform`": lambda: results.update(
            shares=results["lda"].infer(results["counts"])
        ),
        "statsmodels on given shares, for `effects`": fit_regressions,
    }
    time_jobs(jobs, call_count=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("documents", type=int, nargs="?", default=30_000)
    parser.add_argument("--release", type=Path, help="the checkout to compare the demo's commands with")
    parser.add_argument("--jobs", nargs="+", choices=DEMO_COMMANDS, default=list(DEMO_COMMANDS), help="with --release")
    parser.add_argument("--repeats", type=int, default=3, help="with --release")
    parts = ["commands", "methods", "peers"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sweeps", type=int, default=200, help="of tomotopy's training")
    parser.add_argument("--cold_only", dest="calls", action="store_const", const=1, default=2)
    options = parser.parse_args()
    if options.release:
        compare_with_release(options.release, options.jobs, options.repeats)
        return
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as directory:
        write_documents(data := Path(directory, "documents.parquet"), options.documents)
        print(f"| {options.documents:,} documents | cold s | warm s | peak GB |\n|---|--:|--:|--:|")
        if "commands" in options.only:
            time_commands(data, options.calls)
        if "methods" in options.only:
            time_methods(data, options.calls)
        if "peers" in options.only:
            time_peers(data, options.sweeps)


if __name__ == "__main__":
    main()
