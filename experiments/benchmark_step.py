"""A step under --recipe=paper, and a first fit under the default recipe, beside a dense PyTorch step.

    python experiments/benchmark_step.py [--device=cuda] [--corpora imdb 20ng] [--rounds=3]

The baseline is the paper's step, dense and eager. Runs of ours and of the baseline alternate, and the
medians are shown. A first fit runs in a new process with no cache, and includes its start and all compilation.
"""

import argparse
import os
import time
from typing import Any

import numpy as np
from corpora import BENCHMARKS, load_corpora, make_corpus_settings, print_row
from processes import call_in_new_process

BATCH_SIZE, EPOCHS = 200, 200


def time_dense_step(counts: Any, topics: int, device: str) -> float:
    """Return the seconds per step on `counts`, including batching."""
    import torch
    from torch import nn

    documents, words = counts.shape
    encoder = [nn.Linear(words, 300, bias=False), nn.Softplus(), nn.Dropout(0.2), nn.Linear(300, 2 * topics)]
    decoder = [nn.Dropout(0.2), nn.Softmax(1), nn.Linear(topics, words)]
    parts = nn.Sequential(*encoder, nn.BatchNorm1d(2 * topics)), nn.Sequential(*decoder), nn.BatchNorm1d(words)
    optimizer = torch.optim.Adam(nn.ModuleList(parts).to(device).parameters(), 0.002, betas=(0.99, 0.999))
    encode, decode, batchnorm, times = *parts, []
    for rows in np.random.default_rng(0).integers(documents, size=(300, BATCH_SIZE)):
        times.append(time.perf_counter())
        batch = torch.as_tensor(counts[rows].toarray(), device=device)
        mean, log_var = encode(batch).chunk(2, 1)
        logits = decode(mean + torch.randn_like(mean) * (log_var / 2).exp())
        mixed = (batchnorm(logits).softmax(1) + logits.softmax(1)) / 2
        loss = (mean**2 + log_var.exp() - log_var).sum() / 2 - (batch * (mixed + 1e-10).log()).sum()
        optimizer.zero_grad()
        (loss / BATCH_SIZE).backward()
        optimizer.step()
        loss.item()
    return float(np.diff(times[100:]).mean())


def time_fit(corpus: Any, settings: Any) -> tuple[float, float]:
    """Return the seconds for the fit, and per compiled step of its first stage, including batching."""
    from scholar_jax.workflows.fitting import fit_model

    events, start_time = [], time.perf_counter()
    fit_model(
        corpus,
        settings,
        on_progress=lambda progress: events.append((progress.stage, progress.step, time.perf_counter())),
    )
    steps, times = np.array([event[1:] for event in events if event[0] == "training"]).T
    return time.perf_counter() - start_time, (times[-1] - times[0]) / (steps[-1] - steps[0])


def time_corpus_fit(name: str, **changes: Any) -> tuple[float, float]:
    return time_fit(load_corpora(name)[0], make_corpus_settings(name, **changes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--corpora", nargs="+", default=list(BENCHMARKS), choices=BENCHMARKS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ |= {"JAX_PLATFORMS": options.device, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    print_row("corpus", "dense step, ms", "our step, ms", "faster", "200 dense epochs, s", "our first fit, s", "faster")
    for name in options.corpora:
        counts = load_corpora(name)[0].counts.take(slice(None))
        steps = -(-counts.shape[0] // BATCH_SIZE)
        rounds = [
            (
                call_in_new_process(time_dense_step, counts, BENCHMARKS[name]["num_topics"], options.device),
                call_in_new_process(time_corpus_fit, name, recipe="paper", epochs=1200 // steps)[1],
                call_in_new_process(time_corpus_fit, name)[0],
            )
            for _ in range(options.rounds)
        ]
        dense, step, first = np.median(rounds, axis=0)
        dense_total = EPOCHS * steps * dense
        print_row(
            name, 1e3 * dense, 1e3 * step, f"{dense / step:.1f}×", dense_total, first, f"{dense_total / first:.0f}×"
        )


if __name__ == "__main__":
    main()
