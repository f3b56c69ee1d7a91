"""The one protocol that every cost follows."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ascjax.data.embedding import embed_graph, embed_sparse_table
from ascjax.data.objects import get_object_arrays
from ascjax.data.pytrees import StaticLeaves
from ascjax.data.similarity import Similarity
from ascjax.data.sparse_table import SparseTable
from ascjax.data.table import centred_columns

Scalar = Float[Array, ""]
Assignments = Float[Array, "n k"]
CostFunction = Callable[[Assignments, Any], Scalar]


def mass_floor(dtype: Any) -> float:
    """A mass too small to change any result, whose inverse cube still fits in `dtype`."""
    return float(jnp.finfo(dtype).eps) ** 1.5


class NotScalarError(TypeError, ValueError):
    """A cost returned something other than one real number."""


class Decomposition(NamedTuple):
    """A cost on one instance, as an `AdditiveCost` on rows that `read_rows(indices or slice)` returns."""

    cost: Any
    read_rows: Callable[[Any], PyTree]


class Cost(eqx.Module):
    """A cost R(q, x) of soft assignments. On one-hot q it is the exact cost of that clustering.

    Only `__call__` is required. The other methods are faster routes to the same numbers.
    """

    @abc.abstractmethod
    def __call__(self, q: Assignments, x: Any) -> Scalar: ...

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def exchangeable(self) -> bool:
        """Whether renaming the clusters leaves the cost as it is. Only then are labels matched."""
        return True

    @property
    def anonymous(self) -> bool:
        """Whether the cost depends on neither the order of objects nor the presence of empty columns.

        The solver may then reorder objects and pad k, so that one compilation serves a whole sweep.
        """
        return False

    @property
    def allows_sampling(self) -> bool:
        """Whether the cost means the same on some of a table's rows, so that the solver may search on a sample."""
        return False

    @property
    def allows_missing(self) -> bool:
        """Whether the cost takes NaN in a table for a missing value."""
        return False

    @property
    def reads_sparse(self) -> bool:
        """Whether the cost is one for counts, and takes a sparse table as it is."""
        return False

    def degree(self, x: Any) -> int | None:
        """The power p for which scaling `x` by a scales the cost by aᵖ, if there is one.

        `select` may then rescale the data, and report β in their own unit.
        """
        return None

    def prepare(self, x: Any) -> Any:
        """Work that depends on the data alone, done once. `potentials` receives the result."""
        return x

    def potentials(self, q: Assignments, data: Any) -> tuple[Scalar, Assignments]:
        """R and h = ∂R/∂q, to which a constant may be added for each object."""
        # Most costs divide by cluster sizes, and the solver does visit empty clusters.
        return jax.value_and_grad(self)(q + mass_floor(q.dtype), data)

    def observations_per_object(self, data: Any) -> Float[Array, " n"] | None:
        """How many observations each object pools, from the prepared data, if its potentials grow with that.

        The search would otherwise take unequal objects for noise, and start at far too low a β.
        """
        return None

    def splitting_coordinates(self, data: Any) -> Float[Array, "n p"] | None:
        """Centred points for the objects, from the prepared data. The search starts from k-means among these."""
        return None

    def embed_objects(self, x: Any, data: Any, dimension: int, key: PRNGKeyArray) -> Float[Array, "n p"]:
        """`splitting_coordinates`, or else the arrays of `x` side by side, each with the same variance.

        A `Similarity` contributes `dimension` eigenvectors.
        """
        if (coordinates := self.splitting_coordinates(data)) is not None:
            return coordinates

        def embed_part(part: Any) -> Array:
            if isinstance(part, Similarity):
                points = embed_graph(part, dimension, key, include_negative=True)
            elif isinstance(part, SparseTable):
                points = embed_sparse_table(part, dimension, key)
            else:
                points = centred_columns(jnp.nan_to_num(jnp.real(part)).reshape(len(part), -1))
            return points / jnp.sqrt(jnp.mean(jnp.sum(points**2, axis=1))).clip(jnp.finfo(points.dtype).tiny)

        return jnp.hstack([embed_part(part) for part in get_object_arrays(x)])

    def statistics(self, x: Any) -> Float[Array, "n p"] | None:
        """Per-object statistics φ, if R is Σ_ik q_ik ‖φ_i - μ_k‖² with μ_k their mean under q.

        The solver then keeps only the k means, and sweeps the objects in blocks.
        """
        return None

    def row_statistics(self, x: Any) -> Callable[[Any], Any] | None:
        """`statistics` as a function of some rows' positions. Override it to let `select` stream `x` from disk."""
        statistics = self.statistics(x)
        return None if statistics is None else statistics.__getitem__

    def decompose(self, x: Any) -> Decomposition | None:
        """The cost as a sum over clusters of a function of summed row statistics, if it is one.

        The solver decomposes a cost with `statistics` by itself.
        """
        return None


class Custom(Cost):
    """A plain function or Equinox module `function(q, x)` as a `Cost`.

    Wrapping is automatic. Do it yourself to name the cost, or to say that its labels have fixed
    meanings (`exchangeable=False`).
    """

    _function: StaticLeaves
    _name: str = eqx.field(static=True)
    _exchangeable: bool = eqx.field(static=True)

    def __init__(self, function: CostFunction, *, name: str | None = None, exchangeable: bool | None = None):
        if isinstance(function, type):
            raise TypeError(f"Pass an instance of the cost, not its class: {function.__name__}().")
        if not callable(function):
            raise TypeError(f"A cost must be a function of (q, x), such as KMeans(); got {function!r}.")
        self._function = StaticLeaves(function)
        self._name = name or str(getattr(function, "__name__", type(function).__name__))
        self._exchangeable = getattr(function, "exchangeable", True) if exchangeable is None else exchangeable

    @property
    def function(self) -> CostFunction:
        return self._function.value

    @property
    def name(self) -> str:
        return self._name

    @property
    def exchangeable(self) -> bool:
        return self._exchangeable

    def __call__(self, q: Assignments, x: Any) -> Scalar:
        return self.function(q, x)


def as_cost(cost: Cost | CostFunction) -> Cost:
    return cost if isinstance(cost, Cost) else Custom(cost)
