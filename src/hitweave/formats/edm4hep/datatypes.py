"""The types of EDM4hep 1.1 that hitweave writes, as podio stores them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

PODIO_VERSION, EDM4HEP_VERSION, SCHEMA_VERSION = (1, 7, 0), (1, 1, 0), 6
AT_IP, AT_FIRST_HIT, AT_LAST_HIT = 1, 2, 3  # the `location` of a track's state
PRIMARY, SECONDARY = 1 << 1, 1 << 2  # bits of a vertex's `type`
ONE_DIMENSIONAL = 1 << 29  # the bit of a hit's `type` that marks a strip, as in LCIO
# Parameters of a file's frame `metadata`.
FIELD, AUTHOR, ENCODING = "magFieldBz", "hitweave", "__CellIDEncoding"

I32, U32, U64, F32, F64 = np.int32, np.uint32, np.uint64, np.float32, np.float64


class Struct(NamedTuple):
    """A C++ class. A member is another of these, a NumPy type, or such a type with a length."""

    name: str
    members: Mapping[str, Any]


class Datatype(NamedTuple):
    """What a collection holds. Each list and each reference is stored in a field of its own."""

    collection: str
    data: Struct
    lists: Mapping[str, Any]  # the type of their items
    references: tuple[str, ...]  # to one object each
    schema_version: int = SCHEMA_VERSION


def _struct(name: str, /, **members: Any) -> Struct:
    return Struct(f"edm4hep::{name}", members)


def _datatype(
    name: str, members: dict[str, Any], references: tuple[str, ...] = (), /, **lists: Any
) -> Datatype:
    spans = {f"{key}_{end}": U32 for key in lists for end in ("begin", "end")}
    data = _struct(f"{name}Data", **members, **spans)
    return Datatype(f"edm4hep::{name}Collection", data, lists, references)


OBJECT_ID = Struct("podio::ObjectID", {"index": I32, "collectionID": U32})
_FLOATS, _DOUBLES = (_struct(f"Vector3{k}", x=t, y=t, z=t) for k, t in (("f", F32), ("d", F64)))
_ANGLES = _struct("Vector2f", a=F32, b=F32)
_COVARIANCE = {n: _struct(f"CovMatrix{n}f", values=(F32, n * (n + 1) // 2)) for n in (3, 4, 6)}
_STATE = _struct(
    "TrackState",
    location=I32,
    **dict.fromkeys(("D0", "phi", "omega", "Z0", "tanLambda", "time"), F32),
    referencePoint=_FLOATS,
    covMatrix=_COVARIANCE[6],
)
_HIT = {"cellID": U64, "type": I32, "quality": I32, "time": F32, "eDep": F32, "eDepError": F32}

EVENT_HEADER = _datatype(
    "EventHeader",
    {"eventNumber": U64, "runNumber": U32, "timeStamp": U64, "weight": F64},
    weights=F64,
)
MC_PARTICLE = _datatype(
    "MCParticle",
    dict.fromkeys(("PDG", "generatorStatus", "simulatorStatus"), I32)
    | {"charge": F32, "time": F32, "mass": F64}
    | dict.fromkeys(("vertex", "endpoint", "momentum", "momentumAtEndpoint"), _DOUBLES)
    | {"helicity": I32},
    parents=OBJECT_ID,
    daughters=OBJECT_ID,
)
PLANE_HIT = _datatype(
    "TrackerHitPlane",
    _HIT
    | {"u": _ANGLES, "v": _ANGLES, "du": F32, "dv": F32}
    | {"position": _DOUBLES, "covMatrix": _COVARIANCE[3]},
)
WIRE_HIT = _datatype(
    "SenseWireHit",
    _HIT
    | {"wireStereoAngle": F32, "wireAzimuthalAngle": F32, "position": _DOUBLES}
    | {"positionAlongWireError": F64, "distanceToWire": F32, "distanceToWireError": F32},
    nElectrons=np.uint16,
)
CALORIMETER_HIT = _datatype(
    "CalorimeterHit",
    {"cellID": U64, "energy": F32, "energyError": F32, "time": F32}
    | {"position": _FLOATS, "type": I32},
)
CLUSTER = _datatype(
    "Cluster",
    {"type": I32, "energy": F32, "energyError": F32, "position": _FLOATS}
    | {"positionError": _COVARIANCE[3], "iTheta": F32, "iPhi": F32, "directionError": _FLOATS},
    shapeParameters=F32,
    subdetectorEnergies=F32,
    clusters=OBJECT_ID,
    hits=OBJECT_ID,
)
TRACK = _datatype(
    "Track",
    {"type": I32, "chi2": F32, "ndf": I32, "Nholes": I32},
    subdetectorHitNumbers=I32,
    subdetectorHoleNumbers=I32,
    trackStates=_STATE,
    trackerHits=OBJECT_ID,
    tracks=OBJECT_ID,
)
DQDX = _datatype(
    "RecDqdx", {"dQdx": _struct("Quantity", type=I32, value=F32, error=F32)}, ("track",)
)
VERTEX = _datatype(
    "Vertex",
    {"type": U32, "chi2": F32, "ndf": I32, "position": _FLOATS}
    | {"covMatrix": _COVARIANCE[3], "algorithmType": I32},
    parameters=F32,
    particles=OBJECT_ID,
)
PARTICLE = _datatype(
    "ReconstructedParticle",
    {"PDG": I32, "energy": F32, "momentum": _FLOATS, "referencePoint": _FLOATS}
    | {"charge": F32, "mass": F32, "goodnessOfPID": F32, "covMatrix": _COVARIANCE[4]},
    ("decayVertex",),
    clusters=OBJECT_ID,
    tracks=OBJECT_ID,
    particles=OBJECT_ID,
)
TRACK_LINK = Datatype(
    "podio::LinkCollection<edm4hep::Track,edm4hep::MCParticle>",
    Struct("podio::LinkData", {"weight": F32}),
    lists={},
    references=("from", "to"),
    schema_version=1,  # podio's own
)
