"""Final metrics on 1 to 4 CPU devices and on two hosts of two, beside those of other seeds.

python experiments/device_counts.py [--flag of train ...]
"""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd
from corpora import print_row
from processes import TRAIN, Process, start_hosts

from scholar_jax.data.datasets import dataset_paths

METRICS = ("perplexity", "completion_perplexity", "npmi", "accuracy")


def print_training_metrics(directory: Path, name: str, seed: int, devices: int, num_hosts: int = 1) -> None:
    output = Path(tempfile.mkdtemp(dir=directory))
    command = [
        *TRAIN,
        f"--data={directory}/train.parquet",
        f"--test_data={directory}/test.parquet",
        f"--output_dir={output}",
    ]
    command += ["--labels=party", "--vocab_size=1000", "--noreport", f"--seed={seed}", f"--num_devices={devices}"]
    command += sys.argv[1:]
    if num_hosts > 1:
        with start_hosts(*num_hosts * [command], devices=devices // num_hosts) as processes:
            status, text = [process.finish() for process in processes][0]  # noqa: RUF015 (it waits for all)
    else:
        with Process(command, devices) as process:
            status, text = process.finish()
    assert status == 0, text
    metrics = json.loads((output / "metrics.json").read_text())["test"]
    print_row(name, seed, *(f"{metrics[key]:.5g}" for key in METRICS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        directory, passages = Path(name), pd.read_parquet(dataset_paths("sotu")[0])
        (test := passages.sample(frac=0.2, random_state=0)).to_parquet(directory / "test.parquet")
        passages.drop(test.index).to_parquet(directory / "train.parquet")
        print_row("devices", "seed", *METRICS)
        for seed in range(4):
            print_training_metrics(directory, "1", seed, 1)
        for devices in 2, 3, 4:
            print_training_metrics(directory, str(devices), 0, devices)
        print_training_metrics(directory, "2 hosts of 2", 0, 4, num_hosts=2)
