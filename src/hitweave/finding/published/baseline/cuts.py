"""Cuts on the measurements of single hits."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.schema import CDC, SVD

_ADC = (5, 800)  # below lies cross-talk, and above electrons that spiral along a wire
_WIRE_TIMES = (-10.0, 560.0)  # ns
_STRIP_TIME, _STRIP_COINCIDENCE = 20.0, 14.0  # ns: after the collision; between u and v


def good_wires(events: Events, detector: Detector) -> Array:
    hits = events.hits
    time = detector.wire_time(hits["tdc"], events.t0[hits.group])
    return (
        (hits["subdetector"] == CDC)
        & (hits["adc"] >= _ADC[0])
        & (hits["adc"] <= _ADC[1])
        & (hits["tot"] != 0)  # a readout without it gives -1
        & (time > _WIRE_TIMES[0])
        & (time < _WIRE_TIMES[1])
    )


def good_points(events: Events) -> Array:
    hits = events.hits
    time_u, time_v = hits["time_u"], hits["time_v"]
    late = np.abs(0.5 * (time_u + time_v) - events.t0[hits.group]) > _STRIP_TIME
    return (hits["subdetector"] == SVD) & ~late & ~(np.abs(time_u - time_v) > _STRIP_COINCIDENCE)
