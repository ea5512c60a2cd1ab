"""Arrow tables as awkward arrays, in which whatever has a momentum is a `vector`, and back."""

from typing import Any

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Array, offsets_of
from hitweave.extras import require
from hitweave.formats.event_file import METADATA_KEY
from hitweave.formats.nested import as_lists, flat_fields, is_list, lengths_of

_MOMENTA = (("px", "py", "pz"), ("pt", "eta", "phi"))
_FOURTH = ("energy", "mass")
# `vector` takes x for px, so a momentum may have no other field of these names.
_RESERVED = {*"xyzteEmM", "rho", "theta", "tau", *_FOURTH, *_MOMENTA[0], *_MOMENTA[1]}


def to_awkward(table: pa.Table) -> Any:
    require("root", "awkward", "vector")
    import awkward as ak
    from vector.backends.awkward import behavior

    # A hit is a place, whatever else a user's columns say of it.
    columns = [_layout(table[k].combine_chunks(), k != "hits") for k in table.column_names]
    stored = (table.schema.metadata or {}).get(METADATA_KEY)
    return ak.Array(
        ak.contents.RecordArray(columns, table.column_names, len(table)),
        behavior=behavior,
        attrs={METADATA_KEY.decode(): stored.decode()} if stored else None,
    )


def from_awkward(array: Any) -> pa.Table:
    """Records, or lists of them, which are then called `hits`. It undoes `to_awkward`."""
    import awkward as ak

    if not array.fields:
        raise InputError("An awkward array needs named fields, such as x, y and z.")
    items = ak.to_arrow(array, extensionarray=False)
    columns = {"hits": items} if is_list(items.type) else flat_fields(items)
    if "source" in columns:
        columns = {name: _without_vectors(column) for name, column in columns.items()}
    stored = array.attrs.get(METADATA_KEY.decode())
    return pa.table(columns, metadata={METADATA_KEY: stored} if stored else None)


def like_awkward(array: Any, values: Array) -> Any:
    """A value for each hit of the array, in lists for its events if it has those."""
    import awkward as ak

    hits = next((array[k] for k in ("hits", "hit_id", "x", "wire") if k in array.fields), array)
    return (
        ak.unflatten(values, ak.fill_none(ak.num(hits), 0)) if hits.ndim > 1 else ak.Array(values)
    )


def _without_vectors(items: pa.Array) -> pa.Array:
    """With the types and names of the event file."""
    if is_list(items.type) and not items.null_count:
        return as_lists(offsets_of(lengths_of(items)), _without_vectors(items.flatten()))
    if pa.types.is_large_string(items.type):
        return items.cast(pa.string())
    if not pa.types.is_struct(items.type):
        return items
    fields = flat_fields(items)
    if any(fields.keys() >= {*names} for names in _MOMENTA):
        fields = {
            k[:-1] if k[:-1] in _RESERVED and k[-1] == "_" else k: v for k, v in fields.items()
        }
        if "perigee_px" in fields:
            fields.pop("perigee", None)
        if "position" in fields and pa.types.is_struct(fields["position"].type):
            fields |= flat_fields(fields.pop("position"))
    return pa.StructArray.from_arrays([*map(_without_vectors, fields.values())], [*fields])


def _layout(items: pa.Array, moves: bool) -> Any:
    """Unlike `ak.from_arrow`, it makes a type optional only where a value is missing."""
    import awkward as ak

    if items.null_count or not isinstance(items, pa.ListArray | pa.StructArray):
        layout = ak.from_arrow(items, highlevel=False)
        return layout.project() if layout.is_option and not items.null_count else layout
    if isinstance(items, pa.ListArray):
        offsets = ak.index.Index64(offsets_of(np.asarray(items.value_lengths())))
        return ak.contents.ListOffsetArray(offsets, _layout(items.flatten(), moves))
    parts = zip(items.type, items.flatten(), strict=True)
    fields = {field.name: _layout(values, moves) for field, values in parts}
    return _momentum(fields, len(items)) if moves else _record(fields, len(items))


def _momentum(fields: dict[str, Any], length: int) -> Any:
    three = next((names for names in _MOMENTA if fields.keys() >= {*names}), None)
    if three is None:
        return _record(fields, length)
    own = [*three, *[name for name in _FOURTH if name in fields][:1]]
    if fields.keys() >= {*"xyz"}:
        fields["position"] = _record({k: fields.pop(k) for k in "xyz"}, length, "Vector3D")
    if fields.keys() >= {f"perigee_{k}" for k in _MOMENTA[0]}:
        there = {k: fields[f"perigee_{k}"] if k in three else fields[k] for k in own}
        fields["perigee"] = _record(there, length, f"Momentum{len(own)}D")
    fields = {f"{k}_" if k in _RESERVED and k not in own else k: v for k, v in fields.items()}
    return _record(fields, length, f"Momentum{len(own)}D")


def _record(fields: dict[str, Any], length: int, name: str | None = None) -> Any:
    import awkward as ak

    parameters = {"__record__": name} if name else None
    return ak.contents.RecordArray([*fields.values()], [*fields], length, parameters=parameters)
