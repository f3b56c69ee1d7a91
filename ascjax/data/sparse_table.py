"""A table that is mostly zeros, such as counts."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int


class SparseTable(eqx.Module):
    """The stored entries of an n × d table. Costs read it through `x @ w` and `x.T @ q`."""

    rows: Int[Array | np.ndarray, " entries"]
    columns: Int[Array | np.ndarray, " entries"]
    values: Float[Array | np.ndarray, " entries"]
    shape: tuple[int, int] = eqx.field(static=True)

    @classmethod
    def of(cls, matrix: Any) -> "SparseTable":
        """From a SciPy sparse matrix."""
        entries = matrix.tocsr().tocoo()
        return cls(entries.row, entries.col, entries.data.astype(float), entries.shape)

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, (self.rows, self.columns)), shape=self.shape)

    @property
    def T(self) -> "SparseTable":
        return SparseTable(self.columns, self.rows, self.values, self.shape[::-1])

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> "SparseTable":
        return SparseTable.of(self.to_scipy()[rows])

    def __matmul__(self, weights: Float[Array, "d k"]) -> Float[Array, "n k"]:
        return jax.ops.segment_sum(self.values[:, None] * weights[self.columns], self.rows, len(self))
