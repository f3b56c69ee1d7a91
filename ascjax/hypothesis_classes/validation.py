"""Checks of the parameters and instances of a hypothesis class. Traced values are not checked."""

import numpy as np
from jaxtyping import PyTree

from ascjax.data.pytrees import is_traced


def check_positive(value: PyTree, name: str) -> None:
    """Raise ValueError unless `value` is None, or all its entries are positive and finite."""
    if value is not None and not is_traced(value) and not np.all((np.asarray(value) > 0) & np.isfinite(value)):
        raise ValueError(f"{name} must be positive and finite; got {value}.")


def check_nonnegative_integer(value: object, name: str) -> None:
    if not isinstance(value, int | np.integer) or value < 0:
        raise ValueError(f"{name} must be a non-negative integer; got {value!r}.")


def check_same_shape(*instances: PyTree) -> None:
    shapes = [np.shape(instance) for instance in instances]
    if len(set(shapes)) > 1:
        raise ValueError(f"The instances must have the same shape; got {' and '.join(map(str, shapes))}.")
