"""Tracks through a stack as a linear model, with a row for each measured coordinate.

Unlike `linear_fit.py` it does not take two views apart, so strips may lie at any angle.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hitweave.calibration.linear_fit import Solution, dot, scattering_of
from hitweave.calibration.variances import score_and_information
from hitweave.events.collection import Array
from hitweave.finding.stack.geometry import Stack, bending
from hitweave.physics.matrices import matvec, vecmat

_ABSENT = 1e6  # mm2: the variance of a row that measures nothing


@dataclass(frozen=True)
class StackModel:
    """A row's miss of the reference = basis @ change of parameters + levers @ kinks + error.

    The parameters are the two coordinates and slopes at the first plane and, in a field, q/p.
    """

    stack: Stack
    hits: Array  # for each track, in order. Spare slots repeat the last.
    real: Array
    parameters: Array  # of the reference, which has no kinks

    @classmethod
    def of(cls, stack: Stack, hits: Array, real: Array, variances: Array) -> "StackModel":
        """With the fitted tracks as the reference. `variances` are as in `solve`."""
        model = cls(stack, hits, real, np.zeros((len(hits), stack.n_parameters)))
        for _ in range(3 if len(stack.bend) else 1):
            weighted = model.basis / model.errors(variances)[..., None]
            change = matvec(_inverse(model.basis.mT @ weighted), vecmat(model.miss, weighted))
            model = cls(stack, hits, real, model.parameters + change)
        return cls(stack, hits, real, model.parameters + model.solve(variances)[1])

    def __len__(self) -> int:
        return len(self.real)

    def state_at(self, w: Array) -> tuple[Array, Array, Array]:
        """The reference's point and heading at places along the beam, and its offset per q/p."""
        x, length = self.parameters.T[..., None], w - self.stack.planes["centre"][0, 2]
        a, b, slope_a, slope_b = x[0] + x[2] * length, x[1] + x[3] * length, x[2], x[3]
        turn, offset = bending(self.stack.bend, w.ravel()).reshape(2, *w.shape)
        if len(self.stack.bend):
            slope = x[2] + 0.4 * turn * x[4]
            secant = np.sqrt(1 + slope**2 + x[3] ** 2).clip(max=3)
            steep, drag = (1 + slope**2).clip(max=9) * secant, slope * x[3] * secant
            a, b = a + offset * steep * x[4], b + offset * drag * x[4]
            slope_a, slope_b = slope_a + turn * steep * x[4], slope_b + turn * drag * x[4]
            offset = offset * steep
        heading = np.broadcast_arrays(slope_a, slope_b, np.ones_like(w))
        return np.stack([a, b, w], -1), np.stack(heading, -1), offset

    def crossing(self, centre: Array, normal: Array) -> tuple[Array, Array, Array]:
        """The same where it meets planes."""
        w = np.broadcast_to(centre[..., 2], (len(self), centre.shape[-2]))
        point, heading, _ = self.state_at(w)
        return self.state_at(w + dot(centre - point, normal) / _facing(heading, normal))

    @cached_property
    def at_hits(self) -> tuple[Array, Array, Array]:
        return self.crossing(self.hits["origin"], self.hits["normal"])

    @cached_property
    def rows(self) -> Array:
        """How a hit's step moves each of its two residuals."""
        heading, normal = self.at_hits[1][:, :, None], self.hits["normal"][:, :, None]
        axes = np.stack([self.hits["u"], self.hits["v"]], 2)
        rows = axes - normal * (dot(axes, heading) / _facing(heading, normal))[..., None]
        return (rows * self.measures[..., None]).reshape(len(self), -1, 3)

    @cached_property
    def measures(self) -> Array:
        return self.real[..., None] & (np.arange(2) < self.hits["n_rows"][..., None])

    @cached_property
    def miss(self) -> Array:
        return dot(self.rows, _each_row(self.hits["origin"] - self.at_hits[0]))

    @cached_property
    def basis(self) -> Array:
        a, b = self.rows[..., 0], self.rows[..., 1]
        length = _each_row(self.at_hits[0][..., 2]) - self.stack.planes["centre"][0, 2]
        columns = [a, b, a * length, b * length, a * _each_row(self.at_hits[2])]
        return np.stack(columns[: self.stack.n_parameters], -1)

    @cached_property
    def crossed(self) -> tuple[Array, Array, Array]:
        """Where each track meets each plane, in which direction, and whether within its edges."""
        planes = self.stack.planes
        point, heading, _ = self.crossing(planes["centre"], planes["normal"])
        place = np.stack([dot(point - planes["centre"], planes[axis]) for axis in "uv"], -1)
        return point, heading, np.asarray((abs(place) < planes["half_size"]).all(axis=-1))

    @cached_property
    def has_hit(self) -> Array:
        found = np.zeros((len(self), len(self.stack.planes)), bool)
        found[np.arange(len(self))[:, None], self.hits["plane"]] = True
        return found

    @cached_property
    def levers(self) -> Array:
        """For kinks at each plane along the first axis, and then along the second."""
        later = _each_row(self.at_hits[0][..., 2])[..., None] - self.crossed[0][:, None, :, 2]
        return np.concatenate([later.clip(0) * self.rows[..., k, None] for k in range(2)], -1)

    @cached_property
    def kink_variance(self) -> Array:
        """Of each kink, for a radiation length. One before the second hit's plane is not seen."""
        _, heading, inside = self.crossed
        inverse = np.full((len(self), 1), self.stack.beams[0].inverse_momentum)
        if len(self.stack.bend):  # a track that seems straight by chance still scatters
            inverse = abs(self.parameters[:, 4:])
            inverse = np.hypot(inverse, 0.2 * np.median(inverse) + 1e-4)
        secant2, planes = dot(heading, heading), self.stack.planes
        path = np.sqrt(secant2) / abs(_facing(heading, planes["normal"]))
        seen = (inside | self.has_hit) & (np.arange(len(planes)) > self.hits["plane"][:, :1])
        variance = seen * path * secant2 * scattering_of(inverse)
        return np.concatenate([variance * (1 + heading[..., k] ** 2) for k in range(2)], -1)

    def errors(self, variances: Array) -> Array:
        own = variances[self.hits["plane"], :2]
        return np.where(self.measures, own, _ABSENT).reshape(len(self), -1)

    def solve(self, variances: Array) -> tuple[Solution, Array]:
        """The fit, and the change of the parameters.

        `variances` has for each plane those of its hits along u and v, and its material.
        """
        kinks = self.kink_variance * np.tile(variances[:, 2], 2)
        covariance = (self.levers * kinks[:, None]) @ self.levers.mT
        np.einsum("tii->ti", covariance)[:] += self.errors(variances)
        inverse = np.linalg.inv(covariance)
        weighted = inverse @ self.basis
        gain = _inverse(self.basis.mT @ weighted) @ weighted.mT
        change = matvec(gain, self.miss)
        residual = self.miss - matvec(self.basis, change)
        weighted_residual = matvec(inverse, residual)
        chi2 = dot(residual, weighted_residual).clip(0)
        ndf = (self.measures.sum(axis=(1, 2)) - self.stack.n_parameters).clip(1)
        none = np.zeros(0)
        return Solution(
            inverse - weighted @ gain, weighted_residual, residual, chi2, ndf, none, none
        ), change

    def curvatures(self, variances: Array) -> Array:
        """Each track's in the bending plane and across it, as the q/p that would give them."""
        across = self.rows[..., 1] * _each_row(self.at_hits[2])
        basis = np.concatenate([self.basis, across[..., None]], -1)
        weighted = basis / self.errors(variances)[..., None]
        change = matvec(_inverse(basis.mT @ weighted), vecmat(self.miss, weighted))
        return np.stack([self.parameters[:, 4] + change[:, 4], change[:, 5]])

    def score(self, variances: Array) -> tuple[Array, Array]:
        """The gradient and the information of the likelihood, for the logarithms of `variances`."""
        n_rows, n_planes, plane = self.miss.shape[1], len(variances), self.hits["plane"]
        errors = np.broadcast_to(np.eye(n_rows), (len(self), n_rows, n_rows))
        kinks = np.broadcast_to(np.tile(3 * np.arange(n_planes) + 2, 2), self.kink_variance.shape)
        columns = np.c_[(3 * plane[..., None] + np.arange(2)).reshape(len(self), -1), kinks]
        sizes = np.c_[self.measures.reshape(len(self), -1), self.kink_variance]
        weights = sizes * variances.ravel()[columns]
        causes, solution = np.concatenate([errors, self.levers], -1), self.solve(variances)[0]
        return score_and_information(
            solution, causes, weights[..., None], columns[..., None], variances.size
        )


def _each_row(of_hits: Array) -> Array:
    return np.repeat(of_hits, 2, axis=1)


def _facing(heading: Array, normal: Array) -> Array:
    facing = dot(heading, normal)
    return np.copysign(abs(facing).clip(0.05), facing)


def _inverse(normal: Array) -> Array:
    """A parameter that strips leave open stays as it is."""
    diagonal = np.einsum("tii->ti", normal)
    diagonal += 1e-10 * diagonal + 1e-6
    return np.linalg.inv(normal)
