"""One small problem for each cost, as a function of a number t that moves the data and any parameters."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import ascjax as asc
from ascjax.costs.cut import NormalisedCut

N, K = 60, 3
LABELS = np.arange(N) % K
TRUTH = np.stack([np.eye(K)[LABELS]] * 2)
EXACT = asc.MeanField(tolerance=1e-13)


class Robust(eqx.Module):
    """A user's cost, with a parameter and no hand-written potentials."""

    width: jax.Array

    def __call__(self, q, x):
        means = q.T @ x / q.sum(axis=0)[:, None]
        return jnp.sum(q * jnp.sqrt(self.width + jnp.sum((x[:, None] - means) ** 2, axis=2)))


def _points(rng):
    return 3 * np.eye(K, 4)[LABELS] + rng.normal(size=(2, N, 4))


def _counts(rng):
    return 1.0 + rng.poisson(2 + 5 * np.eye(K, 4)[LABELS], size=(2, N, 4))


def _graphs(rng):
    weights = 0.3 * (LABELS[:, None] == LABELS) + 0.1 + rng.exponential(0.4, size=(2, N, N))
    return (weights + weights.mT) / 2


def _network(t):
    layers = eqx.nn.MLP(4, 3, 16, 1, jnp.tanh, key=jax.random.key(0))
    arrays, rest = eqx.partition(layers, eqx.is_array)
    return asc.encoders.Encoded(eqx.combine(jax.tree.map(lambda a: a + t * jnp.cos(7 * a) / 4, arrays), rest))


CASES = {
    "KMeans": (lambda t: asc.costs.KMeans(), _points),
    "Pairwise": (lambda t: asc.costs.Pairwise(), _points),
    "Correlation": (lambda t: asc.costs.Correlation(), _points),
    "GaussianMixture": (lambda t: asc.costs.GaussianMixture(), _points),
    "tied GaussianMixture": (lambda t: asc.costs.GaussianMixture("tied"), _points),
    "diagonal GaussianMixture": (lambda t: asc.costs.GaussianMixture("diagonal"), _points),
    "Histogram": (lambda t: asc.costs.Histogram(), _counts),
    "Modularity": (lambda t: asc.costs.Modularity(1 + t), _graphs),
    "NormalisedCut": (lambda t: NormalisedCut(), _graphs),
    "user's cost": (lambda t: Robust(1 + t), _points),
    "network": (_network, _points),
    "kernel": (lambda t: asc.encoders.Encoded(asc.encoders.GaussianKernel(3 + t)), _points),
}


def case(name):
    """A function of t that returns the cost and the two instances."""
    make_cost, make_data = CASES[name]
    rng = np.random.default_rng(0)
    data, direction = make_data(rng), make_data(rng)
    wrap = asc.Similarity if make_data is _graphs else jnp.asarray
    return lambda t: (make_cost(t), *(wrap(x + t * d) for x, d in zip(data, direction, strict=True)))
