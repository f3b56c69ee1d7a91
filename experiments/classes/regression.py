"""The test error of the regression models that capacity, cross-validation and the marginal likelihood choose.

All rules choose among the same priors. The baselines use both instances pooled and choose their own β from a grid.
"""

import argparse

import numpy as np
import pandas as pd

import ascjax as asc
from ascjax.hypothesis_classes import RBF, KernelRegression, LinearRegression, Matern

ROW_COUNT = 50  # per instance
TEST_ROW_COUNT = 500
BASELINES = "leave-one-out", "marginal likelihood"


def create_linear_candidate(columns, degree=1):
    def compute_covariance(x):
        features = np.hstack([x[:, columns] ** power for power in range(1, degree + 1)])
        features -= features[: 2 * ROW_COUNT].mean(axis=0)
        return features @ np.linalg.pinv(features[: 2 * ROW_COUNT]) * 2 * ROW_COUNT / features.shape[1]

    return lambda reference: LinearRegression(columns, degree=degree, reference=reference), compute_covariance


def create_kernel_candidate(function):
    def compute_covariance(x):
        return function(x / x[: 2 * ROW_COUNT].std(axis=0), x[: 2 * ROW_COUNT] / x[: 2 * ROW_COUNT].std(axis=0))

    return lambda reference: KernelRegression(function, reference=reference), compute_covariance


DEGREES = [create_linear_candidate([0], degree) for degree in range(1, 13)]
SUBSETS = [create_linear_candidate(list(range(count))) for count in range(1, 16)]
KERNELS = [create_kernel_candidate(kind(scale)) for kind in (RBF, Matern) for scale in np.geomspace(0.05, 6.4, 8)]
TASKS = {
    "degree, cubic": (DEGREES, 1, lambda x: 3 * x[:, 0] ** 3 - 2 * x[:, 0]),
    "degree, Runge": (DEGREES, 1, lambda x: 1 / (1 + 25 * x[:, 0] ** 2)),
    "features, 4 of 15": (SUBSETS, 15, lambda x: x[:, :4].sum(axis=1)),
    "features, decaying": (SUBSETS, 15, lambda x: x @ 0.6 ** np.arange(15)),
    "kernel, sine": (KERNELS, 1, lambda x: np.sin(6 * x[:, 0])),
    "kernel, ridge in 2-D": (KERNELS, 2, lambda x: np.abs(x[:, 0] - x[:, 1])),
}


def fit_baselines(covariance, y):
    """Each baseline's best loss over β, with its predictions."""
    mean = y.mean()
    y = y - mean
    covariance = y.var() * covariance
    eigenvalues, basis = np.linalg.eigh(covariance[: 2 * ROW_COUNT])
    precisions = 1 / (eigenvalues.clip(0) + y.var() * np.geomspace(1e-4, 2, 80)[:, None])
    weights = (precisions * (y @ basis)) @ basis.T
    leave_one_out_loss = np.mean((weights / (precisions @ basis.T**2)) ** 2, axis=1)
    marginal_likelihood_loss = weights @ y - np.log(precisions).sum(axis=1)
    return [
        (loss.min(), mean + covariance[2 * ROW_COUNT :] @ weights[loss.argmin()])
        for loss in (leave_one_out_loss, marginal_likelihood_loss)
    ]


def run_trial(rng, candidates, column_count, target_function, noise):
    """Each rule's mean squared distance from `target_function` on new inputs, in units of the noise's variance."""
    x = rng.uniform(-1, 1, (2 * ROW_COUNT + TEST_ROW_COUNT, column_count))
    noise_free = target_function(x)
    sigma = noise * noise_free.std()
    y = noise_free[: 2 * ROW_COUNT] + sigma * rng.normal(size=2 * ROW_COUNT)
    instances = [(x[:ROW_COUNT], y[:ROW_COUNT]), (x[ROW_COUNT : 2 * ROW_COUNT], y[ROW_COUNT:])]
    predictions = {}
    for name, reference in ("capacity", "shared"), ("capacity, own prior", "model"):
        models = [build_model(reference) for build_model, _ in candidates]
        model, result = max(
            ((model, asc.capacity(model, *instances)) for model in models), key=lambda pair: float(pair[1].nats)
        )
        predictions[name] = model.predict(result.beta, x[2 * ROW_COUNT :], *instances)
    fits_by_baseline = zip(
        *(fit_baselines(compute_covariance(x), y) for _, compute_covariance in candidates), strict=True
    )
    predictions |= {
        name: min(fits, key=lambda fit: fit[0])[1] for name, fits in zip(BASELINES, fits_by_baseline, strict=True)
    }
    return {
        name: np.mean((prediction - noise_free[2 * ROW_COUNT :]) ** 2) / sigma**2
        for name, prediction in predictions.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=15, help="per task and noise level")
    draw_count = parser.parse_args().draws
    rng = np.random.default_rng(2025)
    rows = [
        {"task": name} | run_trial(rng, *task, noise)
        for name, task in TASKS.items()
        for noise in (0.2, 0.7)
        for _ in range(draw_count)
    ]
    errors = pd.DataFrame(rows).set_index("task")
    table = errors.groupby(level=0).median().round(3)
    for baseline in BASELINES:
        ratio = errors[baseline] / errors.capacity
        outcomes = pd.DataFrame({"win": ratio > 1.05, "tie": ratio.between(1 / 1.05, 1.05), "loss": ratio < 1 / 1.05})
        table[f"against {baseline}"] = outcomes.groupby(level=0).sum().astype(str).agg(" / ".join, axis=1)
    print("Median excess test error; and capacity's wins / ties within 5% / losses")
    print(table.to_string())


if __name__ == "__main__":
    main()
