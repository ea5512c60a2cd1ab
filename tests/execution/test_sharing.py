"""Threads that have no batch help with another's."""

import threading

import pytest

import hitweave
from hitweave.execution.threads import ordered_map
from hitweave.jit.sharing import shared_map


def test_an_idle_thread_takes_part_of_a_batch():
    both = threading.Barrier(2, timeout=60)

    def meet(item):
        both.wait()
        return item, threading.get_ident()

    ((first, second),) = ordered_map(lambda items: shared_map(meet, items), ["ab"], 2)
    assert (first[0], second[0]) == ("a", "b") and first[1] != second[1]


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_busy_threads_do_their_own_parts_in_order(threads):
    done = ordered_map(lambda n: shared_map(str, range(n)), range(40), threads)
    assert list(done) == [[str(k) for k in range(n)] for n in range(40)]


def test_an_error_in_a_part_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda items: shared_map(lambda k: 1 / k, items), [range(9)], 2))


def test_a_dense_event_gives_the_same_file_on_any_number_of_threads(tmp_path):
    event = hitweave.simulate(detector="trackml", pileup=50, events=1, seed=3)
    alone, shared = (
        hitweave.reconstruct(event, tmp_path / f"{n}.parquet", threads=n) for n in (1, 3)
    )
    assert alone.n_hits > 25_000 and alone.n_tracks > 2000
    assert alone.path.read_bytes() == shared.path.read_bytes()
