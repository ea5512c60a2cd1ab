import numpy as np
from layouts import LAYOUTS, events_of

from hitweave.detectors.detector import load_detector
from hitweave.pipeline.calibrate import calibrate
from hitweave.pipeline.held_out import fits_better, hold_out
from hitweave.simulation.simulate import simulate_events


def test_each_event_is_either_used_or_held_out():
    events = events_of(LAYOUTS["barrel"].table(8))
    used, held = (part.hits.counts for part in hold_out(events))
    assert np.array_equal(used + held, events.hits.counts)
    assert np.flatnonzero(held).tolist() == [1, 5] and not (used * held).any()


def test_a_gain_counts_only_beyond_its_error():
    noise = np.tile([1.0, -1.0], 50)  # their sum has an error of 10
    assert fits_better(noise + 0.15)
    assert not fits_better(noise + 0.05) and not fits_better(np.zeros(0))


def test_drift_constants_that_are_right_mostly_stay():
    """New ones must gain one standard error, which chance gives them one time in six."""
    belle2 = load_detector("belle2")
    samples = (simulate_events(belle2, "prompt", events=range(12), seed=seed) for seed in range(8))
    found, true = [calibrate([events], belle2, "run") for events in samples], belle2.calibration
    assert sum((one.time_offset, one.drift) == (true.time_offset, true.drift) for one in found) >= 4
