"""The record that every kind of sensor fills, and its form as a measurement table."""

import numpy as np
import pyarrow as pa

from .transport import Array

KINDS = ("point", "strip", "wire")
SCALARS = ("half_length", "sigma_u", "sigma_v", "drift_distance", "drift_time", "time", "sigma_t")
HIT = np.dtype(
    [
        *[(name, "i8") for name in ("event", "particle", "kind", "layer")],
        *[(name, "f8", 3) for name in ("position", "u", "v")],
        *[(name, "f8") for name in SCALARS],
    ]
)


def blank_hits(kind: str, event: Array, particle: Array) -> Array:
    hits = np.zeros(len(event), HIT)
    for name in ("u", "v", *SCALARS):
        hits[name] = np.nan
    hits["kind"], hits["event"], hits["particle"] = KINDS.index(kind), event, particle
    return hits


def first_of_each(keys: list[Array], rank: Array) -> Array:
    """Among the rows that agree in all keys, the one of lowest rank."""
    order = np.lexsort([rank, *keys])
    first = np.ones(len(order), bool)
    first[1:] = np.diff(np.stack(keys)[:, order]).any(axis=0)
    return order[first]


def components(prefix: str, vectors: Array) -> dict[str, Array]:
    return {prefix + axis: vectors[:, i] for i, axis in enumerate("xyz")}


def count_within(event: Array) -> Array:
    """0, 1, 2 and so on within each event, for sorted events."""
    return np.arange(len(event)) - np.searchsorted(event, event)


def measurement_table(hits: Array, particle_id: Array, omit: tuple[str, ...]) -> pa.Table:
    """The hits, which are sorted by event, without the fields in `omit` and the empty columns."""
    columns = {"event_id": hits["event"], "hit_id": count_within(hits["event"])}
    if "kind" not in omit:
        columns["kind"] = np.array(KINDS)[hits["kind"]]
    measured = components("", hits["position"])
    for name in ("v", "u", *SCALARS):
        if name not in omit and not np.isnan(hits[name]).all():
            measured |= {name: hits[name]} if name in SCALARS else components(name, hits[name])
    for name, values in measured.items():
        columns[name] = pa.array(values.astype("f4"), mask=np.isnan(values))
    return pa.table(columns | {"particle_id": particle_id})
