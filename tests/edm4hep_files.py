"""Variants of the real CLD event, written by uproot as plain branches under podio's names."""

import re
from functools import cache

import awkward as ak
import numpy as np
import uproot

REAL = "flow/cld_nunuHbb_240_REC.edm4hep.root"
UPSTREAM = ("flow/cld_nunuHbb_240.main7e8a710.parquet", "flow/cld_nunuHbb_240.pr491.parquet")

_WANTED = re.compile(
    r"_?(MCParticles|CalohitMCTruthLink|SiTracksMCTruthLink|SiTracks_Refitted|Pandora(PFO|Cluster)s"
    r"|[EH]CAL(Barrel|Endcap)|MUON|[IO]Tracker\w*Hits|VXD\w+|(Inner|Outer)Tracker\w+Relations"
    r"|\w+Collection(?=_particle|\.quality))(_from|_to|_particle|_parents|_daughters|_trackStates|_dQdx"
    r"|_dQdx_track|_hits|_trackerHits|_tracks|_clusters)?\.(?!.*(\[|Error|[eE]ndpoint|spin|u\.|v\.))"
)


@cache
def _read(path):
    with uproot.open(path) as file:
        leaves = [b for b in file["events"].itervalues(recursive=True) if _WANTED.match(b.name)]
        table = file["podio_metadata"]["events___idTable"]
        ids = [list(table[name].array(library="np")[0]) for name in ("m_names", "m_collectionIDs")]
        return {b.name: b.array(library="np")[0] for b in leaves}, ids


def real_event(reference_data):
    """Each branch's values, as a copy."""
    return {name: values.copy() for name, values in _read(reference_data / REAL)[0].items()}


def without(event, pattern):
    return {name: values for name, values in event.items() if not re.search(pattern, name)}


def emptied(event, pattern):
    return {k: v[:0] if re.search(pattern, k) else v for k, v in event.items()}


def collection_id(name, reference_data):
    names, ids = _read(reference_data / REAL)[1]
    return ids[names.index(name)]


def write_edm4hep(path, events, reference_data, encodings=None):
    """With the metadata of current releases, one collection to an entry."""
    names, ids = _read(reference_data / REAL)[1]
    branches = {
        name: ak.unflatten(
            np.concatenate([e[name] for e in events]), [len(e[name]) for e in events]
        )
        for name in events[0]
    }
    info = "events___CollectionTypeInfo"
    metadata = {f"{info}.name": ak.Array(names), f"{info}.collectionID": np.array(ids, np.uint32)}
    with uproot.recreate(path) as file:
        file.mktree("events", branches, counter_name=lambda name: f"n{name.partition('.')[0]}")
        file.mktree("podio_metadata", metadata)
        if encodings:
            keys, values = [f"{name}__CellIDEncoding" for name in encodings], [*encodings.values()]
            file.mktree(
                "metadata", {"GPStringKeys": ak.Array(keys), "GPStringValues": ak.Array(values)}
            )
    return path


def write_rntuple(path, events, reference_data):
    """The same as RNTuples, in which a member is a field within its collection's."""

    def nested(columns):
        if "" in columns:
            return columns[""]
        members = {}
        for name, values in columns.items():
            members.setdefault(name.partition(".")[0], {})[name.partition(".")[2]] = values
        return ak.zip({name: nested(own) for name, own in members.items()}, depth_limit=1)

    def lists(name):
        own = [k for k in events[0] if k.startswith(f"{name}.")]
        columns = {k.partition(".")[2]: np.concatenate([e[k] for e in events]) for k in own}
        return ak.unflatten(nested(columns), [len(event[own[0]]) for event in events])

    names, ids = _read(reference_data / REAL)[1]
    info = ak.zip({"name": names, "collectionID": np.array(ids, np.uint32)}, depth_limit=1)
    collections = dict.fromkeys(name.partition(".")[0] for name in events[0])
    with uproot.recreate(path) as file:
        file.mkrntuple("events", {name: lists(name) for name in collections})
        file.mkrntuple(
            "podio_metadata", {"events___CollectionTypeInfo": ak.unflatten(info, len(info))}
        )
    return path
