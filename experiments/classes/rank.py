"""How often each rule finds a planted rank, as the noise grows."""

import argparse

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import ascjax as asc

ROW_COUNT = 300
COLUMN_COUNT = 60


def make_low_rank_pair(rng, rank, noise):
    return rng.normal(size=(ROW_COUNT, rank)) @ rng.normal(size=(rank, COLUMN_COUNT)) + noise * rng.normal(
        size=(2, ROW_COUNT, COLUMN_COUNT)
    )


def select_by_minka(x):
    return PCA(n_components="mle").fit(x.mean(axis=0)).n_components_


def select_by_gavish_donoho(x):
    """The optimal hard threshold for unknown noise, with its authors' cubic approximation of ω."""
    singular_values = np.linalg.svd(x.mean(axis=0) - x.mean(axis=(0, 1)), compute_uv=False)
    return np.sum(
        singular_values > np.polyval([0.56, -0.95, 1.82, 1.43], COLUMN_COUNT / ROW_COUNT) * np.median(singular_values)
    )


def select_by_cross_validation(x):
    """The truncation of each instance that best predicts the other."""
    x = x - x.mean(axis=1, keepdims=True)
    gains = 0
    for train, test in x, x[::-1]:
        left, singular_values, right = np.linalg.svd(train, full_matrices=False)
        gains += singular_values * (2 * np.sum(left * (test @ right.T), axis=0) - singular_values)
    return np.argmax(np.r_[0, np.cumsum(gains)])


BASELINES = {
    "Minka": select_by_minka,
    "Gavish-Donoho": select_by_gavish_donoho,
    "cross-validation": select_by_cross_validation,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=40)
    draw_count = parser.parse_args().draws
    rng = np.random.default_rng(2025)

    correct_count = sum(
        asc.select_rank(*make_low_rank_pair(rng, rank, 1)).rank == rank for rank in list(range(1, 21)) * 5
    )
    zero_rank_count = sum(asc.select_rank(*make_low_rank_pair(rng, 0, 1)).rank == 0 for _ in range(100))
    print(f"Ranks 1 to 20 at noise 1: {correct_count} of 100 found. Pure noise: rank 0 in {zero_rank_count} of 100.\n")

    rows = []
    for kind, column_scales in ("equal", np.ones(COLUMN_COUNT)), ("unequal", np.geomspace(1 / 3, 3, COLUMN_COUNT)):
        for noise in 1, 2, 4, 6, 9:
            for rank in np.arange(draw_count) % 20 + 1:
                x = make_low_rank_pair(rng, rank, noise * column_scales)
                variants = {kind: x}
                if kind == "unequal":  # the baselines are also given the column scaling that select_rank applies itself
                    variants["unequal, scaled"] = x / (x[0] - x[1]).std(axis=0)
                capacity_rank = asc.select_rank(*x).rank
                for name, variant in variants.items():
                    selected_ranks = {"capacity": capacity_rank}
                    selected_ranks |= {baseline: rule(variant) for baseline, rule in BASELINES.items()}
                    distances = {method: abs(selected - rank) for method, selected in selected_ranks.items()}
                    rows.append({"columns": name, "noise": noise} | distances)
    errors = pd.DataFrame(rows).set_index(["columns", "noise"])
    print(f"Share of {draw_count} draws with the exact rank\n{(errors == 0).groupby(level=[0, 1]).mean().round(2)}\n")
    print(f"Mean distance from the planted rank\n{errors.groupby(level=[0, 1]).mean().round(1)}\n")
    print("Draws in which capacity is nearer / as near / further")
    for kind, group in errors.groupby(level=0):
        for baseline in BASELINES:
            advantage = np.sign(group[baseline] - group.capacity)
            print(f"{kind:16} {baseline:17}", " / ".join(str(np.sum(advantage == sign)) for sign in (1, 0, -1)))


if __name__ == "__main__":
    main()
