"""Linear and kernel regression with Gaussian posteriors."""

import abc
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, get_args

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PyTree

from ascjax.costs.base import Scalar
from ascjax.costs.validation import check_beta, check_finite
from ascjax.data.precision import with_matmul_precision
from ascjax.data.pytrees import is_traced
from ascjax.data.table import as_float
from ascjax.hypothesis_classes import gaussian
from ascjax.hypothesis_classes.arrays import (
    AnyArray,
    RealLike,
    get_array_module,
    stop_traced_gradient,
    to_precise_array,
)
from ascjax.hypothesis_classes.base import BoundPair, HypothesisClass, InitialBetas, LogTerms
from ascjax.hypothesis_classes.features import compute_polynomial_features, standardize_columns, whiten_features
from ascjax.hypothesis_classes.kernels import RBF
from ascjax.hypothesis_classes.spectrum import Spectrum, decompose_covariance, decompose_factor, pad_spectrum
from ascjax.hypothesis_classes.validation import check_nonnegative_integer, check_positive

Reference = Literal["shared", "model"]
Inputs = Float[AnyArray, "n d"]
PriorMatrix = Float[AnyArray, "n p"]

MAX_KERNEL_ROWS = 10_000


class _PooledData(NamedTuple):
    """The rows of all samples, which are the training rows, followed in `prior` by any rows to predict."""

    prior: PriorMatrix
    prior_variance: Float[AnyArray, ""]
    target_mean: Float[AnyArray, ""]
    centred_targets: Float[AnyArray, " training"]


class _Regression(HypothesisClass):
    scale: RealLike | None = eqx.field(default=None, kw_only=True)
    reference: Reference = eqx.field(default="shared", kw_only=True, static=True)

    def __check_init__(self) -> None:
        check_positive(self.scale, "scale")
        if self.reference not in get_args(Reference):
            raise ValueError(f"reference must be one of {get_args(Reference)}; got {self.reference!r}.")

    @abc.abstractmethod
    def _build_prior(self, x: Inputs, training_count: int) -> PriorMatrix:
        """A matrix with a row per input that defines a covariance K with mean variance 1 on the training rows."""

    @abc.abstractmethod
    def _decompose_prior(self, data: _PooledData, rows: slice) -> tuple[Spectrum, AnyArray]:
        """The spectrum of the prior on the training rows `rows`, and its basis."""

    @abc.abstractmethod
    def _multiply_covariance(self, prior: PriorMatrix, weights: Float[AnyArray, " training"]) -> Float[AnyArray, " n"]:
        """K(all rows, training rows) @ `weights`."""

    def _pool_samples(self, samples: Sequence[PyTree], *new_inputs: PyTree) -> _PooledData:
        validated = [_validate_sample(sample, number) for number, sample in enumerate(samples, 1)]
        inputs = [x for x, _ in validated]
        inputs += [_to_matrix(x if np.ndim(x) else [x], "x_new") for x in new_inputs]
        column_counts = [x.shape[1] for x in inputs]
        if len(set(column_counts)) > 1:
            raise ValueError(f"The inputs must have the same columns; their column counts are {column_counts}.")
        targets = [y for _, y in validated]
        y = get_array_module(targets).concatenate(targets)
        _check_target_range(y)
        return _PooledData(
            prior=self._build_prior(get_array_module(inputs).concatenate(inputs), len(y)),
            prior_variance=to_precise_array(y.var() if self.scale is None else self.scale**2),
            target_mean=to_precise_array(y.mean()),
            centred_targets=y - y.mean(),
        )

    @with_matmul_precision
    def log_partition(self, beta: RealLike, *xs: PyTree) -> Scalar:
        spectrum, _ = self._decompose_prior(self._pool_samples(xs), slice(None))
        return spectrum.compute_log_z(as_float(beta))

    def bind(self, x1: PyTree, x2: PyTree) -> BoundPair:
        data = self._pool_samples((x1, x2))
        first_count = len(x1[1])
        first, second, pooled = (
            pad_spectrum(self._decompose_prior(data, rows)[0])
            for rows in (slice(first_count), slice(first_count, None), slice(None))
        )
        return _RegressionPair(np.asarray(len(data.centred_targets) / 2), first, second, pooled, self.reference)

    @with_matmul_precision
    def predict(self, beta: RealLike, x_new: PyTree, sample: PyTree, *more: PyTree) -> Float[AnyArray, " m"]:
        """The posterior mean at the inputs `x_new`. Pass `capacity(...).beta` and both instances `(x, y)`."""
        check_beta(beta)
        precision = to_precise_array(beta)
        data = self._pool_samples((sample, *more), x_new)
        training_count = len(data.centred_targets)
        spectrum, basis = self._decompose_prior(data, slice(training_count))
        weights = stop_traced_gradient(basis @ spectrum.compute_weights(precision))
        # The basis is fixed, so derivatives come from implicit differentiation of w = β (y - K w).
        fitted = data.prior_variance * self._multiply_covariance(data.prior, weights)[:training_count]
        scaled_residual = precision * (data.centred_targets - fitted)
        if is_traced(scaled_residual):
            perturbation = scaled_residual - stop_traced_gradient(scaled_residual)
            gains = precision * spectrum.eigenvalues
            weights = weights + perturbation - basis @ (perturbation @ basis * gains / (1 + gains))
        return data.target_mean + data.prior_variance * self._multiply_covariance(data.prior, weights)[training_count:]


