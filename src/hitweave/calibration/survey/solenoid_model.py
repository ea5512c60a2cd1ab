"""The linear model of tracks in a solenoid whose field changes along z."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hitweave.calibration.linear_fit import LinearModel
from hitweave.events.collection import Array
from hitweave.physics.matrices import matvec

_STEPS = 4  # of the integration between two hits


@dataclass(frozen=True)
class SolenoidModel(LinearModel):
    """With the radial field that goes with a profile: -r/2 times the strength's slope along z."""

    centre: Array  # x and y of the solenoid's axis

    @cached_property
    def offset(self) -> Array:
        """Without what the radial field does to the dip."""
        ref, z = self.reference, _at_steps(self.tracks.points[..., 2])
        slope = np.diff(np.interp(z, *self.profile)) / np.where(np.diff(z), np.diff(z), 1.0)
        kinks = ref.curvature * slope * self._lever.imag / 2 * np.diff(_at_steps(ref.arc))
        lift = matvec(_flights(ref.path), kinks)
        return np.stack([ref.offset[0] + ref.curvature * ref.sagitta, ref.offset[1] - lift])

    @cached_property
    def sagitta(self) -> Array:
        scale = np.interp(_at_steps(self.tracks.points[..., 2]), *self.profile)
        return matvec(self._response, self._bends(scale))

    def derivatives(self) -> Array:
        """Of the sagitta by the scale at each node, then by the centre's x and y (last axis)."""
        z, nodes = _at_steps(self.tracks.points[..., 2]), self.profile[0]
        bends = [self._bends(np.interp(z, nodes, peak)) for peak in np.eye(len(nodes))]
        rise, ahead = np.diff(np.interp(z, *self.profile)), self._heading
        bends += [-rise / 2 * _middles(_at_steps(part)) for part in (ahead.real, ahead.imag)]
        return self._response @ np.stack(bends, -1)

    def _bends(self, scale: Array) -> Array:
        """The angle turned in each step, for a unit of curvature."""
        arcs = np.diff(_at_steps(self.reference.arc))
        return _middles(scale) * arcs + np.diff(scale) * self._lever.real / 2

    @cached_property
    def _heading(self) -> Array:
        return self.reference.tangent @ (1, 1j, 0) / self.reference.cos_dip

    @cached_property
    def _lever(self) -> Array:
        """From the solenoid's axis to each step: along the track, and (imaginary) to its left."""
        place = self.tracks.points @ (1, 1j, 0) - complex(*self.centre)
        return _middles(_at_steps(place * self._heading.conj()))

    @cached_property
    def _response(self) -> Array:
        """Each hit's offset for a bend in each step. A change of dip changes pT too."""
        curvature = self.reference.curvature
        rise = np.diff(np.interp(_at_steps(self.tracks.points[..., 2]), *self.profile))
        change = curvature * rise * self._lever.imag / 2
        levers = np.sin(curvature[..., None] * _flights(self.reference.arc)) / curvature[..., None]
        return levers * (1 + change.cumsum(axis=1) - change / 2)[:, None]


def _at_steps(at_hits: Array) -> Array:
    """Interpolated to the ends of all steps."""
    hits = np.arange(at_hits.shape[1])
    ends = np.arange(_STEPS * hits[-1] + 1) / _STEPS
    return at_hits @ (1 - abs(ends - hits[:, None])).clip(0)


def _middles(at_steps: Array) -> Array:
    return (at_steps[:, 1:] + at_steps[:, :-1]) / 2


def _flights(length: Array) -> Array:
    """To each hit from the middle of each step before it."""
    return (length[:, :, None] - _middles(_at_steps(length))[:, None]).clip(0)
