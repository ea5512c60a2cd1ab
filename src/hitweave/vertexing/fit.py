"""Fit a common vertex to each group of tracks, and refit their momenta at it.

Each round carries the tracks to the present vertex, through the material up to there and no more.
The work is in the field's frame. `docs/vertices.md` has the equations.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.events.vectors import named_vectors
from hitweave.fitting.extrapolate import TrackStates, arrivals_at
from hitweave.fitting.medium import field_frame, medium_of
from hitweave.fitting.perigee import lines_along
from hitweave.fitting.tracks import to_detector
from hitweave.physics.helix import HIGHEST_PT
from hitweave.physics.matrices import matvec
from hitweave.physics.units import BENDING
from hitweave.propagation.frames import fields_at

_MOST_ROUNDS = 12
_SETTLED, _NEARLY_SETTLED = 1e-3, 1.0  # the chi2 of a step; the last round may end on the second
_LONGEST_STEP = 100.0  # mm
_LARGEST_ERROR = 300.0  # mm: tracks that leave more are parallel
_LOOSE = 1e-8  # 1/mm2, which keeps their matrix regular


class Daughters(NamedTuple):
    """Tracks at their vertices, a row each."""

    offsets: Array  # of each vertex's rows
    parameters: Array  # phi, tan(lambda) and q/pT
    mass: Array
    charge: Array  # its size

    def total(self, values: Array) -> Array:
        """The sum over each vertex's tracks."""
        return np.add.reduceat(values, self.offsets[:-1], axis=0)

    def each(self, values: Array) -> Array:
        """A vertex's value for each of its tracks."""
        return np.repeat(values, np.diff(self.offsets), axis=0)