class LinearRegression(_Regression):
    """Linear functions of features, with R = ½ Σ_i (c(x_i) - y_i)². An instance is a tuple `(x, y)`.

    The features are all products of up to `degree` columns of `features(x)`; `features` is a function, a list
    of column numbers, or None for all of x. The prior is Zellner's: Gaussian about the targets' mean, equal in
    every direction that the features span, with standard deviation `scale` at a typical input (by default that
    of the targets). Units and repeated features therefore do not matter. Results are per row.

    With `reference="shared"`, p0 is one prior for all candidates, under which every row's value is independent,
    and each instance's fit is overlapped with the other's posterior under p0. With "model", p0 is the
    candidate's own prior. That also counts learning that a coefficient is 0, and so favours larger models.
    """

    features: PyTree = None
    degree: int = eqx.field(default=1, kw_only=True, static=True)

    def __check_init__(self) -> None:
        check_nonnegative_integer(self.degree, "degree")
        if self.features is None or callable(self.features):
            return
        columns = np.asarray(self.features)
        if columns.ndim != 1 or (columns.size and columns.dtype.kind not in "iu"):
            raise ValueError(f"features must be a function or a list of column numbers; got {self.features!r}.")

    def _compute_features(self, x: Inputs) -> Float[AnyArray, "n features"]:
        if self.features is None:
            return x
        if callable(self.features):
            return _to_matrix(self.features(x), "features(x)", row_count=len(x))
        column_count = x.shape[1]
        if not is_traced(self.features) and any(not -column_count <= index < column_count for index in self.features):
            raise ValueError(f"features must be among the {column_count} columns of x; got {self.features}.")
        xp = get_array_module(x, self.features)
        return xp.asarray(x)[:, xp.asarray(self.features, dtype=int)]

    def _build_prior(self, x: Inputs, training_count: int) -> PriorMatrix:
        features = standardize_columns(self._compute_features(x), training_count)
        return whiten_features(compute_polynomial_features(features, int(self.degree), training_count), training_count)

    def _decompose_prior(self, data: _PooledData, rows: slice) -> tuple[Spectrum, AnyArray]:
        return decompose_factor(data.prior[rows] * data.prior_variance**0.5, data.centred_targets[rows])

    def _multiply_covariance(self, prior: PriorMatrix, weights: Float[AnyArray, " training"]) -> Float[AnyArray, " n"]:
        return prior @ (weights @ prior[: len(weights)])


