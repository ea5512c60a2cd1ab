"""Fit charged tracks: linearise about a path, anneal, and move the path to the result.

The filter runs from the last hit to the first. The covariance at the start is then a filtered one,
and keeps its digits however loose the prior is.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.events.records import joined
from hitweave.events.schema import BAD_SEED, DIVERGED, FITTED, TOO_FEW_HITS
from hitweave.fitting.annealing import (
    DAF_MEASUREMENT,
    MOST_ROUNDS,
    TEMPERATURES,
    fit_t0,
    fit_weighted,
    reweigh,
    settled,
    time_residual,
)
from hitweave.fitting.bethe_heitler import mixtures
from hitweave.fitting.gaussian_sum import sum_gaussians
from hitweave.fitting.kalman import TRACK_STATE, smooth_start
from hitweave.fitting.linearise import delay_arrival, linearise
from hitweave.fitting.measurements import is_timed
from hitweave.fitting.paths import helix_of, is_sane, keep_helix
from hitweave.fitting.radiation import RADIATOR, allow_radiation, radiates
from hitweave.fitting.reframing import refit_in_other_frames
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.jit.sharing import can_share, shared_map
from hitweave.physics.helix import shifted
from hitweave.propagation.matrices import row_of, scaled, set_row, vector
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import Z
from hitweave.propagation.propagator import feels_field

FIT = np.dtype(
    [
        ("status", "i8"),
        ("bent", "i8"),  # 0 for a track that met no field, and so has no momentum
        ("first", "f8", 7),
        ("last", "f8", 7),
        ("covariance", "f8", (5, 5)),
        ("last_covariance", "f8", (5, 5)),
        *[(name, "f8") for name in ("chi2", "ndf")],
        ("time", "f8"),  # ns after `t0`, by the track's wires alone
        ("time_weight", "f8"),  # its inverse variance; 0 with no wire
    ]
)
FITTED_HIT = np.dtype(
    [
        *[(name, "f8") for name in ("weight", "residual", "residual_error", "drift_time")],
        *[(name, "f8") for name in ("residual_v", "residual_v_error")],
        ("side", "i8"),
    ]
)
_FREE_ROUNDS, _FEWEST_ROWS = 3, 4
# A timed track keeps its linearisation within this part of what `_moves_far` allows, and these mm.
_TIMED_REACH, _TIMED_Z = 0.25, 10.0
_ELECTRONS_AT_ONCE = 128  # so that their states stay in the cache
_SHARED_AT_ONCE = 1000  # tracks, which take about 10 ms
# The prior's variances, about the reference: wide enough to leave any measurement alone.
_PRIOR_U, _PRIOR_Z, _PRIOR_PHI = 60.0**2, 600.0**2, 0.5**2  # mm2, mm2, rad2
_PRIOR_TAN_LAMBDA, _PRIOR_Q_OVER_PT = 2.0**2, 3.0**2  # each plus the parameter's own square


def fit_paths(steps: Array, offsets: Array, hits: Array, medium: Medium) -> tuple[Array, Array]:
    """Fit every path. One that fails is flagged, with NaN for its figures.

    A track that no helix round the field's axis describes gets its `steps` reordered, in place.
    """
    fits, fitted_hits = _fit_as_assumed(steps, offsets, hits, medium)
    refit_in_other_frames(_fit_as_assumed, steps, offsets, hits, medium, fits, fitted_hits)
    return fits, fitted_hits


def _fit_as_assumed(
    steps: Array, offsets: Array, hits: Array, medium: Medium
) -> tuple[Array, Array]:
    """An electron's Kalman fit only prepares the path and weights for the Gaussian sum filter."""
    n_tracks, is_electron = len(offsets) - 1, radiates(medium)

    def fit(tracks: slice) -> tuple[Array, Array]:
        ends = offsets[tracks.start : tracks.stop + 1]
        own, ends = steps[ends[0] : ends[-1]], ends - ends[0]
        room = len(own) * is_electron
        kept = np.zeros(room, TRACK_STATE), np.zeros(room, RADIATOR)
        fits, fitted_hits = _fit_all(own, ends, hits, medium, *kept)
        if room:
            sum_gaussians(fits, *kept, ends, mixtures())
        return fits, fitted_hits

    size = _ELECTRONS_AT_ONCE if is_electron else _SHARED_AT_ONCE if can_share() else n_tracks
    if n_tracks <= size:
        return fit(slice(0, n_tracks))
    parts = shared_map(fit, [slice(first, first + size) for first in range(0, n_tracks, size)])
    return joined([fits for fits, _ in parts]), joined([own for _, own in parts])


