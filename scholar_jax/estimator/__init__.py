"""The model as a scikit-learn estimator."""

from scholar_jax.estimator.scholar import Scholar

__all__ = ["Scholar"]
