"""Count matrices in the layout of 10x Genomics' Cell Ranger."""

import gzip
import io

import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmwrite

import ascjax as asc

BARCODES = [f"AAAC{index}-1" for index in range(6)]
FEATURE_TYPES = ["Gene Expression"] * 3 + ["Antibody Capture"] * 2 + ["Gene Expression"] * 3
COUNTS = np.random.default_rng(0).poisson(2, (8, 6))
GENE_COUNTS = COUNTS[[0, 1, 2, 5, 6, 7]].T


def write_counts(directory, matrix="matrix.mtx.gz", barcodes="barcodes.tsv.gz", features="features.tsv.gz"):
    mmwrite(buffer := io.BytesIO(), sparse.coo_array(COUNTS))
    field_count = 2 if "genes" in features else 3
    rows = [[f"ENSG{index}", f"G{index}", name][:field_count] for index, name in enumerate(FEATURE_TYPES)]
    contents = {
        matrix: buffer.getvalue(),
        barcodes: "\n".join(BARCODES).encode(),
        features: "\n".join(map("\t".join, rows)).encode(),
    }
    for name, content in contents.items():
        if name:
            (directory / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return directory / matrix


@pytest.mark.parametrize("is_directory", [True, False])
@pytest.mark.parametrize(
    "names",
    [
        ("matrix.mtx.gz", "barcodes.tsv.gz", "features.tsv.gz"),
        ("matrix.mtx", "barcodes.tsv.gz", "features.tsv"),
        ("GSM1_matrix.mtx.gz", "GSM1_barcodes.tsv", "GSM1_features.tsv.gz"),
    ],
)
def test_cells_are_objects_and_genes_are_features(tmp_path, names, is_directory):
    path = write_counts(tmp_path, *names)
    result = asc.read(tmp_path if is_directory else path)
    assert list(result.ids) == BARCODES
    np.testing.assert_array_equal(result.data.toarray(), GENE_COUNTS)
    assert "'Antibody Capture'" in repr(result)


def test_layer_option_selects_a_feature_type(tmp_path):
    path = write_counts(tmp_path)
    np.testing.assert_array_equal(asc.read(path, layer="Antibody Capture").data.toarray(), COUNTS[3:5].T)
    with pytest.raises(ValueError, match="Choose from 'Gene Expression', 'Antibody Capture'"):
        asc.read(path, layer="Peaks")


def test_genes_file_without_barcodes_sets_the_orientation(tmp_path):
    result = asc.read(write_counts(tmp_path, barcodes="", features="genes.tsv"))
    assert result.ids is None
    np.testing.assert_array_equal(result.data.toarray(), COUNTS.T)


def test_a_features_file_of_another_length_raises(tmp_path):
    path = write_counts(tmp_path, features="features.tsv")
    (tmp_path / "features.tsv").write_text("ENSG0\tG0\tGene Expression\n")
    with pytest.raises(ValueError, match=r"8 rows, but features\.tsv has 1 line"):
        asc.read(path)


def test_a_directory_must_hold_one_matrix(tmp_path):
    with pytest.raises(ValueError, match=r"no matrix\.mtx"):
        asc.read(tmp_path)
    write_counts(tmp_path, "a_matrix.mtx")
    write_counts(tmp_path, "b_matrix.mtx")
    with pytest.raises(ValueError, match=r"'a_matrix\.mtx', 'b_matrix\.mtx'"):
        asc.read(tmp_path)
