"""The event file as a ROOT TTree of plain arrays, which needs no dictionary to read.

`tracks.px` becomes the branch `tracks_px[ntracks]`. A list within a track becomes one array for the
event, of which track i has the part from `_begin[i]` to `_end[i]`.
"""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hitweave.errors import InputError
from hitweave.events.collection import Array, offsets_of
from hitweave.events.schema import FIT_STATUSES, SUBDETECTORS
from hitweave.extras import require
from hitweave.formats.event_file import file_metadata
from hitweave.formats.nested import is_list
from hitweave.formats.rows import NUMPY_DTYPES
from hitweave.formats.table import Table

TREE, TREE_BESIDE_PODIO = "events", "hitweave_events"  # podio has the first name for itself
_SCHEMA = "hitweave_schema"  # Arrow's, in base 64: it tells how the branches were nested
# A TTree has no arrays of strings. These become their index, and any other text its bytes.
_WORDS = {"hits_subdetector": SUBDETECTORS, "tracks_status": FIT_STATUSES}
_STEP = "8 MB"


class _Level(NamedTuple):
    """How the items of a list fall into events."""

    counter: str
    offsets: Array


def write_root(path: Path, tables: Iterable[pa.Table], metadata: Mapping[str, Any]) -> None:
    with created_root(path) as file:
        write_tree(file, TREE, tables, metadata)


@contextmanager
def created_root(path: Path) -> Iterator[Any]:
    import uproot

    with path.open("w+b") as sink, uproot.recreate(sink, compression=uproot.ZSTD(1)) as file:
        yield file


def write_tree(
    file: Any, name: str, tables: Iterable[pa.Table], metadata: Mapping[str, Any]
) -> None:
    """Each table becomes a basket of every branch. There is at least one."""
    tree = None
    for table in tables:
        branches, counters = _branches(table)
        if tree is None:
            types = {key: values.type.content for key, values in branches.items()}
            tree = file.mktree(name, types, counter_name=counters.__getitem__)
        if len(table):
            tree.extend(branches)
    schema = table.schema.with_metadata(file_metadata(metadata))
    for key, text in schema.metadata.items():
        file[key.decode()] = text.decode()
    file["hitweave_words"] = json.dumps(_WORDS)
    file[_SCHEMA] = b64encode(schema.serialize()).decode()


def is_own_root(path: Path) -> bool:
    """Whether this ROOT file has a tree that `write_tree` made."""
    with _opened(path) as file:
        return _SCHEMA in file


def root_table(path: Path) -> Table:
    """What `write_tree` wrote, except that a missing value stays NaN or -1."""
    with _opened(path) as file:
        schema = pa.ipc.read_schema(pa.py_buffer(b64decode(file[_SCHEMA])))

    def chunks(names: Sequence[str]) -> Iterator[pa.Table]:
        wanted = list(_branches(schema.empty_table().select(names))[0])
        with _opened(path) as file:
            tree = file[TREE_BESIDE_PODIO if TREE_BESIDE_PODIO in file else TREE]
            for branches in tree.iterate(filter_name=wanted, step_size=_STEP, how=dict):
                columns = [_column(_name(k), schema.field(k).type, branches) for k in names]
                yield pa.table(columns, names=names)

    return Table(path, schema, chunks)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    require("root", "uproot")
    import uproot

    try:
        with path.open("rb") as stream, uproot.open(stream, array_cache=None) as file:
            yield file
    except Exception as error:  # uproot has no one class for a damaged file
        cause = type(error).__name__
        raise InputError(f"{path} cannot be read: it is damaged or cut short ({cause}).") from None


def _name(*parts: str) -> str:
    """ROOT takes brackets and slashes in a name for a shape or a type."""
    return re.sub(r"\W", "_", "_".join(parts), flags=re.ASCII)


def _branches(table: pa.Table) -> tuple[dict[str, Any], dict[str, str]]:
    """Awkward arrays by name, and the counter of each that holds lists."""
    import awkward as ak

    branches: dict[str, Any] = {}
    counters: dict[str, str] = {}
    for column in table.column_names:
        for name, values, level in _leaves(_name(column), table[column].combine_chunks(), None):
            if name in branches or name in counters.values() or (level and level[0] in branches):
                raise InputError(f"Two columns would be the branch '{name}', so rename one.")
            layout = ak.to_layout(values)
            if level is not None:
                counters[name] = level.counter
                layout = ak.contents.ListOffsetArray(ak.index.Index64(level.offsets), layout)
            branches[name] = ak.Array(layout)
    return branches, counters


