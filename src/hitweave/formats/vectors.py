"""Arrow tables as awkward arrays, in which whatever has a momentum is a `vector`."""

from typing import Any

import numpy as np
import pyarrow as pa

from hitweave.events.collection import offsets_of
from hitweave.extras import require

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
    return ak.Array(
        ak.contents.RecordArray(columns, table.column_names, len(table)), behavior=behavior
    )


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
