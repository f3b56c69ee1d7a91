"""log Z of a Gaussian process at every β, from one decomposition of its covariance K."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from ascjax.costs.base import Scalar
from ascjax.data.pytrees import is_traced
from ascjax.hypothesis_classes import gaussian
from ascjax.hypothesis_classes.arrays import AnyArray, stop_traced_gradient, to_precise_arrays

# Spectra are padded to a multiple of this, so that models with different numbers of features share a compilation.
_PADDING_MULTIPLE = 32


class Spectrum(NamedTuple):
    """K and the targets y in the eigenbasis of K.

    Attributes:
        eigenvalues: of K.
        coordinates: of y. After `decompose_factor`, the last is the norm of the part of y outside the range of K.
        perturbation: a matrix of zeros that has the derivative of K, or None if K is not traced. Derivatives of
            eigenvectors are infinite where eigenvalues coincide, as the small ones of a kernel do, so the basis
            is held fixed. That is exact to first order.
    """

    eigenvalues: Float[AnyArray, " p"]
    coordinates: Float[AnyArray, " p"]
    perturbation: Float[Array, "p p"] | None

    def compute_weights(self, beta: Float[AnyArray, ""]) -> Float[AnyArray, " p"]:
        """(K + I/β)⁻¹ y."""
        return beta * self.coordinates / (1 + beta * self.eigenvalues)

    def compute_log_z(self, beta: Scalar) -> Scalar:
        """log ∫ N(c; 0, K) exp(-β ‖c - y‖² / 2) dc."""
        log_z = gaussian.compute_log_z(beta, beta * self.eigenvalues, self.coordinates**2).sum()
        if self.perturbation is None:
            return log_z
        weights = self.compute_weights(beta)
        trace = jnp.sum(beta * jnp.diag(self.perturbation) / (1 + beta * self.eigenvalues))
        return log_z + (weights @ self.perturbation @ weights - trace) / 2


def pad_spectrum(spectrum: Spectrum) -> Spectrum:
    """`spectrum` with zeros appended, which do not change log Z. A traced spectrum is not padded."""
    if spectrum.perturbation is not None:
        return spectrum
    xp, eigenvalues, coordinates = to_precise_arrays(spectrum.eigenvalues, spectrum.coordinates)
    padding = (0, -len(eigenvalues) % _PADDING_MULTIPLE)
    return Spectrum(xp.pad(eigenvalues, padding), xp.pad(coordinates, padding), None)


def decompose_covariance(
    covariance: Float[AnyArray, "n n"], y: Float[AnyArray, " n"]
) -> tuple[Spectrum, Float[AnyArray, "n n"]]:
    """The spectrum of K = `covariance`, and its basis. Raises ValueError if a concrete K is indefinite."""
    xp, fixed_covariance = to_precise_arrays(stop_traced_gradient(covariance))
    eigenvalues, basis = xp.linalg.eigh(fixed_covariance)
    if not is_traced(eigenvalues) and eigenvalues[0] < -1e-4 * eigenvalues[-1]:
        raise ValueError(f"The kernel is not positive semi-definite: it has the eigenvalue {eigenvalues[0]:.3g}.")
    perturbation = None
    if is_traced(covariance):
        perturbation = basis.T @ (covariance - fixed_covariance) @ basis
    return Spectrum(eigenvalues.clip(0), y @ basis, perturbation), basis


def decompose_factor(
    factor: Float[AnyArray, "n p"], y: Float[AnyArray, " n"]
) -> tuple[Spectrum, Float[AnyArray, "n q"]]:
    """The spectrum of K = `factor` `factor`ᵀ, which is never formed, and its basis."""
    xp, fixed_factor, fixed_y = to_precise_arrays(stop_traced_gradient(factor), stop_traced_gradient(y))
    basis, singular_values, _ = xp.linalg.svd(fixed_factor, full_matrices=False)
    residual = fixed_y - basis @ (fixed_y @ basis)
    # One projection leaves a rounding error that is not orthogonal to the basis.
    residual = residual - basis @ (residual @ basis)
    norm = xp.linalg.norm(residual) * (len(y) > len(singular_values))
    basis = xp.column_stack([basis, residual * (norm > 0) / xp.where(norm > 0, norm, 1)])
    perturbation = None
    if is_traced(factor):
        projected_covariance = (basis.T @ factor) @ (factor.T @ basis)
        perturbation = projected_covariance - stop_traced_gradient(projected_covariance)
    return Spectrum(xp.pad(singular_values**2, (0, 1)), y @ basis, perturbation), basis
