"""Changing a value that a custom part reads changes the run identity and recompiles the step."""

import dataclasses
import subprocess
import sys
import types
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from scholar_jax import Scholar
from scholar_jax.model import Parts
from scholar_jax.training.custom_code import compute_code_digest
from tests.speeches import generate_speeches

PENALTY = 1.0


def add_constant_penalty(*_):
    return jnp.asarray(PENALTY)


def close_over(value):
    return lambda: value


@dataclasses.dataclass
class Scale:
    factor: float

    def __call__(self, x):
        return self.factor * x


def define_function(source, value):
    config = types.ModuleType("user_config")
    config.weight = value
    namespace = {"__name__": "user_module", "WEIGHT": value, "config": config}
    exec(source, namespace)
    return namespace["part"]


@pytest.mark.parametrize(
    "make_part",
    [
        lambda x: lambda *, weight=x: weight,
        lambda x: close_over(np.float32(x)),
        lambda x: close_over(jnp.full(3, x)),
        lambda x: close_over(jax.random.key(x)),
        lambda x: close_over({"outer": [{"weight": x}]}),
        lambda x: close_over({x, 5}),
        lambda x: close_over(types.SimpleNamespace(weight=x)),
        lambda x: jax.jit(close_over(x)),
        lambda x: partial(close_over, value=[x]),
        lambda x: Scale(x),
        lambda x: Scale(x).__call__,
        lambda x: optax.adam(optax.cosine_decay_schedule(0.1, x)),
        lambda x: optax.inject_hyperparams(optax.sgd)(learning_rate=x),
        partial(define_function, "def part(): return WEIGHT"),
        partial(define_function, "def part(): return config.weight"),
        partial(define_function, "def helper(n): return helper(n - 1) if n else WEIGHT\ndef part(): return helper(2)"),
    ],
)
def test_digest_depends_on_values_that_part_reads(make_part):
    assert compute_code_digest(make_part(1)) == compute_code_digest(make_part(1)) != compute_code_digest(make_part(2))


def test_digest_is_equal_across_processes(request):
    script = (
        "import optax; from scholar_jax.training.custom_code import compute_code_digest\n"
        "print(compute_code_digest((lambda x: x in {'a', 'b', 'c'}, optax.adamw(0.1))))"
    )
    command = [sys.executable, "-c", script]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, cwd=request.config.rootpath) for _ in range(2)]
    first, second = (process.communicate()[0] for process in processes)
    assert first == second != b""


def test_fit_recompiles_after_global_changes(monkeypatch):
    model = Scholar(num_topics=2, epochs=1, start="random", parts=Parts(loss_terms=(add_constant_penalty,)))
    before = model.fit(generate_speeches(20)).fitted_.history[0]["penalties"]
    monkeypatch.setitem(globals(), "PENALTY", 101.0)
    assert model.fit(generate_speeches(20)).fitted_.history[0]["penalties"] == pytest.approx(before + 100)
