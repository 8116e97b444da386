"""JAX configuration for the whole suite. It must be set before the first array is created."""

import os

import jax

from scholar_jax.distributed import devices as parallel

# Tests of several devices need the CPU's virtual ones, and each worker would take most of a GPU's memory.
jax.config.update("jax_platforms", os.environ.setdefault("JAX_PLATFORMS", "cpu"))
jax.config.update("jax_num_cpu_devices", 4)

# The tests' models are tiny, so optimized compilation takes longer than running them. Subprocesses inherit the flags,
# except in cli/test_processes.py, which compiles as users do.
_CHEAP_COMPILATION = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
    *["--xla_cpu_use_fusion_emitters=false"] * (jax.__version_info__ < (0, 11)),  # XLA aborts on an unknown flag
]
os.environ["XLA_FLAGS"] = " ".join([*_CHEAP_COMPILATION, *os.environ.get("XLA_FLAGS", "").split()])
parallel.CPU_OPTIONS["xla_backend_optimization_level"] = 0
