"""Write collections as podio's RNTuples. uproot cannot write the classes that its TTrees hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.indexing import pick
from hitweave.formats.edm4hep.datatypes import (
    EDM4HEP_VERSION,
    F32,
    F64,
    I32,
    OBJECT_ID,
    PODIO_VERSION,
    U32,
    Datatype,
    Struct,
)

EVENTS, METADATA = "events", "metadata"  # podio's categories of frames
_PARAMETER_TYPES = {"Int": I32, "Float": F32, "Double": F64, "String": str}
_COLLECTION_INFO = Struct(
    "podio::root_utils::CollectionWriteInfo",
    {"collectionID": U32, "dataType": str, "isSubset": np.bool_, "schemaVersion": U32}
    | {"name": str, "storageType": str},
)
_INVALID, _WORD = -2, 0xFFFF_FFFF  # the index and the id of no object; 32 bits


@dataclass(frozen=True)
class Objects:
    """A collection. A member that `rows` lacks is 0, a list is empty, and a reference is to none.

    A list is grouped by object. Its items are in the column `value`, or in those of their members.
    """

    datatype: Datatype
    rows: Collection
    lists: Mapping[str, Collection] = field(default_factory=dict)
    references: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)


def object_ids(name: str, target: Collection, rows: Array) -> dict[str, Array]:
    """Pointers to these rows of the named collection, where -1 is none."""
    number = np.where(rows >= 0, collection_id(name), _INVALID & _WORD)
    return {"index": pick(target.place, rows, _INVALID), "collectionID": number}


def collection_id(name: str) -> int:
    """The 32-bit MurmurHash3 of the name, as podio computes it for any collection that is added."""

    def turned(word: int, bits: int) -> int:
        return (word << bits | word >> (32 - bits)) & _WORD

    text, state = name.encode(), 0
    for start in range(0, len(text), 4):
        word = int.from_bytes(text[start : start + 4], "little")
        state ^= turned(word * 0xCC9E2D51 & _WORD, 15) * 0x1B873593 & _WORD
        if start + 4 <= len(text):
            state = (turned(state, 13) * 5 + 0xE6546B64) & _WORD
    state ^= len(text)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * factor & _WORD
    return state


class PodioWriter:
    """Adds frames to a file that uproot has open. Every batch has the same collections."""

    def __init__(self, file: Any) -> None:
        self._file, self._events = file, None
        self._datatypes: dict[str, Datatype] = {}

    def extend(self, collections: Mapping[str, Objects], sources: Sequence[str]) -> None:
        """Each event gets its source as the parameter `source`."""
        fields = {k: v for name, one in collections.items() for k, v in _fields(name, one).items()}
        fields |= _parameters(len(sources), String={"source": sources})
        if self._events is None:
            self._datatypes = {name: one.datatype for name, one in collections.items()}
            self._events = self._created(EVENTS, fields)
        elif len(sources):
            self._events.extend(fields)

    def finish(self, floats: Mapping[str, float], texts: Mapping[str, str]) -> None:
        """Write the file's parameters, and what podio needs to read its frames."""
        one = [{key: [value] for key, value in given.items()} for given in (floats, texts)]
        self._created(METADATA, _parameters(1, Float=one[0], String=one[1]))
        definitions = _layout(Struct("", {"0": str, "1": str}), {"0": [], "1": []}, 0).to_tuple()
        items = {
            "PodioBuildVersion": _layout(np.uint16, PODIO_VERSION, 3),
            "edm4hep___Version": _layout(np.uint16, EDM4HEP_VERSION, 3),
            "EDMDefinitions": definitions.copy(parameters=None),
            "availableCategories": _layout(str, [EVENTS, METADATA], 2),
            f"{EVENTS}___CollectionTypeInfo": _collection_info(self._datatypes),
            f"{METADATA}___CollectionTypeInfo": _collection_info({}),
        }
        lists = {name: _lists(np.array([0, len(own)]), own) for name, own in items.items()}
        self._created("podio_metadata", lists)

    def _created(self, name: str, fields: Mapping[str, Any]) -> Any:
        from unittest.mock import patch

        import awkward as ak
        from uproot.writing import _cascadentuple

        plain = _cascadentuple._cpp_typename

        def class_name(form: Any, subcall: bool = False) -> Any:
            return form.parameter("__record__") or plain(form, subcall)

        # podio reads only records that have their C++ names, and uproot has no option for those.
        frames = ak.zip(dict(fields), depth_limit=1)
        with patch.object(_cascadentuple, "_cpp_typename", class_name):
            ntuple = self._file.mkrntuple(name, frames.layout.form)
        if len(frames):
            ntuple.extend(frames)
        return ntuple


