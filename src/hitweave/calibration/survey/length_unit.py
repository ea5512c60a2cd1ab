"""Refuse a detector that is too small to be real: its lengths are not in mm, so its pT is wrong.

With no field the tracks are right in any unit, so nothing is refused.
"""

import numpy as np

from hitweave.calibration.beam.planes import empty_radius
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.events.hit_kinds import is_wire

# ATLAS's first pixels were 50 mm from the beam. Only a few vertex detectors come within 6 mm, and
# a tracker around one of those is larger than any that is given in centimetres.
_NEAREST_SENSOR, _LARGEST_IN_CM = 6.0, 250.0  # mm
_SMALLEST_TRACKER, _FEWEST_HITS = 15.0, 50  # mm across, and the hits that show it
_SMALLEST_CELL = 3.5  # mm: ATLAS's straws are 4 mm wide, and its largest drift tubes 30 mm


def refuse_tiny_tracker(events: Events, detector: Detector) -> None:
    points = np.column_stack([events.hits[k] for k in "xyz"])
    if not detector.field.any() or len(points) < _FEWEST_HITS:
        return
    if 0 < (size := np.ptp(points, axis=0).max()) < _SMALLEST_TRACKER:
        raise _refusal(f"All hits lie within {size:.2g} mm of each other", "metres")
    if not len(on_sensors := points[~is_wire(events.hits)]):
        return
    for across in ([0, 1], [1, 2], [0, 2]):
        if np.hypot(*points[:, across].T).max() > _LARGEST_IN_CM:
            continue
        radius = empty_radius(np.unique(on_sensors[:, across], axis=0))
        if radius < _NEAREST_SENSOR:
            raise _refusal(f"Hits surround the beam at only {radius:.2g} mm", "centimetres")


def refuse_tiny_cells(events: Events, detector: Detector) -> None:
    """The wires of a proportional chamber, which measures no drift, may well be that close."""
    chamber, hits = detector.calibration.chamber, events.hits
    if not (detector.field.any() and chamber and chamber.cell < _SMALLEST_CELL):
        return
    if any((abs(hits[k]) > 0).any() for k in ("drift_distance", "drift_time") if k in hits):
        raise _refusal(f"The drift cells are only {chamber.cell:.2g} mm wide", "centimetres")


def _refusal(evidence: str, unit: str) -> InputError:
    return InputError(
        f"{evidence}, so the lengths are probably in {unit}, and must be in millimetres. If the"
        " detector really is that small, give a description of it with -d."
    )
