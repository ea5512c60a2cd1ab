"""A stack of planes and its hits, in a frame of the beam: the bending axis, the other, the beam."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hitweave.detectors.alignment import moves_of
from hitweave.detectors.description import plane_axes
from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import PLANE
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import field_frame, medium_of
from hitweave.fitting.tracks import to_detector
from hitweave.jit.kernel import inline, kernel
from hitweave.physics.angles import unit
from hitweave.physics.material import Z_PLANE, highland_factor
from hitweave.physics.units import BENDING, PION_MASS

# A layer, or a passive sheet across the beam.
STACK_PLANE = np.dtype(
    [
        ("layer", "i8"),  # its row in the detector's `layers`, or -1
        *[(name, "f8", 3) for name in ("centre", "u", "v", "normal")],
        ("half_size", "f8", 2),
        ("material", "f8"),  # radiation lengths, with Highland's logarithm
        *[(name, "f8") for name in ("log_found", "log_missed")],  # a crossing's odds of a hit
    ]
)
STACK_HIT = np.dtype(
    [
        *[(name, "i8") for name in ("row", "event", "plane", "n_rows")],
        *[(name, "f8", 3) for name in ("origin", "u", "v", "normal")],
        ("variance", "f8", 2),
        ("place", "f8", 2),  # along its plane's u and v
        ("slack", "f8"),  # how far along that u a strip reaches from its middle
    ]
)
# The change of slope per mm for q/p = 1/GeV, with its first and second integral along the beam.
_BEND = np.dtype([(name, "f8") for name in ("w", "rate", "turn", "offset")])
_NODES = 512
LEAST_FACING = 0.2  # the cosine between the beam and a plane's normal
_ACROSS = 0.3  # the sine between the beam and a field that bends it
_NARROW = 0.02  # radians: a beam that a field along it hardly turns
_LEAST_MISSED = 0.02  # sensors have dead areas that no description lists
_SOFT = 2.0  # GeV: in a field, 1/p is expected to be within the inverse of this
_NOT_POINTED = 0.3  # mm by which a beam may miss its described source
_LEAST_DIVERGENCE = 1e-4
_DIVERGENCES = (0.003, 0.03, 0.4)  # radians, of the searches that assume no source
_FAR = 1e4  # mm


class Beam(NamedTuple):
    """Where tracks are expected: a waist at `centre`, whose axis is the stack's."""

    centre: tuple[float, float, float]
    spread: tuple[float, float]
    divergence: float
    inverse_momentum: float  # its spread in a field, and otherwise its value


@dataclass(frozen=True, eq=False)
class Stack:
    detector: Detector
    frame: Array  # rows are its axes
    planes: Array  # in order of flight
    bend: Array  # empty if no field lies across the beam
    beams: tuple[Beam, ...]  # the described one, and then ever wider ones

    @property
    def n_parameters(self) -> int:
        return 5 if len(self.bend) else 4

    def hits(self, events: Events) -> Array:
        """Those on planes, by event, plane and u. They must be aligned and in measured order."""
        rank = np.full(len(self.detector.layers) + 1, -1)
        measuring = np.flatnonzero(self.planes["layer"] >= 0)
        rank[self.planes["layer"][measuring]] = measuring
        measured = measurements_of(events, self.detector)
        turn = self.frame @ field_frame(self.detector).T
        hits = _in_frame(measured, events.hits.group, rank, self.planes, turn)
        return hits[
            np.lexsort((hits["place"][:, 0], hits["event"] * len(self.planes) + hits["plane"]))
        ]

    def in_field_frame(self, vectors: Array) -> Array:
        return to_detector(vectors, self.frame @ field_frame(self.detector).T).T


@lru_cache(maxsize=4)
def stack_of(detector: Detector) -> Stack | None:
    """None unless all layers are planes on one side of the source, and no track spirals."""
    layers, source = detector.layers, detector.description.source
    if len(layers) < 3 or (layers["kind"] != PLANE).any() or not detector.field_has_axis:
        return None
    axis = _axis(detector)
    along = (layers["centre"] - source.centre) @ axis
    if (abs(layers["normal"] @ axis) < LEAST_FACING).any() or not np.ptp(along):
        return None
    if along.min() < 0 and source.direction is None and any(source.spread):
        return None
    across = detector.field - (detector.field @ axis) * axis
    bends = np.linalg.norm(across) > _ACROSS * np.linalg.norm(detector.field)
    if detector.field.any() and not bends and source.divergence > _NARROW:
        return None
    other = unit(across) if bends else plane_axes(tuple(axis))[1]
    frame = np.array([np.cross(other, axis), other, axis])
    planes = _planes(detector, frame)
    bend = _bend(detector, frame, planes) if bends else np.zeros(0, _BEND)
    return Stack(detector, frame, planes, bend, _beams(detector, frame, planes, bool(bends)))


def _axis(detector: Detector) -> Array:
    layers, source = detector.layers, detector.description.source
    if source.direction is not None:
        return unit(np.array(source.direction))
    axis = np.linalg.eigh(layers["normal"].T @ layers["normal"])[1][:, -1]
    ahead = unit(layers["centre"].mean(axis=0) - source.centre)
    for likelier in (np.eye(3)[abs(axis).argmax()], np.eye(3)[abs(ahead).argmax()]):
        if (
            abs(likelier @ ahead) > 0.98
        ):  # beams mostly run along an axis, however planes are tilted
            axis = likelier
    return axis * (np.sign(axis @ ahead) or 1)


