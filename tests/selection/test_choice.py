import numpy as np

from ascjax.costs import KMeans
from ascjax.selection.candidate import Candidate, Solution, create_single_cluster
from ascjax.selection.choice import find_supported

N = 400


def candidate(k, terms, pair_count=1):
    solution = Solution(np.eye(k)[np.arange(N) % k], np.arange(N) % k, None)
    return Candidate(
        KMeans(), "KMeans", k, "ok", terms.mean(), 0.0, 1.0, k, terms, lambda: solution, pair_count=pair_count
    )


def chosen(*candidates):
    return [c.k for c in find_supported(candidates, create_single_cluster(KMeans(), "KMeans", N, 2))]


def test_a_noisy_best_does_not_hide_a_clear_gain_below_it():
    noise = np.where(np.arange(N) % 2, 1.5, -1.5)
    three, four, seven = candidate(3, np.full(N, 0.8)), candidate(4, np.full(N, 0.9)), candidate(7, 0.91 + noise)
    assert chosen(three, seven) == [3, 7]
    assert chosen(three, four, seven) == [4, 7]


def test_a_gain_that_the_best_of_many_solves_explains_is_not_counted():
    four = candidate(4, np.full(N, 0.9))
    allowance = 3 + np.log(5) + np.log(N) + np.log(20)
    assert chosen(four, candidate(5, np.full(N, 0.9 + (allowance - 0.5) / N), 20))[0] == 4
    assert chosen(four, candidate(5, np.full(N, 0.9 + (allowance + 0.5) / N), 20)) == [5]
