"""Paired differences, against SciPy's and against known answers."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from viewcast.experiments.summary import paired_difference


def errors(values):
    """From (seeds, videos, viewers)."""
    seed, video, viewer = np.indices(np.shape(values)).reshape(3, -1)
    columns = {"seed": seed, "video": video, "viewer": viewer, "viewing": 0, "origin": 5.8}
    return pl.DataFrame(columns | {"long_od": np.ravel(values)})


@pytest.mark.parametrize("seed", range(3))
def test_differences_agree_with_paired_t_tests_in_any_order_of_rows(seed):
    these, those = np.random.default_rng(seed).random((2, 3, 4, 5))
    found = paired_difference(errors(these), errors(those).sample(fraction=1, shuffle=True, seed=0))
    assert found.mean == pytest.approx((these - those).mean())
    assert found.seed_sd == pytest.approx((these - those).mean((1, 2)).std(ddof=1))
    for ends, others in [((found.low, found.high), (0, 1)), (found[3:5], (0, 2))]:
        low, high = stats.ttest_rel(these.mean(others), those.mean(others)).confidence_interval()
        assert ends == pytest.approx((low, high), abs=0.03 * (high - low))


def test_only_shared_windows_are_compared_and_a_finished_run_meets_every_seed():
    trained = errors([[[1.0, 2.0, 50.0]], [[3.0, 4.0, 50.0]]])
    finished = errors([[[1.0, 1.0]]])
    found = paired_difference(trained, finished)
    assert (found.mean, found.seed_sd) == pytest.approx((1.5, np.sqrt(2)))
    assert found.videos_low is None
    assert paired_difference(trained, finished.with_columns(origin=6.8)).mean is None
