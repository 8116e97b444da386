"""A batch of word counts and its product with a matrix: the one part of the model that differs by platform."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array, lax
from jax.experimental.sparse import BCSR

from scholar_jax.model.constants import MIN_DIVISOR

VECTOR_WIDTH = 8  # the CPU's sparse kernel runs at half speed on a narrow matrix of any other multiple
_CHUNK_CELLS = 1024  # the rows gathered for this many stored counts stay in the CPU's cache
_MAX_GATHERED_VALUES = 2**27  # on an accelerator
_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Csr(NamedTuple):
    """Compressed rows. `data` and `indices` may be padded with zeros beyond `indptr[-1]`."""

    data: Array
    indices: Array
    indptr: Array


def get_varying_axes(array: Array) -> frozenset[str]:
    """Return the mesh axes over which `jax.shard_map` tracks `array` as varying. It is empty anywhere else."""
    return jax.typeof(array).manual_axis_type.varying


def cast_to_varying(array: Array, reference: Array) -> Array:
    """Mark `array` as varying over the mesh axes of `reference`, which a custom VJP does not do by itself."""
    axes = tuple(get_varying_axes(reference) - get_varying_axes(array))
    return lax.pcast(array, axes, to="varying") if axes else array


def is_on_cpu() -> bool:
    """Return whether the default device is a CPU, for which loops take smaller chunks."""
    return jax.default_backend() == "cpu"


def _get_coordinates(csr: Csr) -> tuple[Array, Array]:
    """Return the row and the column of each stored value."""
    rows = jnp.zeros(len(csr.indices), jnp.int32).at[csr.indptr[1:-1]].add(1, mode="drop").cumsum()
    return rows, csr.indices


def _multiply_in_chunks(csr: Csr, matrix: Array) -> Array:
    """Return `csr @ matrix` by gathers and scatters, whose temporaries have at most `_MAX_GATHERED_VALUES` values."""
    size = max(_MAX_GATHERED_VALUES // matrix.shape[1], 1)
    chunks = [jnp.pad(x, (0, -len(x) % size)).reshape(-1, size) for x in (csr.data, *_get_coordinates(csr))]

    def add_chunk(total: Array, chunk: list[Array]) -> tuple[Array, None]:
        data, rows, columns = chunk
        return total.at[rows].add(data[:, None] * matrix.at[columns].get(**_IN_BOUNDS), **_IN_BOUNDS), None

    return lax.scan(add_chunk, jnp.zeros((len(csr.indptr) - 1, matrix.shape[1]), matrix.dtype), chunks)[0]


@jax.custom_batching.custom_vmap
def _multiply_with_kernel(csr: Csr, matrix: Array) -> Array:
    """Return `csr @ matrix` from the native kernel, whose own derivative is wrong under `jax.shard_map`."""
    width = matrix.shape[1]
    if not is_on_cpu() and len(csr.data) * width > _MAX_GATHERED_VALUES:
        return _multiply_in_chunks(csr, matrix)
    if width < 32 * VECTOR_WIDTH:
        matrix = jnp.pad(matrix, ((0, 0), (0, -width % VECTOR_WIDTH)))
    sparse = BCSR((csr.data.astype(matrix.dtype), csr.indices, csr.indptr), shape=(len(csr.indptr) - 1, len(matrix)))
    return (sparse @ matrix)[:, :width]


@_multiply_with_kernel.def_vmap
def _multiply_batched(size: int, is_batched: list, csr: Csr, matrix: Array) -> tuple[Array, bool]:
    """Keep the native kernel under `jax.vmap`, where JAX's own rule would take a gather and a scatter."""
    if not any(is_batched[0]):
        product = _multiply_with_kernel(csr, matrix.swapaxes(0, 1).reshape(matrix.shape[1], -1))
        return product.reshape(len(product), size, -1).swapaxes(0, 1), True

    def multiply_one(index: Array) -> Array:
        return _multiply_with_kernel(
            *jax.tree.map(lambda x, batched: x[index] if batched else x, [csr, matrix], is_batched)
        )

    return lax.map(multiply_one, jnp.arange(size)), True


@jax.custom_jvp
def _multiply(csr: Csr, matrix: Array) -> Array:
    return cast_to_varying(cast_to_varying(_multiply_with_kernel(csr, matrix), csr.data), matrix)


@_multiply.defjvp
def _multiply_jvp(primals: tuple[Csr, Array], tangents: tuple[Csr, Array]) -> tuple[Array, Array]:
    (csr, matrix), (rows, columns) = primals, _get_coordinates(primals[0])
    terms = tangents[0].data[:, None] * jnp.take(matrix, columns, 0) + csr.data[:, None] * tangents[1][columns]
    return _multiply(csr, matrix), jax.ops.segment_sum(terms.astype(matrix.dtype), rows, len(csr.indptr) - 1)


@jax.custom_vjp
def _multiply_with_transpose(by_document: Csr, by_word: Csr, matrix: Array) -> Array:
    """As `_multiply`, whose gradient is a scatter. The transposed counts let this one use the native kernel."""
    return _multiply(by_document, matrix)


def _multiply_forward(by_document: Csr, by_word: Csr, matrix: Array) -> tuple[Array, tuple]:
    return _multiply(by_document, matrix), (by_document, by_word, matrix)


def _multiply_backward(residuals: tuple, cotangent: Array) -> tuple[Any, None, Array]:
    by_document, by_word, matrix = residuals
    rows, columns = _get_coordinates(by_document)
    by_count = (cotangent[rows] * matrix[columns]).sum(axis=1).astype(by_document.data.dtype)  # compiled only if used
    return by_document._replace(data=by_count, indices=None, indptr=None), None, _multiply(by_word, cotangent)


