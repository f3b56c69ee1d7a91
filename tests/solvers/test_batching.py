import jax
import numpy as np
import pytest

from ascjax.solvers.batching import update_where


@pytest.mark.parametrize("batch_size", [1, 4, 100])
def test_exactly_the_selected_elements_are_updated_once(batch_size):
    update = jax.jit(
        lambda mask, values: update_where(lambda old, i, j: old + 10 * i + j + 1, mask, values, batch_size)
    )
    for share in 0, 0.3, 1:
        mask = np.random.default_rng(0).random((3, 5)) < share
        expected = 7 + mask * (10 * np.arange(3)[:, None] + np.arange(5) + 1)
        np.testing.assert_array_equal(update(mask, np.full((3, 5, 2), 7.0, np.float32))[..., 1], expected)
