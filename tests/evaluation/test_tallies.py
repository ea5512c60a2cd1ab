import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitweave.evaluation.tallies import PullTally, Rate, ResolutionTally


def filled(kind, values):
    tally = kind(1)
    for part in np.array_split(np.array(values, float), 3):
        tally.add(np.zeros((len(part), 1), int), part)
    return tally.figure(0)


@given(st.lists(st.floats(1e-6, 1e3) | st.floats(-1e3, -1e-6) | st.just(np.inf), min_size=1))
def test_the_68_percent_point_is_the_exact_one_rounded_up(errors):
    exact = sorted(np.abs(errors))[-(-68 * len(errors) // 100) - 1]
    figure = filled(ResolutionTally, errors)
    assert (figure.total, figure.failed) == (len(errors), errors.count(np.inf))
    assert figure.value is None if exact == np.inf else exact <= figure.value <= exact * 1.012


def test_nan_is_an_infinite_error_and_an_outlying_pull():
    assert filled(ResolutionTally, [0.1, np.nan]).value is None
    pull = filled(PullTally, [1, 2, 3, 5, -7, np.nan])
    assert (pull.mean, pull.width, pull.outside.count, pull.outside.total) == (2, 1, 3, 6)


def test_binomial_error():
    assert Rate.of(90, 100).error == pytest.approx(0.03)
    assert Rate.of(0, 0) == Rate(None, None, 0, 0)
