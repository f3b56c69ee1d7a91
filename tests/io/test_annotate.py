"""`Selection.annotate`."""

import anndata
import numpy as np
import pandas as pd
import pytest
from synthetic_results import create_selection


def test_annotations_are_matched_by_id_and_can_be_written_to_h5ad(tmp_path):
    selection = create_selection(list("abcdef"))
    adata = anndata.AnnData(np.zeros((5, 2)), pd.DataFrame(index=["e", "other", "a", "c", "d"]))
    selection.annotate(adata, "asc")
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert adata.obs.asc.cat.codes.tolist() == [1, -1, 0, 1, 0]
    assert adata.obs.asc_cluster.cat.codes.tolist() == [1, -1, 0, 2, 0]
    assert adata.obs.asc_outlier.tolist() == [False, False, False, False, True]
    np.testing.assert_array_equal(adata.obsm["asc_probabilities"][[0, 2, 3]], selection.probabilities[[4, 0, 2]])
    assert adata.uns["asc"]["bits"] == 1.5
    assert adata.uns["asc"]["table"].k.tolist() == [1, 3, 4]
    with pytest.raises(ValueError, match="do not match"):
        create_selection(pd.RangeIndex(9)).annotate(adata)