_multiply_with_transpose.defvjp(_multiply_forward, _multiply_backward)


@struct.dataclass
class DenseCounts:
    """Counts as a (documents, words) array, for accelerators. `source` has the same counts, if they were sparse."""

    array: Array
    source: "SparseCounts | None" = None  # its entries may share a column, so `map` must see them before their sum

    def __matmul__(self, matrix: Array) -> Array:
        return self.array @ matrix

    def map(self, function: Callable[[Array], Array]) -> "DenseCounts":
        """Apply `function`, which must map 0 to 0, to every count."""
        return DenseCounts(function(self.array) if self.source is None else self.source.map(function).dense())

    def compute_row_products(self, dense: Array) -> Array:
        """Return the dot product of each document's counts with its row of `dense`, (documents, words)."""
        return (self.array * dense).sum(axis=1)

    def add_to(self, dense: Array, scales: Array) -> Array:
        """`dense` plus the counts, each document's multiplied by its scale."""
        return dense + scales[:, None] * self.array

    def scale_columns(self, factors: Array) -> "DenseCounts":
        """Multiply each word's counts by its entry of `factors`, (words,)."""
        return DenseCounts(self.array * factors)

    def divide_by_product(self, left: Array, right: Array) -> "DenseCounts":
        """Divide the counts by `left @ right.T`, for `left` (documents, features) and `right` (words, features)."""
        return DenseCounts(self.array / jnp.maximum(left @ right.T, MIN_DIVISOR))

    def dense(self) -> Array:
        return self.array


@struct.dataclass
class SparseCounts:
    """Counts in compressed rows, for the CPU. `by_word` is their transpose; it speeds up reverse-mode gradients."""

    by_document: Csr
    by_word: Csr | None
    num_words: int = struct.field(pytree_node=False)

    def __matmul__(self, matrix: Array) -> Array:
        if self.by_word is None:
            return _multiply(self.by_document, matrix)
        return _multiply_with_transpose(self.by_document, self.by_word, cast_to_varying(matrix, self.by_document.data))

    def map(self, function: Callable[[Array], Array]) -> "SparseCounts":
        """Apply `function`, which must map 0 to 0, to every count."""
        return jax.tree.map(
            lambda csr: csr._replace(data=function(csr.data)), self, is_leaf=lambda x: isinstance(x, Csr)
        )

    def compute_row_products(self, dense: Array) -> Array:
        """Return the dot product of each document's counts with its row of `dense`, (documents, words)."""
        rows, columns = _get_coordinates(self.by_document)
        products = self.by_document.data * dense.at[rows, columns].get(**_IN_BOUNDS)
        return jnp.zeros(len(dense), dense.dtype).at[rows].add(products, **_IN_BOUNDS)

    def add_to(self, dense: Array, scales: Array) -> Array:
        """`dense` plus the counts, each document's multiplied by its scale."""
        rows, columns = _get_coordinates(self.by_document)
        values = self.by_document.data * scales.at[rows].get(**_IN_BOUNDS)
        return dense.at[rows, columns].add(values, **_IN_BOUNDS)

    def _replace_values(self, values: Array) -> "SparseCounts":
        return SparseCounts(self.by_document._replace(data=values), None, self.num_words)

    def scale_columns(self, factors: Array) -> "SparseCounts":
        """Multiply each word's counts by its entry of `factors`, (words,)."""
        return self._replace_values(self.by_document.data * factors.at[self.by_document.indices].get(**_IN_BOUNDS))

    def divide_by_product(self, left: Array, right: Array) -> "SparseCounts":
        """Divide the counts by `left @ right.T`, for `left` (documents, features) and `right` (words, features).

        The product is computed only at the stored counts, in a loop that has no reverse-mode derivative.
        """
        (data, _, indptr), cells = self.by_document, _get_coordinates(self.by_document)
        on_cpu = is_on_cpu()
        size = min(_CHUNK_CELLS if on_cpu else _MAX_GATHERED_VALUES // left.shape[1], len(data))

        def add_chunk(index: Array, products: Array) -> Array:
            rows, columns = (lax.dynamic_slice_in_dim(array, index * size, size) for array in cells)
            terms = left.at[rows].get(**_IN_BOUNDS) * right.at[columns].get(**_IN_BOUNDS)
            # On a CPU, a product with ones is three times as fast as a sum.
            sums = terms @ jnp.ones_like(terms[0]) if on_cpu else terms.sum(axis=1)
            return lax.dynamic_update_slice_in_dim(products, sums, index * size, 0)

        products = lax.fori_loop(0, -(-indptr[-1] // size), add_chunk, jnp.ones(len(data), left.dtype))
        return self._replace_values(data / jnp.maximum(products, MIN_DIVISOR))

    def dense(self) -> Array:
        """Return the counts as a (documents, words) array."""
        data, _, indptr = self.by_document
        zeros = jnp.zeros((len(indptr) - 1, self.num_words), data.dtype)
        return zeros.at[_get_coordinates(self.by_document)].add(data, **_IN_BOUNDS)


BatchCounts = SparseCounts | DenseCounts


def drop_transpose(counts: BatchCounts) -> BatchCounts:
    """Return `counts` without `by_word`, so that their products have forward-mode derivatives too."""
    return SparseCounts(counts.by_document, None, counts.num_words) if isinstance(counts, SparseCounts) else counts
