"""Whether tracks bend, about which axis, and where along z."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from hitweave.calibration.linear_fit import NO_PROFILE, LinearModel, PaddedTracks, dot
from hitweave.calibration.survey.true_tracks import main_axis
from hitweave.events.collection import Array
from hitweave.physics.angles import unit
from hitweave.physics.matrices import matvec, vecmat

_PIECES = 3  # of the field between two planes


def field_axis(tracks: PaddedTracks, layers: Array) -> tuple[Array, bool]:
    """The axis about which helices fit best, and whether the tracks plainly bend."""
    chord = unit(tracks.points[:, -1] - tracks.points[:, 0])
    axes = [np.eye(3)[k] for k in (1, 0, 2) if np.median(abs(chord[:, k])) < 0.9998]
    sag = np.cross(chord, tracks.points.mean(axis=1) - tracks.points[:, 0])
    scatter = np.array([_scatter(tracks, layers, axis) for axis in [*axes, main_axis(unit(sag))]])
    left = np.median(np.hypot(scatter[:, 1], scatter[:, 2]), axis=1)
    left[-1] *= 1.3  # a magnet seldom stands askew
    best = int(np.argmax(left <= 1.02 * left.min()))
    long = tracks.real.sum(axis=1) > 3
    line, circle, dip = np.median(scatter[best][:, long if long.mean() > 0.2 else ~long], axis=1)
    # Scattering is alike in both views, and the errors of hits are not smooth.
    bends = (line > 4 * dip and circle < 0.5 * line) or (line > 1.5 * dip and circle < 0.1 * line)
    gaps = np.linalg.norm(np.diff(tracks.points, axis=1), axis=2)
    if np.median((gaps > 0.3 * gaps.max(axis=1, keepdims=True)).sum(axis=1)) >= 3:
        bends |= circle < 0.12 * line  # two kinks or more seldom make a circle
    length = np.median(np.linalg.norm(tracks.points[:, -1] - tracks.points[:, 0], axis=1))
    plain = line > length * (2e-5 if long.mean() > 0.2 else 2e-3)
    return [*axes, main_axis(unit(sag))][best], bool(bends and plain)


def quiet_axis(tracks: PaddedTracks) -> Array:
    """With no field: a coordinate axis that tracks do not run along."""
    chord = abs(unit(tracks.points[:, -1] - tracks.points[:, 0]))
    reach = np.quantile(chord, 0.9, axis=0)
    return np.eye(3)[next((k for k in (1, 2) if reach[k] < 0.7), reach.argmin())]


def _scatter(tracks: PaddedTracks, layers: Array, axis: Array) -> Array:
    """Each track's distance from a line and from a circle across the axis, and along the axis."""
    line, helix = (LinearModel.of(tracks, layers, axis, tesla).plain() for tesla in (0.0, 1.0))
    weighted = np.array([line.weighted_residual[0], *helix.weighted_residual])
    return 1e-6 * np.sqrt(dot(weighted, weighted) / tracks.real.sum(axis=1))


def field_profile(model: LinearModel, variances: Array) -> Array:
    """Rows of z and scale, flat within pieces of the gaps between planes.

    Tracks show only the shape of the field's double integral at the planes. Of the fields that
    give it, this is the most even one that has one sign.
    """
    planes = np.unique(model.layers["centre"][:, 2].round())
    edges = np.interp(
        np.arange(_PIECES * (len(planes) - 1) + 1) / _PIECES, np.arange(len(planes)), planes
    )
    ramp = 0.02 * np.diff(edges)
    nodes = np.column_stack([edges[:-1] + ramp, edges[1:] - ramp]).ravel()
    pieces = np.repeat(np.eye(len(ramp)), 2, axis=1)
    ref = model.reference
    shapes = ref.sagitta_in(model.tracks.points[..., 2], nodes, pieces)
    target = ref.offset[0] + ref.curvature * ref.arc**2 / 2

    errors = model.variances(variances, model.solve_with(variances).likely_curvature)
    precision = replace(model, tesla=0.0).solve(*errors).precision[0]
    normal = shapes.swapaxes(1, 2) @ precision @ shapes
    right = vecmat(matvec(precision, target), shapes)
    total = dot(target, matvec(precision, target))
    steps = np.diff(np.eye(len(ramp)), axis=0)
    steps[_PIECES - 1 :: _PIECES] *= 0.1  # a magnet more likely ends near a plane

    scale = np.ones(len(ramp))
    for _ in range(30):
        curvature = right @ scale / (normal @ scale @ scale).clip(1e-30)
        chi2 = (total - curvature * (right @ scale)).clip(0)
        weight = 1 / (1 + chi2 / (2 * np.median(chi2) + 1e-12))
        matrix = np.tensordot(weight * curvature**2, normal, 1)
        matrix += steps.T @ steps * (10 + 1e-7 * np.trace(matrix)) + 1e-3 * np.eye(len(scale))
        root = np.linalg.cholesky(matrix)
        scale = nnls(root.T, np.linalg.solve(root, weight * curvature @ right))[0]
        if not scale.any():
            return NO_PROFILE
        scale /= scale.max()
    return np.array([nodes, scale @ pieces]).round(4)
