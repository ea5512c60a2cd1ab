"""Known tracks as a linear model: their hits' distances from a helix through three of them.

A Kalman filter fits one track in a known detector. This gives the likelihood of the detector's own
constants from many tracks at once, for a survey and for alignment. Its two views, in and across
the bending plane, are taken as independent, and there is no energy loss.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import bsr_array, csr_array

from hitweave.detectors.layers import BARREL, PLANE
from hitweave.events.collection import Array
from hitweave.physics.angles import unit
from hitweave.physics.matrices import matvec
from hitweave.physics.units import BENDING, PION_MASS

_ABSENT = 1e8  # mm2: the variance of a slot without a hit
_TAILS = 6.0  # degrees of freedom of Student's t
NO_PROFILE = np.zeros((2, 0))


def dot(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i->...", a, b)


def scattering_of(inverse_momentum: Array) -> Array:
    """The variance of a pion's scattering angle in one radiation length."""
    inverse = inverse_momentum.clip(max=20.0)
    return 0.0136**2 * inverse**2 * (1 + (PION_MASS * inverse) ** 2)


def sheet_axes(layers: Array, points: Array) -> Array:
    """Each point's u, v and normal on its own layer, along the last axis but one."""
    outward, z = unit(points * (1, 1, 0)), np.broadcast_to((0.0, 0.0, 1.0), points.shape)
    around, kind = np.cross(z, outward), layers["kind"][..., None, None]
    curved = np.where(
        kind == BARREL, np.stack([around, z, outward], -2), np.stack([around, outward, z], -2)
    )
    return np.where(kind == PLANE, np.stack([layers[k] for k in ("u", "v", "normal")], -2), curved)


@dataclass(frozen=True)
class PaddedTracks:
    """A row for each track, with its hits in order. Spare slots repeat the last hit."""

    points: Array
    layer: Array
    real: Array

    @classmethod
    def of(cls, track: Array, points: Array, layer: Array, longest: int = 16) -> Self:
        """From hits sorted by track and along it. Tracks with under three hits are left out."""
        _, first, count = np.unique(track, return_index=True, return_counts=True)
        first, count = first[count >= 3, None], count[count >= 3, None].clip(max=longest)
        slot = np.arange(count.max(initial=3))
        rows = first + np.minimum(slot, count - 1)
        return cls(points[rows], layer[rows], slot < count)

    def __len__(self) -> int:
        return len(self.real)

    def take(self, rows: Array) -> Self:
        return type(self)(self.points[rows], self.layer[rows], self.real[rows])


@dataclass(frozen=True)
class ReferenceHelix:
    """Points seen from their tracks' helices. The first axis of a pair is the view."""

    curvature: Array  # towards the first view's direction
    cos_dip: Array
    arc: Array  # across the field, from the middle hit
    path: Array
    tangent: Array
    across: Array  # a pair of directions
    offset: Array  # a pair of distances

    @classmethod
    def of(cls, tracks: PaddedTracks, axis: Array, bent: bool, points: Array | None = None) -> Self:
        """`axis` is the field's or, if not `bent`, any that the tracks do not run along."""
        hits, rows = tracks.points, np.arange(len(tracks))
        points = hits if points is None else points
        ends = np.linalg.norm(hits[:, :, None] - hits[:, None, [0, -1]], axis=-1)
        middle = hits[rows, ends.min(axis=2).argmax(axis=1), None]
        east = unit(np.cross(axis, np.eye(3)[np.abs(axis).argmin()]))
        north = np.cross(axis, east)
        flat = east + 1j * north
        before, after = (middle - hits[:, :1]) @ flat, (hits[:, -1:] - middle) @ flat
        chord = before + after
        curvature = bent * 2 * np.sin(np.angle(after * before.conj())) / abs(chord).clip(1e-9)
        curvature = np.where(abs(curvature) < 1e-10, 1e-10, curvature)
        heading = np.exp(1j * np.angle(after * before * chord.conj() if bent else chord))

        def on_circle(places: Array) -> tuple[Array, Array]:
            local = (places - middle) @ flat / heading
            radial = 1 + 1j * curvature * local
            left = (2 * local.imag - curvature * abs(local) ** 2) / (1 + abs(radial))
            return np.angle(radial) / curvature, left

        (arc, left), span = on_circle(points), np.diff(on_circle(hits[:, [0, -1]])[0])
        dip = np.arctan2((hits[:, -1:] - hits[:, :1]) @ axis, span)
        rise, turned = (points - middle) @ axis, heading * np.exp(1j * curvature * arc)
        ahead = turned.real[..., None] * east + turned.imag[..., None] * north
        tangent = np.cos(dip)[..., None] * ahead + np.sin(dip)[..., None] * axis
        side = np.cross(axis, ahead)
        return cls(
            curvature,
            abs(np.cos(dip)).clip(1e-6),
            arc,
            arc * np.cos(dip) + rise * np.sin(dip),
            tangent,
            np.stack([side, np.cross(tangent, side)]),
            np.stack([left, rise * np.cos(dip) - arc * np.sin(dip)]),
        )

    @property
    def sagitta(self) -> Array:
        """What a unit of curvature adds to the first view's offsets."""
        return 2 * (np.sin(self.curvature * self.arc / 2) / self.curvature) ** 2

    def sagitta_in(self, z: Array, nodes: Array, scales: Array) -> Array:
        """The same in fields that vary along z: one for each row of `scales`, on a last axis."""
        fine = np.linspace(z.min(), z.max(), 8192)
        step = fine[1] - fine[0]
        strength = np.array([np.interp(fine[:-1] + step / 2, nodes, scale) for scale in scales])
        once = np.pad(step * strength.cumsum(axis=1), ((0, 0), (1, 0)))
        twice = np.pad(step * (once[:, 1:] + once[:, :-1]).cumsum(axis=1) / 2, ((0, 0), (1, 0)))
        # Between two hits z is taken to rise evenly along the arc.
        first, second = (np.stack([np.interp(z, fine, f) for f in g], -1) for g in (once, twice))
        dz, ds = np.diff(z)[..., None], np.diff(self.arc)[..., None]
        dz = np.where(abs(dz) < 1e-6, 1e-6, dz)
        mean = (np.diff(first, axis=1) / dz).clip(strength.min(), strength.max())
        early = ((np.diff(second, axis=1) / dz - first[:, :-1]) / dz).clip(-abs(mean), abs(mean))
        slope = np.cumsum(mean * ds, axis=1) - mean * ds
        total = np.pad(np.cumsum(slope * ds + early * ds**2, axis=1), ((0, 0), (1, 0), (0, 0)))
        return total


