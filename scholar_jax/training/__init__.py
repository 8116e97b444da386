"""Training: the pure `init` and `step`, and the loop that runs them."""

from scholar_jax.training.step import TrainState, init, step

__all__ = ["TrainState", "init", "step"]
