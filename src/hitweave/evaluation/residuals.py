"""How far fitted tracks start from the truth, in the five parameters of `physics/helix.py`."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.evaluation.matching import MATCHED, Matching, join, track_column
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.indexing import first_of_each, pick
from hitweave.events.schema import FITTED
from hitweave.fitting.medium import field_frame
from hitweave.jit.kernel import inline, inner
from hitweave.physics.helix import Helix, advance, arc_to_point, from_momentum, offset_from
from hitweave.physics.material import crossing, inside

PARAMETERS = ("u", "z", "phi", "tan_lambda", "q_over_pt")

MIN_FIT_WEIGHT = 0.5
MAX_GAS = 30.0  # mm: a cell or two, which scatters far less than a fit can resolve
AT_HIT = "the true state at the track's first weighted hit, if that hit is its particle's"
FROM_VERTEX = (
    "the vertex truth carried along its helix, only for particles with no material sheet "
    f"and at most {MAX_GAS:g} mm of gas between vertex and first hit"
)

_STATE = ("x", "y", "z", "px", "py", "pz")
_HIT_TRUTH = tuple(f"true_{name}" for name in _STATE)
_STEP = 2.0  # mm of transverse path between looks for material
_MAX_ARC = 1e4  # mm; bounds the search when a fit is wild


@dataclass(frozen=True)
class Residuals:
    """Matched, fitted tracks whose true state is known where they start."""

    truth: str  # AT_HIT or FROM_VERTEX
    track: Array  # which of the tracks
    residual: Array  # fitted less true; a column for each of PARAMETERS
    pull: Array


def start_residuals(events: Events, matching: Matching, detector: Detector) -> Residuals:
    """Compare each matched fit with the truth at the same place. `events` must have tracks."""
    tracks = matching.tracks
    is_fitted = track_column(events, tracks.row, "status") == FITTED
    track = np.flatnonzero((tracks.verdict == MATCHED) & is_fitted)
    found = residuals_of(
        events, tracks.row[track], tracks.particle[track], matching.hit_particle, detector
    )
    return replace(found, track=track[found.track])


def has_true_states(events: Events) -> bool:
    return events.track_hits is not None and all(name in events.hits for name in _HIT_TRUTH)


def residuals_of(
    events: Events, row: Array, particle: Array, hit_particle: Array, detector: Detector
) -> Residuals:
    """For these rows of `events.tracks`. `particle` and `hit_particle` are rows of particles."""
    assert events.tracks is not None and events.particles is not None
    frame = field_frame(detector)
    field = float(detector.field @ frame[2])
    fitted = _states(events.tracks, _STATE, row, events.tracks["charge"][row])
    if "direction_x" in events.tracks:  # a line has no momentum, and its charge of 0 bends nothing
        line = np.isnan(fitted[:, 3])
        fitted[line, 3:6] = np.stack([events.tracks[f"direction_{k}"][row[line]] for k in "xyz"], 1)
    charge = events.particles["charge"][particle]

    at_hit = has_true_states(events)
    if at_hit:
        hit = _first_weighted_hits(events)[row]
        true = _states(events.hits, _HIT_TRUTH, hit, charge)
        known = pick(hit_particle, hit, -1) == particle
    else:
        true = _states(events.particles, ("vx", "vy", "vz", "px", "py", "pz"), particle, charge)
        known = np.zeros(len(row), bool)
        along_z = float(detector.field[2])
        _mark_clear_paths(true, fitted, along_z, detector.surfaces, detector.gas, known)
    known &= np.isfinite(true).all(axis=1)

    residual = np.zeros((known.sum(), len(PARAMETERS)))
    _subtract(_turned(fitted[known], frame), _turned(true[known], frame), field, residual)
    variance = events.tracks["covariance"].reshape(-1, 25)[row[known], ::6]
    with np.errstate(divide="ignore", invalid="ignore"):  # a broken covariance is an outlying pull
        pull = residual / np.sqrt(variance)
    return Residuals(AT_HIT if at_hit else FROM_VERTEX, np.flatnonzero(known), residual, pull)


def _turned(states: Array, frame: Array) -> Array:
    """The same states in the frame of the covariance, whose z axis is the field."""
    return np.hstack([states[:, :3] @ frame.T, states[:, 3:6] @ frame.T, states[:, 6:]])


def _states(table: Collection, names: tuple[str, ...], rows: Array, charge: Array) -> Array:
    """Rows of position, momentum and charge."""
    columns = [pick(table[name], rows, np.nan) for name in names]
    return np.stack([*columns, charge], axis=1, dtype=np.float64)


def _first_weighted_hits(events: Events) -> Array:
    """For each row of `events.tracks`, the row of the first hit that its fit kept, or -1."""
    hits, tracks, steps = events.hits, events.tracks, events.track_hits
    assert tracks is not None and steps is not None
    kept = np.flatnonzero(steps["weight"] >= MIN_FIT_WEIGHT)
    step = pick(kept, first_of_each(steps.group[kept], len(tracks), kept), -1)
    event, _, (of_hit, of_track) = join(
        (hits.group, hits["hit_id"]), (tracks.group, pick(steps["hit_id"], step, 0))
    )
    hit = np.full(len(event), -1)
    hit[of_hit] = np.arange(len(hits))
    return np.where(step >= 0, hit[of_track], -1)


@inline
def _helix(states: Array, i: int) -> Helix:
    s = states[i]
    return from_momentum(s[0], s[1], s[2], s[3], s[4], s[5], s[6])


@inner
def _subtract(fitted: Array, true: Array, field: float, residual: Array) -> None:
    for i in range(len(fitted)):
        # The covariance is in the fitted track's frame, so that is the reference.
        offset = offset_from(_helix(fitted, i), _helix(true, i), field)
        for k in range(len(offset)):
            residual[i, k] = -offset[k]


@inner
def _mark_clear_paths(
    vertices: Array, starts: Array, field: float, surfaces: Array, gas: Array, clear: Array
) -> None:
    """Mark the particles that meet next to no matter on the way to their track's start."""
    for i in range(len(vertices)):
        here = _helix(vertices, i)
        arc = arc_to_point(here, starts[i, 0], starts[i, 1], field)
        clear[i] = abs(arc) < _MAX_ARC
        steps, in_gas = int(abs(arc) / _STEP) + 1 if clear[i] else 0, 0.0
        for _ in range(steps):
            there = advance(here, arc / steps, field)
            r_here, r_there = math.hypot(here.x, here.y), math.hypot(there.x, there.y)
            for k in range(len(gas)):
                if inside(gas[k], r_there, there.z):
                    in_gas += abs(arc) / steps * math.hypot(1.0, here.tan_lambda)
            for k in range(len(surfaces)):
                if crossing(surfaces[k], r_here, here.z, r_there, there.z) >= 0:
                    clear[i] = False
            if in_gas > MAX_GAS or not clear[i]:
                clear[i] = False
                break
            here = there
