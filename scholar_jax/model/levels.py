"""Products with a category's indicators that skip their zeros."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jax import Array, lax


@struct.dataclass
class Levels:
    """One categorical covariate of a batch as indices. Its columns of `batch.covariates` hold the indicators."""

    level: Any  # (documents,), and the number of levels where it is missing
    frequencies: tuple[float, ...] = struct.field(pytree_node=False)  # by which the indicators are centred
    start: int = struct.field(pytree_node=False)  # its first column
    capacity: int = struct.field(pytree_node=False)  # the most documents of one level in a batch

    @property
    def span(self) -> tuple[int, int]:
        return self.start, self.start + len(self.frequencies)

    def _gather_rows(self, values: Array, *indices: Array) -> Array:
        """Return each document's row of `values`, which is 0 if its level is missing."""
        return values.at[self.level, *indices].get(mode="fill", fill_value=0)

    def _average_levels(self, weights: Array) -> Array:
        return jnp.tensordot(jnp.array(self.frequencies), weights, 1)

    def multiply(self, weights: Array) -> Array:
        """Return c @ `weights`, (covariates, words), over this covariate's columns."""
        weights, is_known = weights[slice(*self.span)], self.level[:, None] < len(self.frequencies)
        return self._gather_rows(weights) - is_known * self._average_levels(weights)

    def compute_interactions(self, shares: Array, weights: Array) -> Array:
        """Return (`shares` ⊗ c) @ `weights`, (topics, covariates, words), with one product for each level."""
        num_levels = len(self.frequencies)
        # The barriers keep XLA from folding the transposition into the products, which then take longer.
        weights = lax.optimization_barrier(weights[:, slice(*self.span)].swapaxes(0, 1))
        is_member = self.level[:, None] == jnp.arange(num_levels)
        rank_in_level = jnp.where(is_member, is_member.cumsum(axis=0) - 1, 0).sum(axis=1)
        grouped = (
            jnp.zeros((num_levels, self.capacity, shares.shape[1]))
            .at[self.level, rank_in_level]
            .set(shares, mode="drop")
        )
        average = lax.optimization_barrier(self._average_levels(weights))
        return (
            self._gather_rows(grouped @ weights, rank_in_level)
            - ((self.level[:, None] < num_levels) * shares) @ average
        )
