"""The memory estimate for each kind of instance."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

from ascjax.costs import Histogram, KMeans
from ascjax.data.sparse_table import SparseTable
from ascjax.io.limits import check_fits
from ascjax.io.memory import TooLargeError

OBJECT_COUNT = 10**6


@pytest.fixture(autouse=True)
def limit_memory(monkeypatch):
    monkeypatch.setattr("ascjax.io.memory.installed_bytes", lambda: 10**9)


def create_array(*feature_shape):
    return np.broadcast_to(np.float32(0), (OBJECT_COUNT, *feature_shape))


@pytest.mark.parametrize(
    "instance",
    [
        create_array(10, 10),
        (create_array(99), create_array()),
        {"a_scalar": jnp.ones(()), "images": create_array(9, 10), "nested": [create_array(10)]},
    ],
    ids=["three_dimensions", "tuple", "dict"],
)
def test_every_array_of_an_instance_is_counted(instance):
    # 12 r n d + 24 n k r, with r = 2, d = 100 and k = 10.
    with pytest.raises(TooLargeError, match=r"1,000,000 objects with k up to 10 needs at least 2\.9 GB"):
        check_fits([instance, instance], 10, [KMeans()])


def test_sparse_table_is_counted_by_its_stored_entries():
    table = SparseTable.of(sparse.eye_array(OBJECT_COUNT, 30_000))
    check_fits([table, table], 10, [Histogram()])
