"""`select_rank` compared with scikit-learn's PCA(n_components="mle") on the instances' mean."""

import argparse
import time

import numpy as np
from sklearn.decomposition import PCA

from ascjax import select_rank


def measure_time(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=2, default=(20_000, 500))
    row_count, column_count = parser.parse_args().shape
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(row_count, 10)) @ rng.normal(size=(10, column_count))
    x = signal + rng.normal(size=(2, row_count, column_count))
    mean = x.mean(axis=0)
    rank, baseline_seconds = measure_time(lambda: PCA(n_components="mle").fit(mean).n_components_)
    print(f"{row_count} × {column_count}, planted rank 10\nscikit-learn: rank {rank} in {baseline_seconds:.2f} s")
    for call in "first call, with compilation", "second call":
        rank, seconds = measure_time(lambda: select_rank(*x).rank)
        print(f"select_rank, {call}: rank {rank} in {seconds:.2f} s, {baseline_seconds / seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
