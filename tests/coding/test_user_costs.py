import jax.numpy as jnp
import numpy as np
import pytest
from samples import four_gaussians
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from user_costs import make_block_model, make_potts_image, make_regression_mixture

import ascjax as asc


@pytest.mark.parametrize("probabilities", [(0.25, 0.05), (0.05, 0.25)], ids=["assortative", "disassortative"])
def test_a_block_model_recovers_the_planted_blocks(probabilities):
    for seed in range(6):
        cost, instances, _ = make_block_model(seed, *probabilities)
        result = asc.capacity(cost, *instances, k=3)
        assert result.converged and result.bits == pytest.approx(np.log2(3), abs=0.005)


def test_a_potts_cost_recovers_three_stripes_with_learned_sizes():
    for seed in range(6):
        cost, instances, labels = make_potts_image(seed)
        result = asc.capacity(cost, *instances, k=3)
        assert (
            result.bits == pytest.approx(1.36, abs=0.25)
            and adjusted_rand_score(labels, result.probabilities.argmax(axis=1)) > 0.95
        )


def test_select_takes_instances_that_are_tuples():
    for seed in range(6):
        cost, instances, labels = make_regression_mixture(seed)
        found = asc.select(*instances, costs=cost, k=range(1, 5))
        assert (found.k, found.n_objects) == (3, 300) and adjusted_rand_score(labels, found.labels) > 0.95


def test_a_tuple_is_never_read_as_a_table_of_two_objects():
    cost, instances, _ = make_regression_mixture(0)
    with pytest.raises(ValueError, match="needs your own cost"):
        asc.select(*instances)
    with pytest.raises(ValueError, match="pass two instances"):
        asc.select(instances[0], costs=cost)


@pytest.mark.slow
def test_select_takes_images():
    x1, x2, _ = four_gaussians()
    images = [np.stack([x, np.zeros_like(x)], axis=1) for x in (x1, x2)]
    top_row = asc.costs.AdditiveCost(
        lambda image: jnp.append(image[0], 1), lambda sums: -(sums[:2] @ sums[:2]) / sums[2]
    )
    expected = asc.select(x1, x2, costs="kmeans", k=range(1, 7))
    for cost in "kmeans", top_row:
        found = asc.select(*images, costs=cost, k=range(1, 7))
        assert found.k == 4 and found.bits == pytest.approx(expected.bits, abs=2e-3)


@pytest.mark.slow
def test_a_users_cost_may_read_a_sparse_table():
    class Directions(asc.costs.Cost):
        reads_sparse = property(lambda self: True)

        def __call__(self, q, x):
            return -jnp.linalg.norm(x.T @ q, axis=0).sum()

    labels = np.arange(150) % 3
    counts = np.random.default_rng(0).poisson(0.05 + 2 * np.eye(3).repeat(4, axis=1)[labels], (2, 150, 12))
    found = asc.select(*map(sparse.csr_array, counts), costs=Directions(), k=[2, 3])
    assert found.k == 3 and adjusted_rand_score(labels, found.labels) > 0.95
