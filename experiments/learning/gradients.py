"""Reverse-mode derivatives of I_β against central differences in float64, for every cost.

They are taken along the data, the cost's parameters and log β: where I_β nears its top, and 2% above
the first phase transition, which bisection finds. Each solve descends from the true clusters.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np

from tests.gradient_cases import CASES, EXACT, TRUTH, case

STEP = 1e-6

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--costs", nargs="+", choices=CASES, default=CASES)
jax.config.update("jax_enable_x64", True)


def check(name):
    problem = case(name)

    @jax.jit
    @jax.value_and_grad
    def nats(point):
        cost, *xs = problem(point[0])
        return asc.information(cost, *xs, k=TRUTH.shape[-1], beta=jnp.exp(point[1]), solver=EXACT, init=TRUTH).nats

    def value(t, log_beta):
        return float(nats(np.array([t, log_beta]))[0])

    ladder = np.linspace(-4, 8, 25)
    values = np.array([value(0, log_beta) for log_beta in ladder])
    above = ladder[np.argmax(np.abs(values) > 1e-7)]
    below = above - 0.5
    for _ in range(8):
        middle = (above + below) / 2
        below, above = (below, middle) if abs(value(0, middle)) > 1e-7 else (middle, above)
    # On a plateau the derivatives vanish, and a relative error means nothing.
    high = ladder[np.argmax(values > 0.9 * values.max())]
    for place, log_beta in ("near the top", high), ("transition", above + 0.02):
        point = np.array([0, log_beta])
        differences = np.array([value(*point + h) - value(*point - h) for h in STEP * np.eye(2)]) / (2 * STEP)
        error = np.abs(nats(point)[1] / differences - 1).max()
        print(
            f"{name}, {place}: β={np.exp(log_beta):.3g}, I={value(*point):.4f}, relative error {error:.0e}", flush=True
        )


for name in parser.parse_args().costs:
    check(name)
