import numpy as np
import pandas as pd

import ascjax as asc


def test_a_checkpoint_changes_nothing_when_several_k_are_pooled_over_draws(tmp_path):
    rng = np.random.default_rng(0)
    table = 2.5 * np.eye(4)[np.arange(300) % 4] + rng.normal(size=(300, 4))
    expected = asc.select(table, k=range(1, 8)).table
    for _ in range(2):
        pd.testing.assert_frame_equal(asc.select(table, k=range(1, 8), checkpoint=tmp_path).table, expected)
