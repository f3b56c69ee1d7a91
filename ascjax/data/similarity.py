"""Relational data: one interface over dense, factored and sparse symmetric matrices."""

import sys
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ascjax.data.precision import with_matmul_precision
from ascjax.data.table import as_float, standardised_rows

_SYMMETRY_TOLERANCE = 1e-4  # of the range of the entries: room for rounding in a saved file
_RUN = 8  # entries of a sparse row


class _Dense(eqx.Module):
    matrix: Float[Array, "n n"]

    def product(self, q: Float[Array, "n k"]) -> Float[Array, "n k"]:
        return (q.T @ self.matrix).T

    def diagonal(self) -> Float[Array, " n"]:
        return jnp.diagonal(self.matrix)

    def take(self, rows: np.ndarray) -> "_Dense":
        return _Dense(self.matrix[rows][:, rows])


class _Factor(eqx.Module):
    factor: Float[Array, "n d"]

    def product(self, q: Float[Array, "n k"]) -> Float[Array, "n k"]:
        return ((q.T @ self.factor) @ self.factor.T).T

    def diagonal(self) -> Float[Array, " n"]:
        return jnp.sum(self.factor**2, axis=1)

    def take(self, rows: np.ndarray) -> "_Factor":
        return _Factor(self.factor[rows])


class _Sparse(eqx.Module):
    """Each row's entries in runs of equal length, which are summed in one fused pass before anything is scattered.

    Padding points past the last object, so it adds nothing and has no derivative.
    """

    rows: Int[Array, " runs"]
    columns: tuple[Int[Array, " runs"], ...]  # one array for each place in a run: XLA would copy slices at every call
    values: tuple[Float[Array, " runs"], ...]
    size: int = eqx.field(static=True)

    def product(self, q: Float[Array, "n k"]) -> Float[Array, "n k"]:
        q = jnp.pad(q, [(0, 1), (0, 0)])
        # Indexing would first wrap negative positions, in passes of their own.
        runs = sum(v[:, None] * q.take(c, axis=0, mode="clip") for c, v in zip(self.columns, self.values, strict=True))
        return jax.ops.segment_sum(runs, self.rows, self.size)

    def diagonal(self) -> Float[Array, " n"]:
        on_diagonal = jnp.stack(self.values) * (self.rows == jnp.stack(self.columns))
        return jax.ops.segment_sum(on_diagonal.sum(axis=0), self.rows, self.size)

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        rows, columns, values = np.asarray(self.rows), np.column_stack(self.columns), np.column_stack(self.values)
        real = columns < self.size
        return csr_array((values[real], (rows.repeat(real.sum(axis=1)), columns[real])), (self.size, self.size))

    def take(self, rows: np.ndarray) -> "_Sparse":
        return _from_scipy(self.to_scipy()[rows][:, rows])


