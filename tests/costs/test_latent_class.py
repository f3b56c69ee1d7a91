import jax
import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import ascjax as asc
from ascjax.costs import LatentClass, column_types
from ascjax.costs.missing import skipping_missing
from ascjax.meanfield import binding

ROW_COUNT = 400
LABELS = np.arange(ROW_COUNT) % 3
LEVEL_COUNTS = [2, 3, 4, 2, 2, 3, 2, 3, 0, 0]  # of each variable; 0 is a continuous one
CATEGORICAL = [index for index, count in enumerate(LEVEL_COUNTS) if count > 2]


def draw_variables(labels, seed=0, missing_share=0.15):
    """One column for each variable, with category codes."""
    rng = np.random.default_rng(seed)
    columns = []
    for index, level_count in enumerate(LEVEL_COUNTS):
        if level_count:
            is_random = rng.random(len(labels)) < 0.2
            codes = (labels + index) % 3 % level_count
            columns.append(np.where(is_random, rng.integers(level_count, size=len(labels)), codes))
        else:
            columns.append(rng.normal(2 * labels, 1 + labels / 2))
    table = np.column_stack(columns)
    return np.where(rng.random(table.shape) < missing_share, np.nan, table)


def encode_indicators(variables):
    blocks = [
        np.where(np.isnan(column), np.nan, column == np.arange(level_count)) if level_count > 2 else column
        for column, level_count in zip(variables.T[:, :, None], LEVEL_COUNTS, strict=True)
    ]
    return np.hstack(blocks)


def fit_log_densities(values, weights, level_count):
    if level_count:
        codes = values.astype(int)
        return np.log(np.bincount(codes, weights) / weights.sum())[codes]
    variance = np.cov(values, aweights=weights, ddof=0)
    return stats.norm(np.average(values, weights=weights), variance**0.5).logpdf(values)


def compute_log_likelihood(variables, labels):
    """Relative to one cluster, at the best fit. Each cluster also has every row of the table with the weight 1/n."""
    total = 0
    for column, level_count in zip(variables.T, LEVEL_COUNTS, strict=True):
        is_present = ~np.isnan(column)
        values = column[is_present]
        for label in np.unique(labels[is_present]):
            weights = (labels[is_present] == label) + 1 / len(values)
            fitted = fit_log_densities(values, weights, level_count)
            total += weights @ (fitted - fit_log_densities(values, np.ones(len(values)), level_count))
    return total


VARIABLES = draw_variables(LABELS)
TABLE = encode_indicators(VARIABLES)
Q = np.eye(4)[LABELS]  # the last cluster is empty
EXPECTED_COST = pytest.approx(-compute_log_likelihood(VARIABLES, LABELS), rel=1e-4)


@jax.jit
def compute_potentials(data):
    return LatentClass().potentials(Q, data)


def compute_cost(table):
    return compute_potentials(LatentClass().prepare(table))[0]


def test_cost_is_the_best_log_likelihood():
    assert compute_cost(TABLE) == EXPECTED_COST


def test_units_and_the_block_size_change_nothing(monkeypatch):
    assert compute_cost(1e9 + 1e-2 * TABLE) == EXPECTED_COST
    monkeypatch.setattr(column_types, "_BLOCK_ENTRIES", 100)
    assert compute_cost(TABLE) == EXPECTED_COST


