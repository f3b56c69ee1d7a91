"""How far the capacity on the digits depends on the seed: `python -m experiments.quality.optima`."""

import numpy as np
from sklearn.datasets import load_digits

import ascjax as asc

CLUSTER_COUNTS = range(1, 17)


def main():
    images = load_digits().data
    is_black = (np.indices((8, 8)).sum(axis=0) % 2 == 0).ravel()
    halves = images[:, is_black], images[:, ~is_black]
    tables = [asc.select(*halves, costs="kmeans", k=CLUSTER_COUNTS, seed=seed).table for seed in range(4)]
    bits = np.array([table.bits for table in tables])
    print(np.array2string(bits, precision=2, max_line_width=120))
    print(f"Standard deviation over seeds, mean over k: {bits.std(axis=0).mean():.3f} bit")
    capacities = np.asarray(asc.capacity(asc.costs.KMeans(), *halves, k=CLUSTER_COUNTS).bits)
    difference = np.abs(bits[0] - capacities)[tables[0].status == "ok"]
    print(f"Largest difference between an ok row and capacity: {difference.max():.3f} bit")


if __name__ == "__main__":
    main()
