"""The mappings, replicate notes, the combined posterior, and the gene protocol."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import ascjax as asc
from ascjax import papers
from ascjax.coding import posteriors


@pytest.mark.parametrize("column_count", [2, 40])
def test_nearest_neighbour_is_invariant_to_an_offset(column_count):
    x1, x2 = np.split(np.random.default_rng(0).normal(size=(130, column_count)), [50])
    np.testing.assert_array_equal(papers.nearest_neighbour(x1 + 1e8, x2 + 1e8), cdist(x1, x2).argmin(axis=1))


def test_one_to_one_is_the_best_permutation():
    x1, x2 = np.random.default_rng(0).normal(size=(2, 6, 2))
    best = min(itertools.permutations(range(6)), key=lambda order: np.sum((x1 - x2[list(order)]) ** 2))
    assert tuple(papers.one_to_one(x1, x2)) == best
    with pytest.raises(ValueError, match="at most 5,000"):
        papers.one_to_one(np.zeros(6000), np.zeros(6000))
    with pytest.raises(ValueError, match="same columns"):
        papers.nearest_neighbour(x1, x2[:, :1])


def test_notes_distinguish_shared_noise_from_unequal_quality():
    quality = np.array([0.9, 0.9, 0.6, 0.6])
    assert papers.replicate_notes(quality[:, None] + quality) == []
    assert papers.replicate_notes(np.zeros((4, 4))) == []
    (note,) = papers.replicate_notes(1 + 0.3 * np.outer([0, 1, 0, 1], [0, 1, 0, 1]), list("ABCD"))
    assert note.startswith("B and D agree")


def test_notes_report_a_noise_replicate_and_a_pair_with_shared_noise():
    rng = np.random.default_rng(0)
    centres = 2.5 * np.eye(3)[np.arange(600) % 3]
    shared, *independent = rng.normal(size=(5, 600, 3))
    xs = [
        centres + shared + 0.2 * independent[0],
        centres + shared + 0.2 * independent[1],
        centres + independent[2],
        3 * independent[3],
    ]
    xs.append(centres + rng.normal(size=(600, 3)))
    quality_note, shared_noise_note = papers.replicate_notes(papers.pairwise_capacities(asc.costs.KMeans(), *xs, k=3))
    assert quality_note.startswith("Instance 4 looks like a bad") and shared_noise_note.startswith(
        "Instance 1 and Instance 2 agree"
    )


def test_the_averaged_solution_its_samples_and_coassignment():
    q = np.random.default_rng(0).dirichlet(np.ones(4), size=(3, 5)) * [1, 0, 1, 1]
    q /= q.sum(axis=2, keepdims=True)
    product = q.prod(axis=0) / (q.mean(axis=(0, 1)) ** 2 + 1e-30)
    probabilities = posteriors.combine_posteriors(q)
    np.testing.assert_allclose(probabilities, product / product.sum(axis=1, keepdims=True), atol=1e-5)
    samples = np.asarray(posteriors.sample(probabilities, 20_000, jax.random.key(0)))
    assert not (samples == 1).any()
    np.testing.assert_allclose(np.eye(4)[samples].mean(axis=0), probabilities, atol=0.015)
    coassignment = (samples[:, :, None] == samples[:, None]).mean(axis=0)
    np.testing.assert_allclose(
        posteriors.coassignment(probabilities, [4, 1]), coassignment[np.ix_([4, 1], [4, 1])], atol=0.015
    )
    with pytest.raises(IndexError):
        posteriors.coassignment(probabilities, [5])
    with pytest.raises(ValueError, match="past the limit"):
        posteriors.coassignment(np.ones((30_000, 1)))


def test_the_gene_protocol_finds_planted_phases():
    phases = (np.arange(90) % 3)[:, None] * 2 * np.pi / 3
    values = np.sin(np.arange(12) * np.pi / 6 + phases) + np.random.default_rng(0).normal(scale=0.2, size=(90, 12))
    table = pd.DataFrame(values, index=[f"gene {number}" for number in range(90)])
    np.testing.assert_allclose(papers.interleaved(table)[1].matrix, np.corrcoef(values[:, 1::2]), atol=1e-5)
    dimension = papers.effective_dimension(asc.Similarity.pearson(table))
    assert dimension == pytest.approx(90 / np.linalg.eigvalsh(np.corrcoef(values))[-1], rel=1e-4)
    result = papers.gene_protocol(table, range(1, 5))
    assert result.pairwise.k == result.correlation.k == result.bic.idxmin() == 3
    assert result.pairwise.bits == pytest.approx(np.log2(3), abs=0.02)
    with pytest.raises(ValueError, match="at least 6 time points"):
        papers.interleaved(values[:, :4])