@kernel
def _fit_all(
    steps: Array, offsets: Array, hits: Array, medium: Medium, kept: Array, radiators: Array
) -> tuple[Array, Array]:
    """Tracks may radiate if `kept` and `radiators` have room for the states of all of them."""
    fits, fitted_hits = np.zeros(len(offsets) - 1, FIT), np.zeros(len(steps), FITTED_HIT)
    longest = 0
    for track in range(len(fits)):
        longest = max(longest, offsets[track + 1] - offsets[track])
    states, measurements = np.zeros(longest, TRACK_STATE), np.zeros(longest, DAF_MEASUREMENT)
    path, spare = np.empty(longest, steps.dtype), np.zeros(1, TRACK_STATE)
    on_path = np.empty(longest, hits.dtype)
    for track in range(len(fits)):
        start, n = offsets[track], 0
        for i in range(start, offsets[track + 1]):
            result = fitted_hits[i]
            result.residual = result.residual_error = result.drift_time = np.nan
            result.residual_v = result.residual_v_error = np.nan
        # Hits that the path never reached come last.
        while start + n < offsets[track + 1] and steps[start + n].reached:
            n += 1
        for i in range(n):
            path[i] = steps[start + n - 1 - i]
        # A track's hits lie far apart in memory, and a short loop fetches many at once.
        for i in range(n):
            on_path[i] = hits[path[i].hit]
            path[i].hit = i
        fit = fits[track]
        own = kept[start : start + n] if len(kept) else states[:n]
        radiating = radiators[start : start + n]
        fit.status = _fit(path[:n], on_path, medium, own, measurements[:n], radiating, spare, fit)
        if fit.status == FITTED:
            for i in range(n):
                _report(own[i], measurements[i], fitted_hits[start + n - 1 - i])
    return fits, fitted_hits


@inner
def _fit(
    path: Array,
    hits: Array,
    medium: Medium,
    states: Array,
    measurements: Array,
    radiators: Array,
    spare: Array,
    fit: Record,
) -> int:
    rows, has_wires, timed = 0, False, False
    for i in range(len(path)):
        step, hit = path[i], hits[path[i].hit]
        if not (is_sane(helix_of(step.helix)) and math.isfinite(step.arc) and hit.n_rows):
            return BAD_SEED
        states[i].n_rows, measurements[i].two_sided = hit.n_rows, hit.on_wire
        rows, has_wires = rows + hit.n_rows, has_wires or hit.on_wire
        timed |= is_timed(hit)
        lean = 0.5 * step.side if hit.on_wire else 0.5
        measurements[i].left, measurements[i].right = (
            step.trusted * (0.5 + lean),
            step.trusted * (0.5 - lean),
        )
    if rows < _FEWEST_ROWS:
        return TOO_FEW_HITS
    fit.bent = feels_field(helix_of(path[len(path) - 1].helix), helix_of(path[0].helix), medium)
    parameters = 2 + fit.bent + _measured_along_wires(path, hits)
    if rows < parameters:
        return TOO_FEW_HITS

    # Drift times need a new `t0` in each round, and come with a path that is nearly right.
    # Any other track goes on until it stands still: without wires, mostly after one round.
    t0, stage, moved = 0.0, 0, True
    for round_ in range(MOST_ROUNDS):
        if moved:
            linearise(path, hits, medium, fit.bent != 0, t0, states, measurements, spare)
            if len(radiators) and fit.bent:
                allow_radiation(path, hits, measurements, medium, states, radiators)
        last = helix_of(path[0].helix)
        q_variance = _PRIOR_Q_OVER_PT + last.q_over_pt**2 if fit.bent else 0.0
        prior = (_PRIOR_U, _PRIOR_Z, _PRIOR_PHI, _PRIOR_TAN_LAMBDA + last.tan_lambda**2, q_variance)
        fit.chi2 = fit_weighted(states, measurements, prior, spare[0].noise)
        done = stage == len(TEMPERATURES)
        if timed:
            moved = _moves_far(path, states, _TIMED_REACH) or _slides_far(states)
        else:
            moved = _moves_far(path, states, 1.0)
            done = not moved and ((done and not has_wires) or settled(states, measurements))
            moved |= has_wires
        done |= round_ == MOST_ROUNDS - 1
        if (moved or done) and not _move_path(path, states):
            return DIVERGED
        if done:
            break
        if not timed and _moves_far(path, states, 10.0) and round_ < _FREE_ROUNDS:
            continue  # residuals about a wrong path say nothing of the hits
        stage = min(stage, len(TEMPERATURES) - 1)
        stage += reweigh(states, measurements, TEMPERATURES[stage])
        before, t0 = t0, fit_t0(states, measurements, t0, medium.time_sigma)
        if timed and not moved:
            delay_arrival(path, hits, medium, t0 - before, measurements)

    ndf = -float(parameters)
    for i in range(len(path)):
        ndf += states[i].n_rows * (measurements[i].left + measurements[i].right)
    fit.ndf = max(ndf, 0.0)
    keep_helix(fit.first, helix_of(path[len(path) - 1].helix))
    keep_helix(fit.last, helix_of(path[0].helix))
    covariance = states[len(path) - 1].covariance
    # A wire taken on the wrong side leaves no trace but a high chi-square.
    if has_wires:
        gradient, fit.time_weight = time_residual(states, measurements)
        fit.time = t0 + gradient / max(fit.time_weight, 1e-9)
    scale = max(fit.chi2 / max(fit.ndf, 1.0), 1.0) if has_wires else 1.0
    smooth_start(states, prior, fit.last_covariance, spare[0].noise)
    for i in range(5):
        set_row(fit.covariance, i, scaled(row_of(covariance, i), scale))
        set_row(fit.last_covariance, i, scaled(row_of(fit.last_covariance, i), scale))
        if i < 4 + fit.bent and not covariance[i, i] > 0:
            return DIVERGED
    return FITTED if ndf > -0.5 else TOO_FEW_HITS