class KernelRegression(_Regression):
    """A Gaussian process prior, with the cost, instances, `scale` and `reference` of `LinearRegression`.

    `kernel(a, b)` maps inputs (n, d) and (m, d), standardised per column, to a matrix (n, m). It is rescaled
    to the mean variance `scale`². The time is cubic in the number of rows.
    """

    kernel: Callable[[AnyArray, AnyArray], AnyArray] = RBF()

    def __check_init__(self) -> None:
        if isinstance(self.kernel, type) or not callable(self.kernel):
            raise ValueError(f"kernel must be a function of two inputs, such as RBF(0.5); got {self.kernel!r}.")

    def _build_prior(self, x: Inputs, training_count: int) -> PriorMatrix:
        if training_count > MAX_KERNEL_ROWS:
            raise ValueError(
                f"KernelRegression takes at most {MAX_KERNEL_ROWS:,} rows in total; got {training_count:,}."
            )
        x = standardize_columns(x, training_count)
        covariance = _to_matrix(self.kernel(x, x[:training_count]), "The kernel", row_count=len(x))
        if covariance.shape[1] != training_count:
            raise ValueError(f"kernel must return a matrix of shape {len(x), training_count}; got {covariance.shape}.")
        mean_variance = covariance.diagonal().mean()
        check_positive(mean_variance, "The kernel's mean variance")
        return covariance / mean_variance

    def _decompose_prior(self, data: _PooledData, rows: slice) -> tuple[Spectrum, AnyArray]:
        return decompose_covariance(data.prior[rows, rows] * data.prior_variance, data.centred_targets[rows])

    def _multiply_covariance(self, prior: PriorMatrix, weights: Float[AnyArray, " training"]) -> Float[AnyArray, " n"]:
        return prior @ weights


class _RegressionPair(BoundPair):
    first: Spectrum
    second: Spectrum
    pooled: Spectrum
    reference: Reference = eqx.field(static=True)

    @property
    def target_variance(self) -> Scalar:
        return jnp.sum(self.pooled.coordinates**2) / (2 * self.object_count)

    def compute_log_terms(self, beta: Scalar) -> LogTerms:
        log_z1 = self.first.compute_log_z(beta)
        log_z2 = self.second.compute_log_z(beta)
        log_transformations = jnp.zeros(())
        if self.reference == "shared":
            gain = gaussian.estimate_gain(beta, self.target_variance)
            reference_log_z = gaussian.compute_log_z(beta, gain, self.target_variance) * self.object_count
            log_transformations = (log_z1 + log_z2) / 2 - reference_log_z
        return LogTerms(log_z1, log_z2, self.pooled.compute_log_z(beta) - log_z1 - log_z2, log_transformations)

    def compute_initial_betas(self) -> InitialBetas:
        # I_β has a kink at the first of these, above which the variance of the shared prior is positive.
        return jnp.array([1, 2, 30]) / jnp.where(self.target_variance > 0, self.target_variance, 1)


def _to_matrix(x: PyTree, name: str, row_count: int | None = None) -> Inputs:
    """`x` as a finite float matrix. A vector becomes one column."""
    values = to_precise_array(x)
    if values.ndim not in (1, 2) or row_count not in (None, len(values)):
        raise ValueError(f"{name} must have one row per object, {row_count or 'n'} in total; got shape {values.shape}.")
    check_finite(values, name)
    return values[:, None] if values.ndim == 1 else values


def _check_target_range(y: Float[AnyArray, " n"]) -> None:
    """β is about 1 / var y, and must be representable in JAX's float type, with a margin for the search."""
    limit = float(jnp.finfo(jnp.result_type(float)).max) ** 0.4
    if not is_traced(y) and np.ptp(y) > 0 and not 1 / limit < y.std() < limit:
        raise ValueError(
            f"The standard deviation of y must be between {1 / limit:.3g} and {limit:.3g} at this precision; "
            f"got {y.std():.3g}. Rescale y."
        )


def _validate_sample(sample: object, number: int) -> tuple[Inputs, Float[AnyArray, " n"]]:
    """The inputs and targets of instance `number`, which counts from 1."""
    if not isinstance(sample, tuple) or len(sample) != 2:
        raise TypeError(f"A regression instance is a tuple (x, y); instance {number} is a {type(sample).__name__}.")
    y = _to_matrix(sample[1], f"Instance {number}'s y")
    if y.shape[1] != 1 or len(y) == 0:
        raise ValueError(f"Instance {number}'s y must be one column of targets; got shape {y.shape}.")
    return _to_matrix(sample[0], f"Instance {number}'s x", row_count=len(y)), y[:, 0]
