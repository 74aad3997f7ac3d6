import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sksurvurc.datasets import make_fading
from sksurvurc.survival import PeriodSplit
from sksurvurc.survival._blockage._period_split import find_chronology
from sksurvurc.traces import check_target, link_states

RUNS = [make_fading(3000, doppler=10, sample_rate=1000, random_state=seed) for seed in range(3)]
X, Y = link_states(RUNS, -8, 1000)
SHUFFLED = np.random.default_rng(0).permutation(len(Y))


@pytest.mark.parametrize("gap", [0, 2])
@pytest.mark.parametrize("rows", [slice(None), slice(None, None, 7), SHUFFLED])
def test_folds_keep_periods_in_time_order(rows, gap):
    y = Y[rows]
    folds = list(PeriodSplit(4, gap=gap).split(X[rows], y))
    assert len(folds) == 4
    for train, test in folds:
        between = (y.period > y.period[train].max()) & (y.period < y.period[test].min())
        assert len(np.unique(y.period[between])) == gap
        assert y.period[train].max() < y.period[test].min()
        assert np.isin(y.period, y.period[test]).sum() == len(test)
        assert np.isin(y.period, y.period[train]).sum() == len(train)


def test_chronology_separates_concatenated_targets():
    concatenated = np.concatenate([link_states(run, -8, 1000)[1] for run in RUNS])
    for y in concatenated, pd.DataFrame(Y):
        period, run = find_chronology(y, check_target(y))
        assert_array_equal([period, run[period]], [Y.period, Y.run])


def test_chronology_infers_periods_from_plain_times():
    y = [3, 2, 1, 2, 1, 5]
    assert find_chronology(y, check_target(y)).period.tolist() == [0, 0, 0, 1, 1, 2]


def test_select_latest_rows_pools_short_runs():
    one_period = [0, -20]
    _, y = link_states([one_period * 200, one_period * 5, one_period * 100, one_period * 5], -8, 1)
    select_latest_rows = find_chronology(y, check_target(y)).select_latest_rows(0.5)
    assert_array_equal(select_latest_rows, np.repeat([0, 1, 0, 0, 1, 1], [100, 100, 5, 50, 50, 5]))


@pytest.mark.parametrize(
    ("n_splits", "y", "message"), [(500, Y, "too few"), (1, Y, "at least 2"), (2, None, "needs y")]
)
def test_split_invalid_input_raises(n_splits, y, message):
    with pytest.raises(ValueError, match=message):
        next(PeriodSplit(n_splits).split(X, y))
