"""Fit again, in a frame of its own, each track that the field's frame does not suit.

The five parameters are singular along the frame's z axis. A beam in a solenoid runs that way, and
a toroid may bend any track through it. Such a track is fitted with x or y in the place of z, by the
same filter and with Runge-Kutta steps, and the result is turned back.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import first_of_each, ranges
from hitweave.events.schema import FITTED
from hitweave.physics.units import BENDING
from hitweave.propagation.frames import fields_at, reframe
from hitweave.propagation.medium import Medium, in_other_frame

# Takes steps, their offsets, hits and a medium; gives the fits and the fitted hits.
Fitter: TypeAlias = Callable[[Array, Array, Array, Medium], tuple[Array, Array]]

_STEEP = 40.0  # tan(lambda), or 25 mrad from the axis, beyond which a track is always fitted again
_FAIRLY_STEEP = 5.0  # beyond which it is if its fit failed, or left its azimuth unsure
_UNSURE_AZIMUTH = 0.05  # radians
_OUTLIER_CHI2, _WORSE = 7.0, 20.0  # for each measurement that is dropped; in all
_SIGNIFICANT = 5.0  # sigmas of q/p
_VISIBLE_SAGITTA = 1.0  # mm at 1 GeV: a seed that the field bends less is given a smaller q/p
_SEED_SAMPLES = np.linspace(0.0, 1.0, 33)  # along a seed, for its mean field


def refit_in_other_frames(
    fit: Fitter,
    steps: Array,
    offsets: Array,
    hits: Array,
    medium: Medium,
    fits: Array,
    fitted_hits: Array,
) -> None:
    """Replace the steps, fits and fitted hits of such tracks, unless that is far worse."""
    tracks = _unsuited(steps, offsets, hits, medium, fits)
    if len(tracks) == 0:
        return
    rows = ranges(offsets[tracks], np.diff(offsets)[tracks])
    seeds = _seeds(hits[steps["hit"][rows["row"]]], rows, medium)
    slopes = np.maximum.reduceat(np.abs(seeds["direction"]), seeds.offsets[:-1])
    for axis in np.unique(best := slopes.argmin(axis=1)):
        own = ranges(seeds.offsets[:-1][best == axis], seeds.counts[best == axis])
        shift, chosen = 2 - int(axis), tracks[best == axis]
        old_steps = steps[seeds["row"][own["row"]]]
        new_steps = _steps(old_steps, seeds, own, shift)
        turned = in_other_frame(medium, np.roll(medium.frame, shift, axis=0))
        arguments = (new_steps, own.offsets, _rolled(hits[old_steps["hit"]], shift))
        new_fits, new_hits = _fit_either_way(fit, *arguments, turned)
        _turn_back(new_fits, turned, medium.frame)

        better = _is_no_worse(new_fits, fits[chosen])
        places, taken = rows["row"][own["row"]], better[own.group]
        fits[chosen[better]] = new_fits[better]
        steps[places[taken]], fitted_hits[places[taken]] = old_steps[taken], new_hits[taken]


def _unsuited(steps: Array, offsets: Array, hits: Array, medium: Medium, fits: Array) -> Array:
    """Tracks of points alone, since the seeds go through the hits' positions."""
    counts = np.diff(offsets)
    tracks = np.flatnonzero(counts >= 2)
    if len(medium.profile) or not len(medium.grid):  # else the field has no axis
        ndf = fits["ndf"].copy()
        bad = (fits["status"] != FITTED) | (fits["covariance"][:, 2, 2] > _UNSURE_AZIMUTH**2)
        suspect = bad | (fits["chi2"] > _WORSE + 2 * ndf) | (ndf < counts - 3)
        suspect |= np.abs(fits["first"][:, 5]) > _STEEP
        tracks = tracks[suspect[tracks]]
        ends = [steps["hit"][rows] for rows in (offsets[tracks], offsets[tracks + 1] - 1)]
        x, y, z = (hits["origin"][ends[1]] - hits["origin"][ends[0]]).T
        tracks = tracks[np.abs(z) > np.where(bad[tracks], _FAIRLY_STEEP, _STEEP) * np.hypot(x, y)]
    if len(tracks) == 0:
        return tracks
    rows = ranges(offsets[tracks], np.diff(offsets)[tracks])
    own, starts = hits[steps["hit"][rows["row"]]], rows.offsets[:-1]
    points = np.where(own["n_rows"][:, None] > 0, own["origin"], np.nan)
    size = np.fmax.reduceat(points, starts) - np.fmin.reduceat(points, starts)
    return np.asarray(
        tracks[(size > 0).any(1) & ~np.logical_or.reduceat(own["n_rows"] == 1, starts)]
    )