def _fields(name: str, objects: Objects) -> dict[str, Any]:
    datatype, rows, beside = objects.datatype, objects.rows, {}
    members = dict(rows.columns)
    for key, kind in datatype.lists.items():
        items = objects.lists.get(key, Collection.empty(len(rows), {}))
        by_event = items.offsets[rows.offsets]
        first = by_event[rows.group]
        members[f"{key}_begin"] = items.offsets[:-1] - first
        members[f"{key}_end"] = items.offsets[1:] - first
        values = items.columns if isinstance(kind, Struct) else items.columns.get("value", 0)
        beside[key] = _lists(by_event, _layout(kind, values, len(items)))
    for key in datatype.references:
        ids = objects.references.get(key) or object_ids(name, rows, np.full(len(rows), -1))
        beside[key] = _lists(rows.offsets, _layout(OBJECT_ID, ids, len(rows)))
    own = _lists(rows.offsets, _layout(datatype.data, members, len(rows)))
    return {name: own, **{f"_{name}_{key}": values for key, values in beside.items()}}


def _parameters(n_frames: int, **given: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """`given` has, for a type of parameter, each key's one value in every frame."""
    fields = {}
    for name, kind in _PARAMETER_TYPES.items():
        own = given.get(name, {})
        by_frame, n = len(own) * np.arange(n_frames + 1), len(own) * n_frames
        values = [value for frame in zip(*own.values(), strict=True) for value in frame]
        fields[f"GP{name}Keys"] = _lists(by_frame, _layout(str, [*own] * n_frames, n))
        singly = _lists(np.arange(n + 1), _layout(kind, values, n)).layout
        fields[f"GP{name}Values"] = _lists(by_frame, singly)
    return fields


def _collection_info(datatypes: Mapping[str, Datatype]) -> Any:
    columns = {
        "collectionID": [*map(collection_id, datatypes)],
        "dataType": [one.collection for one in datatypes.values()],
        "schemaVersion": [one.schema_version for one in datatypes.values()],
        "name": [*datatypes],
        "storageType": [f"std::vector<{one.data.name}>" for one in datatypes.values()],
    }
    return _layout(_COLLECTION_INFO, columns, len(datatypes))


def _layout(kind: Any, values: Any, n: int) -> Any:
    """`n` values of a type. Those of a class are given by member, or as the columns of a matrix."""
    import awkward as ak

    if isinstance(kind, Struct):
        if not isinstance(values, Mapping):
            parts = [values] * len(kind.members)
            if np.ndim(values) == 2 and len(kind.members) > 1:
                parts = [*values.T]
            values = dict(zip(kind.members, parts, strict=True))
        contents = [_layout(own, values.get(key, 0), n) for key, own in kind.members.items()]
        named = {"__record__": kind.name}
        return ak.contents.RecordArray(contents, [*kind.members], n, parameters=named)
    if kind is str:
        texts = [text.encode() for text in values]
        letters = np.frombuffer(b"".join(texts), np.uint8)
        return ak.contents.ListOffsetArray(
            ak.index.Index64(offsets_of(np.array([*map(len, texts)]))),
            ak.contents.NumpyArray(letters, parameters={"__array__": "char"}),
            parameters={"__array__": "string"},
        )
    numbers = np.empty(n, kind)
    numbers[:] = values
    return ak.contents.NumpyArray(numbers).to_RegularArray()


def _lists(offsets: Array, items: Any) -> Any:
    import awkward as ak

    return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(offsets), items))