def _leaves(
    name: str, items: pa.Array, level: _Level | None
) -> Iterator[tuple[str, Any, _Level | None]]:
    if pa.types.is_dictionary(items.type):
        items = items.dictionary_decode()
    if pa.types.is_struct(items.type):
        for field, values in zip(items.type, items.flatten(), strict=True):
            yield from _leaves(_name(name, field.name), values, level)
    elif is_list(items.type):
        yield from _list_leaves(name, items.value_lengths(), items.flatten(), level)
    elif not _is_text(items.type):
        yield name, _numbers(name, items), level
    elif name in _WORDS:
        yield name, pc.index_in(items, pa.array(_WORDS[name])).fill_null(-1).to_numpy(), level
    elif level is None:
        yield name, _strings(items), None
    else:
        text = items.cast(pa.large_binary())
        letters = np.frombuffer(b"".join(text.drop_null().to_pylist()), np.uint8)
        yield from _list_leaves(name, pc.binary_length(text), pa.array(letters), level)


def _list_leaves(
    name: str, lengths: pa.Array, items: pa.Array, level: _Level | None
) -> Iterator[tuple[str, Any, _Level | None]]:
    offsets = offsets_of(lengths.fill_null(0).to_numpy())
    if level is not None:
        first = np.repeat(offsets[level.offsets[:-1]], np.diff(level.offsets))
        yield f"{name}_begin", (offsets[:-1] - first).astype(np.int32), level
        yield f"{name}_end", (offsets[1:] - first).astype(np.int32), level
        offsets = offsets[level.offsets]
    inner = f"{name}_item" if is_list(items.type) or _is_text(items.type) else name
    yield from _leaves(inner, items, _Level(f"n{name}", offsets))


def _strings(items: pa.Array) -> Any:
    import awkward as ak

    return ak.enforce_type(ak.from_arrow(items.fill_null("")), "string")


def _numbers(name: str, items: pa.Array) -> Array:
    kind = items.type
    if pa.types.is_floating(kind):
        return np.asarray(items.fill_null(np.nan), np.result_type(NUMPY_DTYPES[kind], "f4"))
    if pa.types.is_signed_integer(kind):  # ROOT would print 8 bits as a character
        return np.asarray(items.fill_null(-1), np.result_type(NUMPY_DTYPES[kind], "i4"))
    if (pa.types.is_boolean(kind) or pa.types.is_integer(kind)) and not items.null_count:
        return np.asarray(items)
    what = f"{kind} with missing values" if items.null_count else kind
    raise InputError(f"Column '{name}' holds {what}, which only a .parquet output can store.")


def _column(name: str, kind: pa.DataType, branches: dict[str, Any], depth: int = 0) -> pa.Array:
    """The reverse of `_leaves`."""
    import awkward as ak

    def flat(key: str) -> Array:
        return np.asarray(ak.flatten(branches[key], axis=None))

    def offsets() -> Array:
        if depth:
            return offsets_of(flat(f"{name}_end") - flat(f"{name}_begin"))
        first = next(_leaves(name, pa.array([], kind), None))[0]
        return offsets_of(np.asarray(ak.num(branches[first])))

    if pa.types.is_dictionary(kind):
        return _column(name, kind.value_type, branches, depth).cast(kind)
    if pa.types.is_struct(kind):
        fields = [_column(_name(name, f.name), f.type, branches, depth) for f in kind]
        return pa.StructArray.from_arrays(fields, fields=list(kind))
    if is_list(kind):
        inner = f"{name}_item" if is_list(kind.value_type) or _is_text(kind.value_type) else name
        items = _column(inner, kind.value_type, branches, depth + 1)
        return pa.LargeListArray.from_arrays(offsets(), items).cast(kind)
    if not _is_text(kind):
        return pa.array(flat(name)).cast(kind)
    if name in _WORDS:
        codes = np.asarray(flat(name))
        return pa.array(_WORDS[name], kind).take(pa.array(codes, mask=codes < 0))
    if not depth:
        return pa.array(branches[name].to_list(), kind)
    buffers = [None, pa.py_buffer(ends := offsets()), pa.py_buffer(flat(name))]
    return pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, buffers).cast(kind)


def _is_text(kind: pa.DataType) -> bool:
    return bool(kind == pa.string() or kind == pa.large_string())
