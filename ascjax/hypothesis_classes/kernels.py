"""Kernels for `KernelRegression`, which passes them inputs with standard deviation 1 in every column."""

from collections.abc import Sequence

import equinox as eqx
from jaxtyping import Float, Real

from ascjax.hypothesis_classes.arrays import AnyArray, RealLike, get_array_module, to_precise_arrays
from ascjax.hypothesis_classes.validation import check_positive


class _StationaryKernel(eqx.Module):
    lengthscale: RealLike | Sequence[RealLike] = 1.0

    def __check_init__(self) -> None:
        check_positive(self.lengthscale, "lengthscale")

    def _compute_squared_distances(self, a: Real[AnyArray, "n d"], b: Real[AnyArray, "m d"]) -> Float[AnyArray, "n m"]:
        xp, first, second, lengthscale = to_precise_arrays(a, b, self.lengthscale)
        if lengthscale.shape not in ((), first.shape[1:]):
            raise ValueError(f"lengthscale must be one number or one per column; got shape {lengthscale.shape}.")
        first = first / lengthscale.reshape(1, -1)
        second = second / lengthscale.reshape(1, -1)
        squared_norms = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1)[None]
        return xp.maximum(squared_norms - 2 * first @ second.T, 0)


class RBF(_StationaryKernel):
    """exp(-r² / 2), where r is the distance in units of `lengthscale`: one number, or one per column."""

    def __call__(self, a: Real[AnyArray, "n d"], b: Real[AnyArray, "m d"]) -> Float[AnyArray, "n m"]:
        squared_distances = self._compute_squared_distances(a, b)
        return get_array_module(squared_distances).exp(-squared_distances / 2)


class Matern(_StationaryKernel):
    """The Matérn kernel with ν = 3/2: (1 + √3 r) exp(-√3 r), with r as in `RBF`."""

    def __call__(self, a: Real[AnyArray, "n d"], b: Real[AnyArray, "m d"]) -> Float[AnyArray, "n m"]:
        squared_distances = self._compute_squared_distances(a, b)
        xp = get_array_module(squared_distances)
        # The square root has no derivative at 0.
        is_positive = squared_distances > 0
        scaled_distances = xp.sqrt(3 * xp.where(is_positive, squared_distances, 1)) * is_positive
        return (1 + scaled_distances) * xp.exp(-scaled_distances)