def _from_scipy(matrix: Any) -> _Sparse:
    """From compressed rows. The number of runs is rounded up, so that similar graphs share their compiled code."""
    n, counts = matrix.shape[0], np.diff(matrix.indptr)
    runs = -(-counts // _RUN)
    step = 1 << max(int(runs.sum()).bit_length() - 4, 0)
    rows = np.pad(np.arange(n, dtype=np.int32).repeat(runs), (0, -runs.sum() % step), constant_values=n)
    columns, values = np.full((len(rows), _RUN), n, np.int32), np.zeros((len(rows), _RUN), matrix.dtype)
    places = np.arange(matrix.nnz) + np.repeat(_RUN * (runs.cumsum() - runs) - matrix.indptr[:-1], counts)
    columns.ravel()[places], values.ravel()[places] = matrix.indices, matrix.data
    return _Sparse(jnp.asarray(rows), tuple(map(jnp.asarray, columns.T)), tuple(map(as_float, values.T)), n)


def _check_entries(matrix: Any, stored: np.ndarray) -> None:
    if not np.isfinite(stored).all():
        raise ValueError("The similarity matrix holds NaN or infinity.")
    difference = abs(matrix - matrix.T)
    i, j = np.unravel_index(difference.argmax(), matrix.shape)
    if stored.size and difference[i, j] > _SYMMETRY_TOLERANCE * np.ptp(stored) + 1e-6 * abs(matrix[i, j]):
        raise ValueError(
            f"The similarity matrix is asymmetric: entry ({i}, {j}) is {matrix[i, j]:g} but ({j}, {i}) is "
            f"{matrix[j, i]:g}. If that is expected, pass (matrix + matrix.T) / 2."
        )


class Similarity(eqx.Module):
    """A symmetric n × n matrix in which larger entries mean more alike.

    `matrix` is an array, a SciPy sparse matrix (which stays sparse), or a DataFrame whose index and
    columns hold the same ids. Costs read it through `x @ q`, `x.diagonal()` and `len(x)`.
    """

    storage: _Dense | _Factor | _Sparse
    ids: tuple[Any, ...] | None = eqx.field(static=True)

    def __init__(self, matrix: Any):
        self.ids = None
        if isinstance(matrix, _Dense | _Factor | _Sparse):
            self.storage = matrix
            return
        shape = np.shape(matrix)
        if len(shape) != 2 or shape[0] != shape[1] or shape[0] == 0:
            raise ValueError(f"A similarity matrix must be square; this one has shape {shape}.")
        if hasattr(matrix, "columns"):
            self.ids = tuple(matrix.index)
            if matrix.columns.is_unique and set(matrix.columns) == set(self.ids):
                matrix = matrix[list(self.ids)]
        if np.iscomplexobj(matrix.to_numpy() if hasattr(matrix, "to_numpy") else matrix):
            raise ValueError("A similarity matrix must be real; this one holds complex numbers.")
        if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(matrix):
            matrix = matrix.tocsr().astype(float)
            _check_entries(matrix, matrix.data)
            self.storage = _from_scipy(matrix)
            return
        if not isinstance(matrix, jax.core.Tracer):
            matrix = np.asarray(matrix)
            matrix = matrix if matrix.dtype.kind == "f" else matrix.astype(float)
            _check_entries(matrix, matrix)
        self.storage = _Dense(as_float(matrix))

    @classmethod
    def pearson(cls, table: Any) -> "Similarity":
        """The Pearson correlation of a table's rows, held as an n × d factor and never as n × n.

        A constant row has correlation 0 with every row.
        """
        similarity = cls(_Factor(standardised_rows(table)))
        if hasattr(table, "columns"):
            object.__setattr__(similarity, "ids", tuple(table.index))
        return similarity

    def __len__(self) -> int:
        storage = self.storage
        return storage.size if isinstance(storage, _Sparse) else jax.tree.leaves(storage)[0].shape[0]

    @with_matmul_precision
    def __matmul__(self, q: Float[Array, "n k"]) -> Float[Array, "n k"]:
        return self.storage.product(q)

    @property
    def matrix(self) -> Float[Array, "n n"]:
        """The dense matrix. For sparse and factored data this builds all n × n entries."""
        return self.storage.matrix if isinstance(self.storage, _Dense) else self @ jnp.eye(len(self))

    def diagonal(self) -> Float[Array, " n"]:
        return self.storage.diagonal()

    def take(self, rows: np.ndarray) -> "Similarity":
        """The similarities among the objects at these positions."""
        return Similarity(self.storage.take(rows))


class Couplings(eqx.Module):
    """A similarity less a constant, and less a chosen diagonal, applied without forming the result."""

    similarity: Similarity
    shift: Float[Array, ""]
    removed_diagonal: Float[Array, " n"]

    def __matmul__(self, q: Float[Array, "n k"]) -> Float[Array, "n k"]:
        return self.similarity @ q - self.shift * q.sum(axis=0) - self.removed_diagonal[:, None] * q


def as_similarity(x: Any) -> Similarity:
    """Relational costs compare the rows of a table by Pearson correlation."""
    return Similarity((x if isinstance(x, Similarity) else Similarity.pearson(x)).storage)


@partial(jax.jit, static_argnames=("centred", "keep_diagonal"))
def couplings(x: Similarity, *, centred: bool, keep_diagonal: bool = False) -> Couplings:
    """What a relational cost multiplies q by. `centred` subtracts the off-diagonal mean."""
    n, diagonal = len(x), x.diagonal()
    zero = jnp.zeros((), diagonal.dtype)
    shift = zero
    if centred:
        shift = (jnp.sum(x @ jnp.ones((n, 1), diagonal.dtype)) - diagonal.sum()) / max(n * (n - 1.0), 1)
    if not isinstance(x.storage, _Dense):
        return Couplings(x, shift, (diagonal - shift) * (not keep_diagonal))
    # Subtracting before any product keeps float32 precision under a large offset or diagonal.
    matrix = (x.storage.matrix + x.storage.matrix.T) / 2 - shift
    if not keep_diagonal:
        matrix = jnp.where(jnp.eye(n, dtype=bool), 0, matrix)
    return Couplings(Similarity(_Dense(matrix)), zero, jnp.zeros_like(diagonal))