class VertexFits(NamedTuple):
    """In the detector's coordinates. All is NaN for a fit that failed."""

    values: Array  # x, y, z, px, py, pz and the mass
    covariance: Array  # of these seven
    chi2: Array
    ndf: Array
    momenta: Array  # of each track

    @classmethod
    def failed(cls, n_vertices: int, n_tracks: int) -> "VertexFits":
        shapes = ((n_vertices, 7), (n_vertices, 7, 7), n_vertices, n_vertices, (n_tracks, 3))
        return cls(*(np.full(shape, np.nan) for shape in shapes))

    @property
    def fitted(self) -> Array:
        return np.asarray(np.isfinite(self.chi2))

    def fill(self, vertices: Array, tracks: Array, other: "VertexFits") -> None:
        """Put other fits in these rows."""
        for own, new, rows in zip(self, other, [vertices] * 4 + [tracks], strict=True):
            own[rows] = new

    def columns(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Those of the vertices, and of their tracks, by the names that users see."""
        values, covariance = self.values.T, self.covariance
        columns = named_vectors("", values[:3]) | {
            "covariance": covariance[:, :3, :3].reshape(-1, 9)
        }
        columns |= {"chi2": self.chi2, "ndf": self.ndf} | named_vectors("p", values[3:6])
        columns |= {"mass": values[6], "mass_error": np.sqrt(covariance[:, 6, 6].clip(0))}
        return columns, named_vectors("track_p", self.momenta.T)


# For each vertex, values that should be zero; and their derivatives by each track's parameters.
Constraint: TypeAlias = Callable[[Daughters], tuple[Array, Array]]


def unconstrained(tracks: Daughters) -> tuple[Array, Array]:
    return np.zeros((len(tracks.offsets) - 1, 0)), np.zeros((len(tracks.mass), 0, 3))


def with_mass(mass: float) -> Constraint:
    def constraint(tracks: Daughters) -> tuple[Array, Array]:
        _, sums, derivatives = _kinematics(tracks)
        return sums[:, 3:] - mass, derivatives[:, 3:]

    return constraint


def collinear(tracks: Daughters) -> tuple[Array, Array]:
    """Two tracks leave in one direction, as those of a photon do."""
    difference = tracks.parameters[::2, :2] - tracks.parameters[1::2, :2]
    difference[:, 0] = (difference[:, 0] + np.pi) % (2 * np.pi) - np.pi
    return difference, np.tile([np.eye(2, 3), -np.eye(2, 3)], (len(difference), 1, 1))


def fit_vertices(
    states: TrackStates,
    offsets: Array,
    starts: Array,
    detector: Detector,
    constraint: Constraint = unconstrained,
) -> VertexFits:
    """Vertex `i` has the states from `offsets[i]`, two or more. `starts` are in the frame."""
    fits = VertexFits.failed(len(starts), len(states.mass))
    rows = Collection(offsets, {"row": np.arange(len(states.mass))})
    places, shifts = starts.copy(), np.zeros((len(rows), 3))
    active = np.isfinite(places.sum(axis=1))
    for round_ in range(_MOST_ROUNDS):
        if not active.any():
            break
        own = rows.take(active[rows.group])
        own_rows, own_offsets = own["row"], np.unique(own.offsets)
        with np.errstate(all="ignore"):  # a failing fit turns to NaN, and only that one
            found, shifts[own_rows], change = _round(
                states.take(own_rows),
                own_offsets,
                places[active],
                shifts[own_rows],
                detector,
                constraint,
            )
        step = found.values[:, :3] - places[active]
        length = np.sqrt((step**2).sum(axis=1, keepdims=True))
        places[active] += step / np.maximum(length / _LONGEST_STEP, 1)
        settled = change < (_SETTLED if round_ < _MOST_ROUNDS - 1 else _NEARLY_SETTLED)
        defined = np.trace(found.covariance[:, :3, :3], axis1=1, axis2=2) < _LARGEST_ERROR**2
        done = settled & defined
        with_track = np.repeat(done, np.diff(own_offsets))
        results = VertexFits._make([*(part[done] for part in found[:4]), found.momenta[with_track]])
        fits.fill(np.flatnonzero(active)[done], own_rows[with_track], results)
        active[active] = ~settled & np.isfinite(change)
    return _in_detector(fits, field_frame(detector))


def _round(
    states: TrackStates,
    offsets: Array,
    places: Array,
    shifts: Array,
    detector: Detector,
    constraint: Constraint,
) -> tuple[VertexFits, Array, Array]:
    """One linear fit, about parameters that differ by `shifts` from the tracks' own.

    Gives the fits in the frame, the next shifts, and the chi2 of the change.
    """
    tracks, residual, covariance, bend = _at(states, offsets, places, detector)
    total, each, measured = tracks.total, tracks.each, tracks.parameters
    c, s, dip, zero = np.cos(measured[:, 0]), np.sin(measured[:, 0]), measured[:, 1], 0 * bend
    ahead = np.stack([c, s, zero], axis=1)
    by_place = np.stack([s, -c, zero, dip * c, dip * s, zero - 1], axis=1).reshape(-1, 2, 3)
    slide = np.eye(3, 1) * (bend[:, None] * ahead)[:, None]  # phi turns as the vertex moves ahead
    weight = inverse(covariance[:, :2, :2])
    gain = covariance[:, 2:, :2] @ weight
    # Given the vertex, a track's parameters are `through` + `follows` @ step, within `spread`.
    through, follows = measured - matvec(gain, residual), slide - gain @ by_place
    spread = covariance[:, 2:, 2:] - gain @ covariance[:, :2, 2:]
    weighted = matvec(weight, residual)
    # Circles that do not quite touch are held along their tangent by their curvature alone.
    bowing = (weighted[:, 0] * bend).clip(0)[:, None, None] * ahead[:, None] * ahead[:, :, None]
    information = total(_t(by_place) @ weight @ by_place + bowing) + _LOOSE * np.eye(3)
    pull = -total(matvec(_t(by_place), weighted))

    unmet, by_track = constraint(tracks._replace(parameters=measured + shifts))
    unmet = unmet + total(matvec(by_track, through - measured - shifts))
    by_step, firmness = total(by_track @ follows), inverse(total(by_track @ spread @ _t(by_track)))
    information += _t(by_step) @ firmness @ by_step
    errors = inverse(information)
    step = matvec(errors, pull - matvec(_t(by_step) @ firmness, unmet))
    unmet += matvec(by_step, step)
    force, yields = matvec(firmness, unmet), spread @ _t(by_track)
    fitted = through + matvec(follows, each(step)) - matvec(yields, each(force))
    residual = residual + matvec(by_place, each(step))
    chi2 = total(_square(weight, residual)) + _square(firmness, unmet)

    momenta, sums, by_parameter = _kinematics(tracks._replace(parameters=fitted))
    coupled = total(by_parameter @ yields)
    moves = total(by_parameter @ follows) - coupled @ firmness @ by_step
    moves = np.concatenate([np.broadcast_to(np.eye(3), errors.shape), moves], axis=1)
    full = moves @ errors @ _t(moves)
    full[:, 3:, 3:] += total(by_parameter @ spread @ _t(by_parameter))
    full[:, 3:, 3:] -= coupled @ firmness @ _t(coupled)
    no_momentum = total(states.is_line.astype(int)) > 0
    momenta[states.is_line] = sums[no_momentum] = np.nan
    full[no_momentum, 3:] = full[no_momentum, :, 3:] = np.nan

    new_shifts = fitted - measured - matvec(slide, each(step))
    change = _square(information, step)
    change += _square(firmness, total(matvec(by_track, new_shifts - shifts)))
    ndf = 2.0 * np.diff(offsets) - 3 + unmet.shape[1]
    return (
        VertexFits(np.hstack([places + step, sums]), full, chi2, ndf, momenta),
        new_shifts,
        change,
    )


def _at(
    states: TrackStates, offsets: Array, places: Array, detector: Detector
) -> tuple[Daughters, Array, Array, Array]:
    """The tracks beside their vertices, their d0 and z0 there, covariances, and curvatures."""
    frame = field_frame(detector)
    points = np.repeat(to_detector(places, frame).T, np.diff(offsets), axis=0).copy()
    arrivals = arrivals_at(states, lines_along(frame[2], points, len(points)), detector)
    helix = arrivals["helix"]
    parameters = np.column_stack([np.arctan2(helix[:, 4], helix[:, 3]), helix[:, 5:]])
    field = to_detector(fields_at(points, medium_of(detector, 0.0)), frame.T)[2]
    residuals = np.column_stack([arrivals["u"], arrivals["v"]])
    tracks = Daughters(offsets, parameters, states.mass, states.charge)
    return tracks, residuals, arrivals["covariance"], -BENDING * field * helix[:, 6]


def _kinematics(tracks: Daughters) -> tuple[Array, Array, Array]:
    """Each track's momentum; each vertex's px, py, pz and mass; and their derivatives."""
    phi, dip, q_over_pt = tracks.parameters.T
    pt, zero = tracks.charge / np.abs(q_over_pt).clip(1 / HIGHEST_PT), np.zeros(len(phi))
    momenta = np.stack([pt * np.cos(phi), pt * np.sin(phi), pt * dip], axis=1)
    by_phi = np.stack([-momenta[:, 1], momenta[:, 0], zero], axis=1)
    by_dip = np.stack([zero, zero, pt], axis=1)
    derivatives = np.stack([by_phi, by_dip, -momenta / q_over_pt[:, None]], axis=2)
    energies = np.sqrt((momenta**2).sum(axis=1) + tracks.mass**2)
    momentum, energy = tracks.total(momenta), tracks.total(energies)
    mass = np.sqrt((energy**2 - (momentum**2).sum(axis=1)).clip(tracks.total(tracks.mass) ** 2))
    by_momentum = (tracks.each(energy) / energies)[:, None] * momenta - tracks.each(momentum)
    by_mass = (by_momentum / tracks.each(mass)[:, None])[:, None] @ derivatives
    return (
        momenta,
        np.column_stack([momentum, mass]),
        np.concatenate([derivatives, by_mass], axis=1),
    )


def _in_detector(fits: VertexFits, frame: Array) -> VertexFits:
    if np.trace(frame) == 3:
        return fits
    values, covariance = fits.values.copy(), fits.covariance.copy()
    for block in (slice(0, 3), slice(3, 6)):  # one at a time, as a line's momentum is NaN
        values[:, block] = to_detector(values[:, block], frame).T
        covariance[:, block] = frame.T @ covariance[:, block]
        covariance[:, :, block] = covariance[:, :, block] @ frame
    momenta = to_detector(fits.momenta, frame).T
    return fits._replace(values=values, covariance=covariance, momenta=momenta)


def inverse(matrices: Array) -> Array:
    """Of each in a stack; NaN where it has no positive determinant."""
    regular, inverses = np.linalg.det(matrices) > 0, np.full(matrices.shape, np.nan)
    inverses[regular] = np.linalg.inv(matrices[regular])
    return inverses


def _t(matrices: Array) -> Array:
    return matrices.swapaxes(1, 2)


def _square(matrices: Array, vectors: Array) -> Array:
    return np.asarray((vectors * matvec(matrices, vectors)).sum(axis=1))
