"""Three ratios of times, each after compilation. Run it on a quiet machine."""

import argparse
import time

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import ascjax as asc
from experiments.learning.problems import blobs, hidden_clusters


def seconds(function, repeats=3):
    """The best of `repeats` calls, after one that compiles, and the result."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        result = jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return min(times[1:]), result


def gradient(scale):
    """Value and gradient against the value."""
    cost, xs = asc.encoders.Encoded(asc.encoders.FeatureWeights(16)), jax.device_put(blobs(int(1e5 * scale), 16, 16))
    beta = asc.capacity(cost, *xs, k=16).beta
    for name, bits in {
        "capacity": lambda cost, xs: asc.capacity(cost, *xs, k=16).bits,
        "information": lambda cost, xs: asc.information(cost, *xs, k=16, beta=beta).bits,
    }.items():
        both = eqx.filter_jit(eqx.filter_value_and_grad(bits))
        alone, together = (seconds(lambda f=f: f(cost, xs))[0] for f in (bits, both))
        print(f"{name}: value {alone:.3f} s, with its gradient {together:.3f} s, ratio {together / alone:.2f}")


def search(scale):
    """A whole call of `learn` against 200 draws of log-uniform weights, both scored on all objects."""
    x1, x2, _ = hidden_clusters(0)
    draws = 10 ** np.random.default_rng(0).uniform(-3, 0, size=(max(int(200 * scale), 1), 20))

    def bits(weights):
        return float(asc.capacity(asc.costs.KMeans(), x1 * weights, x2 * weights, k=4).bits)

    theirs, best = seconds(lambda: max(map(bits, draws)), repeats=1)
    ours, learned = seconds(lambda: asc.learn(asc.encoders.FeatureWeights(20), x1, x2, k=4))
    reached = bits(np.asarray(learned.cost.encoder.weights))
    print(f"search {best:.3f} bits in {theirs:.2f} s, learn {reached:.3f} in {ours:.2f} s, ratio {ours / theirs:.3f}")


def agreement(scale):
    """`agreement` against 100 full-batch Adam steps on log β, compiled as one loop."""
    rng, n, optimizer = np.random.default_rng(0), int(1e6 * scale), optax.adam(0.1)
    truth = 3 * np.eye(10, dtype=np.float32)[rng.integers(10, size=n)]
    logits = [jnp.asarray(truth + rng.standard_normal((n, 10), np.float32)) for _ in range(2)]

    def loss(log_beta, logits):
        first, second = (jax.nn.log_softmax(jnp.exp(log_beta) * table) for table in logits)
        shares = (jnp.exp(first) + jnp.exp(second)).mean(axis=0) / 2
        return -jax.nn.logsumexp(first + second - jnp.log(shares), axis=1).mean()

    @jax.jit
    def adam(logits):
        def step(carry, _):
            value, slope = jax.value_and_grad(loss)(carry[0], logits)
            update, moments = optimizer.update(slope, carry[1])
            return (carry[0] + update, moments), -value

        return jax.lax.scan(step, (jnp.zeros(()), optimizer.init(jnp.zeros(()))), length=100)[1].max()

    compiled, start = adam.lower(logits).compile(), time.perf_counter()
    nats = float(compiled(logits))
    theirs = time.perf_counter() - start
    ours, result = seconds(lambda: asc.agreement(*logits))
    print(
        f"Adam {nats:.5f} nats in {theirs:.2f} s, agreement {result.nats:.5f} in {ours:.2f} s "
        f"({result.solves} solves), {theirs / ours:.1f} times as fast"
    )


PARTS = {part.__name__: part for part in (gradient, search, agreement)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", nargs="?", choices=PARTS, help="(default: all)")
parser.add_argument("--scale", type=float, default=1, help="multiplies the number of objects, or of trials")
arguments = parser.parse_args()
for name in [arguments.part] if arguments.part else PARTS:
    PARTS[name](arguments.scale)
