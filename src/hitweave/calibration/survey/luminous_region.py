"""Where found tracks come from, whatever kinds of hit they have."""

import numpy as np

from hitweave.detectors.description import Source
from hitweave.detectors.detector import Detector
from hitweave.finding.finder import Found
from hitweave.finding.weave.general.source import WIDEST_SOURCE, perigees_of, source_of
from hitweave.fitting.medium import medium_of
from hitweave.physics.units import PION_MASS

_SIGMAS_A_MEDIAN, _SIGMAS_A_DECILE = 1.48, 1 / 1.64  # of the size of a normal variable
_SHORTEST = 20.0  # mm: a few collisions do not show how far along the beam the others are
_FEW_EVENTS = 20
_ROUNDS = 6


def luminous_region(tracks: Found, detector: Detector) -> Source:
    """With no common source, as of cosmic rays, the spread is as large as that of the tracks."""
    medium = medium_of(detector, PION_MASS)
    helices = tracks.steps["helix"][tracks.step_offsets[:-1]]
    centre, source = np.zeros(3), source_of(Source(), medium)
    for _ in range(_ROUNDS):  # of a fit with Cauchy's weights
        moved = source._replace(centre=(centre[0], centre[1], centre[2]))
        d0, z0, cos_phi, sin_phi = perigees_of(helices, moved, medium.field).T
        width = _SIGMAS_A_MEDIAN * np.median(np.abs(d0)) + 1e-3
        weight = 1 / np.hypot(1, d0 / width)
        slopes = np.stack([-sin_phi, cos_phi], 1) * weight[:, None]
        centre += [*np.linalg.lstsq(slopes, d0 * weight, rcond=0.1)[0], np.median(z0)]
    length = _SIGMAS_A_DECILE * np.quantile(np.abs(z0[np.abs(d0) <= 2 * width]), 0.9)
    if np.count_nonzero(np.diff(tracks.offsets)) < _FEW_EVENTS:
        length = max(length, _SHORTEST)
    if width > WIDEST_SOURCE:
        centre[:] = 0
    back = medium.frame.T if medium.field else np.eye(3)  # from the source's own frame
    (x, y, z), spread = (back @ centre).round(3).tolist(), abs(back) @ [width, width, length]
    return Source(centre=(x, y, z), spread=spread.round(3).tolist())