def _seeds(hits: Array, rows: Collection, medium: Medium) -> Collection:
    """Rough states on a parabola through each track's ends and middle, in order of flight."""
    track, n, usable = rows.group, len(rows.counts), hits["n_rows"] > 0
    points = hits["origin"]
    end = points[first_of_each(track, n, ~usable, -np.linalg.norm(points - medium.source, axis=1))]
    start = points[first_of_each(track, n, ~usable, -np.linalg.norm(points - end[track], axis=1))]
    length = np.linalg.norm(end - start, axis=1)
    t = np.linalg.norm(points - start[track], axis=1) / length[track]
    middle = first_of_each(track, n, ~usable, np.abs(t - 0.5))
    half = t[middle, None]
    # The parabola is start + t * chord + t * (t - 1) * bow.
    chord, lever = end - start, half * (half - 1)
    bow = (points[middle] - start - half * chord) * lever / (lever**2 + 1e-6)

    along = _SEED_SAMPLES[:, None, None]
    samples = (start + along * chord + along * (along - 1) * bow).reshape(-1, 3) @ medium.frame
    field = fields_at(samples, medium).reshape(-1, n, 3).mean(axis=0) @ medium.frame.T
    bow_per_q = 0.5 * BENDING * length[:, None] * np.cross(chord, field)
    q_over_p = (bow * bow_per_q).sum(axis=1)
    q_over_p /= (bow_per_q**2).sum(axis=1) + (4 * _VISIBLE_SAGITTA) ** 2

    order = np.lexsort((t, ~usable, track))
    t = t[order, None]
    tangent = chord[track] + (2 * t - 1) * bow[track]
    columns = {
        "row": rows["row"][order],
        "usable": usable[order],
        "position": start[track] + t * chord[track] + t * (t - 1) * bow[track],
        "direction": tangent / np.linalg.norm(tangent, axis=1)[:, None],
        "q_over_p": q_over_p[track],
    }
    return Collection(rows.offsets, columns)


def _steps(like: Array, seeds: Collection, own: Collection, shift: int) -> Array:
    """Those rows of the seeds as the fit takes them, in the frame whose axes are rolled."""
    rows, steps = own["row"], np.zeros_like(like)
    position, direction = (np.roll(seeds[k][rows], shift, 1) for k in ("position", "direction"))
    across = np.hypot(*direction.T[:2])[:, None]
    steps["helix"] = np.c_[position, np.c_[direction, seeds["q_over_p"][rows]] / across]
    # Summed within each track, so that rounding does not depend on the rest of the batch.
    arcs = np.zeros((len(own.counts), own.counts.max()))
    hops = np.hypot(*np.diff(position, axis=0, prepend=position[:1]).T[:2])
    arcs[own.group, own.place] = hops * (own.place > 0)
    steps["arc"] = arcs.cumsum(axis=1)[own.group, own.place]
    steps["hit"] = np.arange(len(steps))
    steps["trusted"] = steps["reached"] = seeds["usable"][rows]
    return steps


def _rolled(hits: Array, shift: int) -> Array:
    for name in hits.dtype.names or ():
        if hits[name].shape[1:] == (3,):
            hits[name] = np.roll(hits[name], shift, axis=1)
    return hits


def _fit_either_way(
    fit: Fitter, steps: Array, offsets: Array, hits: Array, medium: Medium
) -> tuple[Array, Array]:
    """Where the hits hardly measure the momentum, scattering is that of the assumed one."""
    fits, fitted_hits = fit(steps, offsets, hits, medium)
    size, sigma = _curvature_over_assumed(fits, medium)
    unmeasured = (fits["status"] != FITTED) | (_SIGNIFICANT * sigma > np.maximum(size, 1))
    if unmeasured.any() or (fitted_hits["weight"] < 0.5).any():
        held, held_hits = fit(steps, offsets, hits, medium._replace(holds_momentum=True))
        # A momentum that came out too high scatters too little, and so may have cost a good hit.
        size, sigma = _curvature_over_assumed(held, medium)
        mends = (held["ndf"] > fits["ndf"] + 1) & (_SIGNIFICANT * sigma > 1)
        chosen = (unmeasured | (mends & (np.abs(size - 1) < 3 * sigma))) & _is_no_worse(held, fits)
        rows = np.repeat(chosen, np.diff(offsets))
        fits[chosen], fitted_hits[rows] = held[chosen], held_hits[rows]
    return fits, fitted_hits


def _curvature_over_assumed(fits: Array, medium: Medium) -> tuple[Array, Array]:
    """The size and the sigma of q/p, in units of the assumed one."""
    assumed = np.hypot(1, fits["first"][:, 5]) * medium.charge / medium.assumed_momentum
    sigma = np.sqrt(np.abs(fits["covariance"][:, 4, 4]))
    return np.abs(fits["first"][:, 6]) / assumed, sigma / assumed


def _is_no_worse(new: Array, old: Array) -> Array:
    """By chi2, with a price on dropped hits. The old one's may be low for a wrong momentum."""
    excess = new["chi2"] - old["chi2"] + _OUTLIER_CHI2 * (old["ndf"] - new["ndf"])
    return np.asarray((new["status"] == FITTED) & ((old["status"] != FITTED) | (excess < _WORSE)))


def _turn_back(fits: Array, medium: Medium, frame: Array) -> None:
    for end, covariance in (("first", "covariance"), ("last", "last_covariance")):
        helices, covariances = fits[end].copy(), fits[covariance].copy()
        reframe(helices, covariances, frame, medium)
        fits[end], fits[covariance] = helices, covariances