def test_named_columns_are_categories_whatever_their_codes():
    cost = LatentClass(categorical=CATEGORICAL, max_levels=4)
    table = VARIABLES.copy()
    table[:, CATEGORICAL] = 10 * table[:, CATEGORICAL] ** 2 - 7
    traced_cost = jax.jit(cost.__call__)
    assert compute_potentials(cost.prepare(table))[0] == EXPECTED_COST and traced_cost(Q, table) == EXPECTED_COST
    table[0, 2] = 5
    with pytest.raises(ValueError, match="column 2 has 5 distinct values, but max_levels is 4"):
        cost(Q, table)
    assert np.isnan(traced_cost(Q, table))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["10100", "00010", "00001", "01001"], "00111"),  # rare binary columns before a run
        (["10010", "01000", "00101", "01001"], "11100"),  # a copy of a level after its run
        (["10010", "01001", "00101", "01010"], "11111"),  # adjacent runs
        (["10000", "01000", "00100", "00010", "00000"], "00000"),  # a row with no level
        (["100..", "01010", "...01", "00101"], "11111"),  # missing variables
        (["1.010", "01000", "00101", "00111"], "00000"),  # columns that are missing separately
        (["10200", "01310", "10411", "01501"], "11000"),  # a continuous column
    ],
)
def test_runs_of_indicator_columns_are_detected(rows, expected):
    table = np.array([[np.nan if entry == "." else float(entry) for entry in row] for row in rows])
    types = column_types.infer_column_types(table.__getitem__, len(table))
    assert "".join(str(int(is_level)) for is_level in np.asarray(types.is_level)) == expected


def test_constant_and_empty_columns_cost_nothing():
    table = TABLE.copy()
    table[:, 0] = 3
    table[:, -1] = np.nan
    variables = VARIABLES.copy()
    variables[:, [0, -1]] = np.nan
    assert compute_cost(table) == pytest.approx(-compute_log_likelihood(variables, LABELS), rel=1e-4)


def test_a_row_without_values_favors_no_cluster():
    table = TABLE.copy()
    table[0] = np.nan
    potentials = compute_potentials(LatentClass().prepare(table))[1]
    assert np.isfinite(potentials).all() and not potentials[0].any()


def test_missing_values_are_accepted_and_infinite_ones_are_not():
    assert skipping_missing(LatentClass([1])) == LatentClass([1])
    table = TABLE.copy()
    table[7, 3] = np.inf
    with pytest.raises(ValueError, match=r"an infinite value in row 7, column 3\.$"):
        asc.capacity(LatentClass(), TABLE, table, k=2)


@pytest.mark.parametrize(
    ("options", "x", "cause"),
    [
        ({"categorical": ["color"]}, TABLE, "column indices"),
        ({"categorical": [True, False]}, TABLE, "column indices"),
        ({"categorical": 3}, TABLE, "column indices"),
        ({"categorical": [99]}, TABLE, "column 99, but the table has 19 columns"),
        ({"max_levels": 1}, TABLE, "max_levels"),
        ({}, asc.Similarity(np.eye(3)), "dense table"),
    ],
)
def test_invalid_arguments_are_rejected(options, x, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        LatentClass(**options).prepare(x)


def test_tables_with_other_column_types_share_compiled_code():
    other_table = np.random.default_rng(0).normal(size=TABLE.shape)
    first, second = (jax.tree.structure(LatentClass().decompose(table).cost) for table in (TABLE, other_table))
    assert first == second and hash(first) == hash(second)


def select_classes(tables):
    return asc.select(*tables, costs="latent-class", k=range(1, 9))


@pytest.mark.slow
def test_select_finds_planted_classes_and_none_after_a_shuffle_or_in_noise():
    second = encode_indicators(draw_variables(LABELS, seed=1))
    selection = select_classes([TABLE, second])
    assert selection.k == 3 and adjusted_rand_score(LABELS, selection.labels) > 0.98
    assert select_classes([TABLE, np.random.default_rng(0).permutation(second)]).k == 1
    assert select_classes([encode_indicators(draw_variables(0 * LABELS, seed)) for seed in range(2)]).k == 1


@pytest.mark.slow
def test_a_long_table_is_sampled_and_streamed(monkeypatch):
    labels = np.random.default_rng(0).choice(3, 40_000, p=[0.7, 0.28, 0.02])
    tables = [encode_indicators(draw_variables(labels, seed)) for seed in (1, 2)]
    monkeypatch.setattr(binding, "get_resident_bytes", lambda mesh: 0)
    problem = binding.bind_cost(LatentClass(), tables, [8], "learned", binding.Placement())
    assert problem.sample_size and isinstance(problem.model.rows, binding.StreamedRows)
    selection = select_classes(tables)
    assert selection.k == 3 and adjusted_rand_score(labels, selection.labels) > 0.98