@dataclass(frozen=True)
class LinearModel:
    """offset = basis @ track parameters + levers @ kinks + errors, in each view."""

    tracks: PaddedTracks
    reference: ReferenceHelix
    layers: Array
    axis: Array
    tesla: float
    profile: Array  # two rows, z and scale; no columns for a uniform field

    @classmethod
    def of(
        cls,
        tracks: PaddedTracks,
        layers: Array,
        axis: Array,
        tesla: float,
        profile: Array = NO_PROFILE,
    ) -> Self:
        return cls(
            tracks, ReferenceHelix.of(tracks, axis, tesla != 0), layers, axis, tesla, profile
        )

    @cached_property
    def offset(self) -> Array:
        """With the helix's own bending put back, so that the third parameter is the curvature."""
        ref = self.reference
        return np.stack([ref.offset[0] + ref.curvature * ref.sagitta, ref.offset[1]])

    @cached_property
    def sagitta(self) -> Array:
        """What a unit of curvature at the field's full strength adds to the first view."""
        ref = self.reference
        if not self.profile.size:
            return ref.sagitta
        varied = ref.sagitta_in(self.tracks.points[..., 2], self.profile[0], self.profile[1:])
        return ref.sagitta + varied[..., 0] - ref.arc**2 / 2

    @cached_property
    def basis(self) -> Array:
        ref = self.reference
        turn = ref.curvature * ref.arc
        bend = [np.cos(turn), np.sin(turn) / ref.curvature, self.sagitta * (self.tesla != 0)]
        dip = [np.ones_like(turn), ref.path, np.zeros_like(turn)]
        return np.stack([np.stack(bend, -1), np.stack(dip, -1)])

    @cached_property
    def levers(self) -> Array:
        ref = self.reference
        later = (ref.path[:, :, None] - ref.path[:, None]).clip(0)
        sinc = np.sinc(later * (ref.curvature * ref.cos_dip)[..., None] / np.pi)
        return np.stack([later * sinc, later])

    @cached_property
    def axes(self) -> Array:
        return sheet_axes(self.layers[self.tracks.layer], self.tracks.points)

    @cached_property
    def projections(self) -> Array:
        """How far a step along u or v (the last axis) moves a hit in each view."""
        return np.einsum("vthi,thai->vtha", self.reference.across, self.axes[:, :, :2])

    @cached_property
    def rough_curvature(self) -> Array:
        return self.plain().likely_curvature

    def kink_variance(self, curvature: Array) -> Array:
        """Of each hit's scattering angle, for a radiation length. No field means 1 GeV."""
        inverse = np.ones((len(curvature), 1))
        if self.tesla:
            inverse = abs(curvature) * self.reference.cos_dip / (BENDING * abs(self.tesla))
        slant = abs(dot(self.axes[:, :, 2], self.reference.tangent)).clip(0.05)
        scatters = self.tracks.real & (np.arange(slant.shape[1]) > 0)  # the first kink is not seen
        return scatters * scattering_of(inverse) / slant

    def solve(self, errors: Array, kinks: Array) -> "Solution":
        """Fit each track, given the variances of its hits in each view and of its kinks."""
        covariance = (self.levers * kinks[:, None]) @ self.levers.swapaxes(-1, -2)
        slots = np.arange(errors.shape[-1])
        covariance[..., slots, slots] += np.where(self.tracks.real, errors, _ABSENT)
        covariance[..., slots, slots] *= 1 + 1e-13  # one absurd track must not stop the rest
        inverse = np.linalg.inv(covariance)
        weighted = inverse @ self.basis
        normal = self.basis.swapaxes(-1, -2) @ weighted
        diagonal = np.einsum("...ii->...i", normal)
        diagonal += 1e-12 * diagonal + (diagonal == 0)
        errors_of_track = np.linalg.inv(normal)
        gain = errors_of_track @ weighted.swapaxes(-1, -2)
        fitted = matvec(gain, self.offset)
        residual = self.offset - matvec(self.basis, fitted)
        weighted_residual = matvec(inverse, residual)
        curvature = fitted[0, :, 2:]
        return Solution(
            inverse - weighted @ gain,
            weighted_residual,
            residual,
            dot(residual, weighted_residual).sum(axis=0).clip(0),
            2 * self.tracks.real.sum(axis=1) - 4 - (self.tesla != 0),
            curvature,
            np.sqrt(curvature**2 + abs(errors_of_track[0, :, 2, 2:])),
        )

    def variances(self, of_layers: Array, curvature: Array) -> tuple[Array, Array]:
        """Of errors and kinks, from each layer's along u and v and its effective material."""
        own = of_layers[self.tracks.layer]
        return dot(self.projections**2, own[..., :2]), self.kink_variance(curvature) * own[..., 2]

    def solve_with(self, of_layers: Array, curvature: Array | None = None) -> "Solution":
        curvature = self.rough_curvature if curvature is None else curvature
        return self.solve(*self.variances(of_layers, curvature))

    def starting_at(self, point: Array) -> Self:
        """With this point as one more hit, before each track's first."""
        hits, n = self.tracks, len(self.tracks)
        tracks = PaddedTracks(
            np.concatenate([np.broadcast_to(point, (n, 1, 3)), hits.points], axis=1),
            np.c_[hits.layer[:, 0], hits.layer],
            np.c_[np.ones(n, bool), hits.real],
        )
        reference = ReferenceHelix.of(hits, self.axis, self.tesla != 0, tracks.points)
        return replace(self, tracks=tracks, reference=reference)

    def plain(self) -> "Solution":
        """Equal errors of 1 um, and no scattering."""
        return self.solve(np.full(self.offset.shape, 1e-6), np.zeros(self.offset.shape[1:]))