@inline
def _measured_along_wires(path: Array, hits: Array) -> int:
    """How many of z and tan(lambda) the hits measure. The wires of one superlayer tell neither."""
    superlayer, others = hits[path[len(path) // 2].hit].superlayer, 0
    for i in range(len(path)):
        hit = hits[path[i].hit]
        if not is_timed(hit):
            return 2
        others += hit.superlayer != superlayer
    return min(others, 2)


@inline
def _slides_far(states: Array) -> bool:
    """Whether z has changed by enough to matter to stereo wires, and to the signal's run."""
    farthest = 0.0
    for i in range(len(states)):
        farthest = max(farthest, abs(states[i].state[Z]))
    return farthest > _TIMED_Z


@inline
def _moves_far(path: Array, states: Array, times: float) -> bool:
    """Whether the result is too far from the path for its derivatives and scattering to hold."""
    for i in range(len(path)):
        u, _, phi, dip, q = vector(states[i].state)
        helix = helix_of(path[i].helix)
        turn = abs(phi) + abs(dip) / (1 + abs(helix.tan_lambda)) + 0.002 * abs(u)
        if not (turn < 0.02 * times and abs(q) < times * (0.1 * abs(helix.q_over_pt) + 0.002)):
            return True
    return False


@inner
def _move_path(path: Array, states: Array) -> bool:
    for i in range(len(path)):
        helix = shifted(helix_of(path[i].helix), *vector(states[i].state))
        if not is_sane(helix):
            return False
        keep_helix(path[i].helix, helix)
    return True


@inner
def _report(state: Record, measurement: Record, result: Record) -> None:
    miss = state.expected[0] - measurement.centre[0]
    result.weight, result.drift_time = measurement.left + measurement.right, measurement.time
    result.residual_error = math.sqrt(measurement.variance[0] + state.expected_variance[0])
    result.residual = -miss
    if state.n_rows == 2:
        result.residual_v = measurement.centre[1] - state.expected[1]
        result.residual_v_error = math.sqrt(measurement.variance[1] + state.expected_variance[1])
    if measurement.two_sided:
        result.side = 1 if miss > 0 else -1
        result.residual = measurement.radius - abs(miss)
