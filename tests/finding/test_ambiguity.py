import numpy as np
import pytest

from hitweave.finding.ambiguity import Selection, resolve_ambiguities
from hitweave.finding.sorting import FALLING, RISING, make_room
from hitweave.fitting.paths import STEP

CANDIDATES = [[0, 1, 2, 3], [3, 4, 5, 6], [2, 3, 6, 7], [7, 8]]


@pytest.mark.parametrize(
    ("order", "selection", "expected"),
    [
        ([0, 1, 2, 3], Selection(), {0: [0, 1, 2, 3], 1: [4, 5, 6], 2: [7], 3: [8]}),
        ([2, 0], Selection(), {2: [2, 3, 6, 7], 0: [0, 1]}),
        # A candidate that is dropped leaves its hits to those after it.
        ([0, 1, 2, 3], Selection(max_shared=0.25), {0: [0, 1, 2, 3], 1: [4, 5, 6], 3: [7, 8]}),
        ([0, 1, 2, 3], Selection(min_hits=4), {0: [0, 1, 2, 3], 3: [7, 8]}),
        ([0, 1, 2, 3], Selection(min_score=2.5), {0: [0, 1, 2, 3], 1: [4, 5, 6]}),
    ],
)
def test_a_shared_hit_stays_with_the_first_candidate_that_is_accepted(order, selection, expected):
    steps, owner = np.zeros(14, STEP), np.full(9, -1)
    steps["hit"], steps["gain"] = np.concatenate(CANDIDATES), 1.0
    offsets = np.array([0, 4, 8, 12, 14])
    accepted, n_hits, kept = resolve_ambiguities(np.array(order), offsets, steps, owner, selection)
    hits = [own.tolist() for own in np.split(kept["hit"], np.cumsum(n_hits)[:-1])]
    assert list(zip(accepted.tolist(), hits, strict=True)) == list(expected.items())
    assert [np.flatnonzero(owner == k).tolist() for k in range(len(hits))] == hits


@pytest.mark.parametrize("order", [RISING, FALLING])
def test_a_short_sorted_list_is_the_start_of_a_stable_sort(order):
    values = np.random.default_rng(0).integers(12, size=40).astype(float)
    items, keys = np.zeros(5, np.int64), np.zeros(5)
    for i, value in enumerate(values):
        if (place := make_room(items, keys, min(i, 5), value, order)) < 5:
            items[place], keys[place] = i, value
    assert items.tolist() == np.argsort(order * values, kind="stable")[:5].tolist()
