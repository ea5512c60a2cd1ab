"""Between the measurement table's points, strips and wires, and EDM4hep's tracker hits."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.schema import STRIP, WIRE
from hitweave.events.vectors import vectors_of
from hitweave.formats.edm4hep.datatypes import ONE_DIMENSIONAL, PLANE_HIT, WIRE_HIT
from hitweave.formats.edm4hep.deposits import POSITION
from hitweave.formats.edm4hep.podio import Entries, PodioFile
from hitweave.formats.edm4hep.rntuple import Objects
from hitweave.formats.edm4hep.states import lower_triangles

CELL_ID = "layer:-16,element:-48"
_AXIAL = 1e-9  # rad: a smaller stereo angle does not give the wire an azimuth
_PARALLEL = 0.999  # the cosine between axes that were never set
# A wire reaches this many errors from a hit, which may have been placed along it by a measurement.
_WIRE_REACH = 4.0


def plane_hits(hits: Collection) -> Objects:
    """From a `position`, the unit vectors `u` and `v`, and the errors along them."""
    spans = np.stack([hits[axis] * hits[f"sigma_{axis}"][:, None] for axis in "uv"], axis=2)
    members = _shared(hits) | {
        "type": ONE_DIMENSIONAL * (hits["kind"] == STRIP),
        **{axis: _angles(hits[axis]) for axis in "uv"},
        **{f"d{axis}": hits[f"sigma_{axis}"] for axis in "uv"},
        "covMatrix": lower_triangles(np.vecdot(spans[:, :, None], spans[:, None])),
    }
    return Objects(PLANE_HIT, Collection(hits.offsets, members))


def wire_hits(hits: Collection) -> Objects:
    """A wire's direction is the z axis, turned about x by the stereo angle and then about z."""
    (x, y, z), place = hits["v"].T * np.copysign(1.0, hits["v"][:, 2]), hits["position"]
    outward = np.where(x * place[:, 1] - y * place[:, 0] < 0, -1.0, 1.0)
    stereo = outward * np.arctan2(np.hypot(x, y), z)
    azimuth = np.arctan2(outward * x, -outward * y)
    members = _shared(hits) | {
        "wireStereoAngle": stereo,
        "wireAzimuthalAngle": np.where(abs(stereo) > _AXIAL, azimuth, _angles(place)[:, 1]),
        "positionAlongWireError": hits["sigma_v"],
        "distanceToWire": hits["drift_distance"],
        "distanceToWireError": hits["sigma_u"],
    }
    return Objects(WIRE_HIT, Collection(hits.offsets, members))


def _shared(hits: Collection) -> dict[str, Array]:
    cell = hits["element"].astype(np.int64) << 16 | hits["layer"].astype(np.int64) & 0xFFFF
    signal = {k: hits[own] for k, own in (("time", "time"), ("eDep", "energy")) if own in hits}
    return {"cellID": cell.view(np.uint64), "position": hits["position"], **signal}


def _angles(vectors: Array) -> Array:
    x, y, z = vectors.T
    return np.column_stack([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)])


def hit_collections(file: PodioFile) -> list[str]:
    """Those of measured hits. Simulated ones have no error of their energy."""
    return file.with_members("position.x", "eDepError")


def read_measurements(entries: Entries, name: str) -> Collection:
    """The measurement table's columns, with NaN for those that such a hit lacks."""
    hits = entries.read(name, **POSITION, type="type")
    none, kind = np.full(len(hits), np.nan), np.zeros(len(hits), np.int8)
    columns = dict.fromkeys(("sigma_u", "sigma_v", "half_length", "drift_distance"), none)
    u = v = np.full((len(hits), 3), np.nan)
    if entries.spelling(name, "distanceToWire"):
        own = entries.read(
            name,
            **{"stereo": "wireStereoAngle", "phi": "wireAzimuthalAngle"},
            **{"drift_distance": "distanceToWire", "sigma_u": "distanceToWireError"},
            along="positionAlongWireError",
        )
        kind[:], v = WIRE, _unit_vectors(own["stereo"], own["phi"] - np.pi / 2)
        columns |= own.only(("drift_distance", "sigma_u")).columns
        columns["half_length"] = _WIRE_REACH * own["along"]
    elif entries.spelling(name, "du"):
        angles = {axis + k: f"{axis}.{k}" for axis in "uv" for k in "ab"}
        own = entries.unchecked(name, **angles, du="du", dv="dv")
        u, v = (_unit_vectors(own[f"{axis}a"], own[f"{axis}b"]) for axis in "uv")
        unset = np.vecdot(u, v) > _PARALLEL
        u[unset] = v[unset] = np.nan
        on_strip = hits["type"] & ONE_DIMENSIONAL != 0
        kind[on_strip] = STRIP
        columns |= {"sigma_u": own["du"], "sigma_v": np.where(on_strip, np.nan, own["dv"])}
        columns["half_length"] = np.where(on_strip, np.sqrt(3) * own["dv"], np.nan)
    # An error that was never set is 0.
    columns |= {k: np.where(columns[k] > 0, columns[k], np.nan) for k in columns if k[0] != "d"}
    for prefix, vectors in (("", vectors_of(hits)), ("u", u), ("v", v)):
        columns |= {prefix + axis: vectors[:, k] for k, axis in enumerate("xyz")}
    return Collection(hits.offsets, {"kind": kind, **columns})


def _unit_vectors(theta: Array, phi: Array) -> Array:
    across = np.sin(theta)
    return np.column_stack([across * np.cos(phi), across * np.sin(phi), np.cos(theta)])