def _planes(detector: Detector, frame: Array) -> Array:
    layers, passive = detector.layers, detector.surfaces
    passive = passive[(passive["kind"] == Z_PLANE) & (abs(frame[2, 2]) > LEAST_FACING)]
    passive = passive[passive["low"] == 0]  # a ring lets the beam through
    planes = np.zeros(len(layers) + len(passive), STACK_PLANE)
    own, others = planes[: len(layers)], planes[len(layers) :]
    for k, name in enumerate(("u", "v", "normal")):
        own[name], others[name] = layers[name], np.eye(3)[k]
    shifts = moves_of(detector)
    own["centre"] = layers["centre"] + shifts[:, :1] * layers["u"] + shifts[:, 1:2] * layers["v"]
    own["half_size"] = np.column_stack([layers["s_high"], layers["t_high"]])
    own["layer"], others["layer"] = np.arange(len(layers)), -1
    own["log_found"] = np.log(layers["efficiency"].clip(_LEAST_MISSED))
    own["log_missed"] = np.log((1 - layers["efficiency"]).clip(_LEAST_MISSED))
    tested = [layer.under_test for layer in detector.description.layers]
    own["log_missed"][tested] = 0
    others["centre"][:, 2] = passive["position"]
    others["half_size"] = passive["high"][:, None].clip(max=_FAR)
    thickness = np.r_[layers["radiation_lengths"], passive["radiation_lengths"]]
    planes["material"] = [t * highland_factor(1.0, 0.0, t) for t in thickness]
    for name in ("centre", "u", "v", "normal"):
        planes[name] = planes[name] @ frame.T
    return planes[np.argsort(planes["centre"][:, 2], kind="stable")]


def _bend(detector: Detector, frame: Array, planes: Array) -> Array:
    bend, profile = np.zeros(_NODES, _BEND), detector.description.field_profile
    first, last = planes["centre"][[0, -1], 2]
    bend["w"], step = np.linspace(first, last, _NODES, retstep=True)
    across = planes["centre"][:, :2].mean(axis=0) @ frame[:2, 2]
    z = across + frame[2, 2] * (bend["w"] + step / 2)
    scale = np.interp(z, profile.z, profile.scale) if profile.z else 1.0
    bend["rate"] = -BENDING * (detector.field @ frame[1]) * scale
    bend["turn"][1:] = step * np.cumsum(bend["rate"][:-1])
    bend["offset"][1:] = np.cumsum(step * bend["turn"] + step**2 / 2 * bend["rate"])[:-1]
    return bend


def _beams(detector: Detector, frame: Array, planes: Array, bends: bool) -> tuple[Beam, ...]:
    source = detector.description.source
    inverse = 1 / medium_of(detector, PION_MASS).assumed_momentum
    if bends and not source.momentum:
        inverse = 1 / _SOFT
    first, beams = tuple(planes["centre"][0].tolist()), []
    divergence = _DIVERGENCES[-1] if source.direction is None else source.divergence
    divergence = max(divergence, _LEAST_DIVERGENCE)
    if any(source.spread):
        a, b = np.sqrt(frame[:2] ** 2 @ np.square(source.spread) + _NOT_POINTED**2).tolist()
        beams.append(Beam(tuple((frame @ source.centre).tolist()), (a, b), divergence, inverse))
    wider = [d for d in _DIVERGENCES if d > 3 * divergence or source.direction is None]
    if not (wider and beams) and source.direction is not None:
        wider.insert(0, divergence)
    size = float(np.ptp(planes["centre"][:, :2]) + 2 * planes["half_size"].max())
    return (*beams, *(Beam(first, (size, size), d, inverse) for d in wider))


@inline
def bending_at(bend: Array, w: float) -> tuple[float, float]:
    """The slope and the offset of a track of q/p = 1/GeV that left the first plane straight."""
    if len(bend) == 0:
        return 0.0, 0.0
    place = (w - bend[0].w) / (bend[1].w - bend[0].w)
    node = bend[int(min(place, len(bend) - 1.0)) if place > 0 else 0]
    rest = w - node.w
    return node.turn + node.rate * rest, node.offset + rest * (node.turn + 0.5 * node.rate * rest)


@kernel
def bending(bend: Array, w: Array) -> Array:
    """`bending_at` for many places, as two rows."""
    values = np.empty((2, len(w)))
    for i in range(len(w)):
        values[0, i], values[1, i] = bending_at(bend, w[i])
    return values


@kernel
def _in_frame(measured: Array, event: Array, rank: Array, planes: Array, turn: Array) -> Array:
    hits, n = np.zeros(len(measured), STACK_HIT), 0
    for row in range(len(measured)):
        given = measured[row]
        if given.layer < 0 or given.n_rows == 0:
            continue
        hit, plane, along = hits[n], planes[rank[given.layer]], 0.0
        hit.row, hit.event, hit.plane, hit.n_rows = row, event[row], rank[given.layer], given.n_rows
        for i in range(3):
            for k in range(3):
                hit.origin[i] += turn[i, k] * given.origin[k]
                hit.u[i] += turn[i, k] * given.u[k]
                hit.v[i] += turn[i, k] * given.v[k]
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            hit.normal[i] = hit.u[j] * hit.v[k] - hit.u[k] * hit.v[j]
            hit.place[0] += (hit.origin[i] - plane.centre[i]) * plane.u[i]
            hit.place[1] += (hit.origin[i] - plane.centre[i]) * plane.v[i]
            along += hit.v[i] * plane.u[i]
        hit.slack = abs(along) * given.z_high
        hit.variance[0] = given.sigma_u**2
        hit.variance[1] = given.sigma_v**2
        n += 1
    return hits[:n]