@dataclass(frozen=True)
class Solution:
    precision: Array  # of the offsets, once the track's own parameters are free
    weighted_residual: Array  # precision @ offset
    residual: Array  # the offsets from the fitted track, without its kinks
    chi2: Array
    ndf: Array
    curvature: Array
    likely_curvature: Array  # its size, with its error added

    def weight(self, scale: float = 1.0) -> Array:
        """Each track's, if chi-square over `scale` has the tails of Student's t."""
        return (_TAILS + self.ndf) / (_TAILS + self.chi2 / scale)

    def loss(self) -> Array:
        """What those weights minimise: like chi2, but an outlier counts for little."""
        return (_TAILS + self.ndf) * np.log1p(self.chi2 / _TAILS)


def residuals_at(model: LinearModel, variances: Array, point: Array) -> tuple[Array, Array, Array]:
    """How far a point is from each track in each view, the variance of that, and the views."""
    longer = model.starting_at(point)
    errors, kinks = longer.variances(variances, model.rough_curvature)
    errors[:, :, 0] = 1e-6
    solution = longer.solve(errors, kinks)
    variance = 1 / solution.precision[:, :, 0, 0].clip(1e-12)
    return (
        solution.weighted_residual[:, :, 0] * variance,
        variance,
        longer.reference.across[:, :, 0],
    )


def passing(model: LinearModel, variances: Array, point: Array, beam: Array) -> tuple[Array, Array]:
    """Where each track passes a point in a beam, and in which direction."""

    def nearest(to: Array) -> Array:
        residual, _, across = residuals_at(model, variances, to)
        return to - (residual[..., None] * across).sum(axis=0)

    place = nearest(point)
    return place, unit(place - nearest(point - beam))


def normal_matrix(slopes: Array, columns: Array, blocks: Array, size: int) -> Array:
    """The sum over tracks of design.T @ block @ design.

    A row of a track's design has `slopes` in these `columns`, which are both on the last axis.
    """
    width = slopes.shape[-1]
    design = csr_array(
        (slopes.ravel(), columns.ravel(), np.arange(0, slopes.size + 1, width)),
        shape=(slopes.size // width, size),
        copy=True,
    )
    design.eliminate_zeros()
    blocks = blocks.reshape(-1, *blocks.shape[-2:])
    diagonal = bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()
    return (design.T @ (diagonal @ design)).toarray()


def centre_and_width(values: Array) -> tuple[Array, Array]:
    """Of each column, as for a normal distribution but blind to its tails."""
    low, middle, high = np.quantile(values, (0.16, 0.5, 0.84), axis=0)
    return middle, (high - low) / 2
