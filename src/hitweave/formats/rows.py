"""Turn a file's columns into checked NumPy arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.formats.rounding import lacks_digits, padded_with_zeros
from hitweave.formats.table import reading

# Arrow's own `to_pandas_dtype` needs pandas in older releases.
NUMPY_DTYPES = {
    pa.from_numpy_dtype(dtype): dtype
    for dtype in map(np.dtype, ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"))
}
_DTYPE_OF_ID = {kind.id: dtype for kind, dtype in NUMPY_DTYPES.items()}  # a type is slow to hash

_MINUS = "\N{MINUS SIGN}"  # as spreadsheets write it in some locales
_A_FEW = 5
_ROUNDED = "has {}, which was rounded, as by a spreadsheet, so export it again with all its digits"
_TRUTH_VALUES = {"true": 1, "false": 0, "yes": 1, "no": 0, "1": 1, "0": 0, "1.0": 1, "0.0": 0}


@dataclass(frozen=True)
class Rows:
    """Rows `offsets[i]:offsets[i + 1]` of `table` belong to event `event_id[i]`."""

    path: Path
    table: pa.Table
    event_id: Array
    offsets: Array
    spelling: Mapping[str, str] = field(default_factory=dict)  # the file's names for our columns
    n_before: int = 0  # rows of the file above these, to name a row whose event is not known

    def __contains__(self, name: Any) -> bool:
        return self.spelling.get(name, name) in self._names

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.table.schema.names)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @cached_property
    def group(self) -> Array:
        return Collection(self.offsets, {}).group

    def column(self, name: str) -> pa.Array:
        column = self.table[self.spelling.get(name, name)]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def refuse(self, bad: Array, name: str, problem: str) -> None:
        """Stop at the first bad row, if there is one. `{}` in `problem` stands for its value."""
        if not np.count_nonzero(bad):  # for one event, several times as fast as `any`
            return
        row = int(bad.argmax())
        value = self.column(name)[row].as_py() if name in self else None
        shown = repr(value[:40])[1:-1] if isinstance(value, str) else value  # on one short line
        if len(self.event_id):
            place = f"event {self.event_id[self.group[row]]}"
        else:
            place = f"data row {self.n_before + row + 1}"
        column = self.spelling.get(name, name)
        raise InputError(f"{self.path}, {place}: column '{column}' {problem.format(shown)}.")

    def refuse_if_usual(self, bad: Array, among: Array, name: str, problem: str) -> None:
        """For a value that a few hits may have, but that on most betrays a wrong unit."""
        if np.count_nonzero(bad := bad & among) > max(np.count_nonzero(among) / 2, _A_FEW):
            self.refuse(bad, name, problem)

    def require(self, name: str) -> None:
        if name not in self:
            raise InputError(f"{self.path}: column '{self.spelling.get(name, name)}' is missing.")

    def numbers(self, name: str, dtype: Any, used: Array | None = None) -> Array:
        """A fresh array. Rows that are not `used` get -1 or NaN, whatever the file has there."""
        if np.dtype(dtype).kind == "b" and name in self:
            return self.flags(name)
        if used is None and (sound := self._as_stored(name, dtype)) is not None:
            return sound
        blank = np.nan if np.dtype(dtype).kind == "f" else -1
        used = np.ones(len(self), bool) if used is None else used
        if not (n_used := np.count_nonzero(used)):
            return np.full(len(self), blank).astype(dtype)
        if name not in self:
            self.refuse(used, name, "is missing")
        values, given = self.parse(name)
        self.refuse(used & ~given, name, "has a null or NaN where a value is needed")
        if values.dtype.kind == "f":
            self.refuse(used & np.isinf(values), name, "has {}, which is not finite")
        if np.dtype(dtype).kind == "i" and not np.can_cast(values.dtype, dtype):
            self._check_whole(name, values, np.iinfo(dtype).max, used)
        with np.errstate(invalid="ignore"):
            result = values.astype(dtype)
        if n_used < len(used):
            np.putmask(result, ~used, blank)
        if (padded := padded_with_zeros(result, values.dtype.kind == "f")) is not None:
            self.refuse(padded, name, _ROUNDED)
        return result

    def _as_stored(self, name: str, dtype: Any) -> Array | None:
        """A copy of a column that has this type and no fault, as most have; else None."""
        if name not in self or (column := self.column(name)).null_count:
            return None
        if (own := _DTYPE_OF_ID.get(column.type.id)) is None or own != dtype:
            return None
        values = _values(column).copy()
        is_float = own.kind == "f"
        sound = np.isfinite(values).all() if is_float else padded_with_zeros(values, False) is None
        return values if sound else None

    def flags(self, name: str) -> Array:
        return self.choices(name, _TRUTH_VALUES).astype(bool)

    def choices(self, name: str, meanings: Mapping[str, int], default: str | None = None) -> Array:
        """The number that each word of a column stands for. A null is the `default` word."""
        column = self.column(name)
        if default is None:
            self.refuse(~is_valid(column), name, "has a null where a value is needed")
        if not len(column):
            return np.zeros(0, np.int8)
        if pa.types.is_nested(column.type):
            self.refuse(is_valid(column), name, "has {}, which is not a word")
        coded = column.dictionary_encode()
        words = [str(word).strip().lower() for word in coded.dictionary.to_pylist()]
        codes = np.array([meanings.get(word, -1) for word in (*words, default or "")], np.int8)
        result = codes[coded.indices.cast(pa.int64()).fill_null(len(words)).to_numpy()]
        self.refuse(result < 0, name, f"has '{{}}', which is none of {', '.join(meanings)}")
        return result

    def ids(self, name: str) -> Array:
        """A column that tells the rows of an event apart."""
        ids = self.numbers(name, np.int64)
        same_event = self.group[1:] == self.group[:-1]
        if (same_event & (ids[1:] <= ids[:-1])).any():
            order = order_by_id(self.group, ids)
            repeated = np.zeros(len(ids), bool)
            repeated[order[1:]] = same_event & (ids[order[1:]] == ids[order[:-1]])
            self.refuse(repeated, name, "has {} more than once")
        return ids

    def parse(self, name: str) -> tuple[Array, Array]:
        """A column's numbers in the file's own type, and which rows have one."""
        column = self.column(name)
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if column.type.id not in _DTYPE_OF_ID:
            column = self._from_text(name, column)
        values, given = _values(column), is_valid(column)
        return values, given & ~np.isnan(values) if values.dtype.kind == "f" else given

    def _from_text(self, name: str, column: pa.Array) -> pa.Array:
        if pa.types.is_nested(column.type):
            self.refuse(is_valid(column), name, "has {}, which is not a number")
            return pa.nulls(len(column), pa.int64())
        with reading(self.path):
            text = column.cast(pa.string())
        if "." not in str(text[0] if len(text) else "") and _are_whole(text):
            try:
                return text.cast(pa.int64())  # long ids would not survive as floats
            except pa.ArrowInvalid:
                pass
        try:
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            if pc.any(pc.starts_with(text, _MINUS)).as_py():
                return self._from_text(name, pc.replace_substring(text, _MINUS, "-"))
            number = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
            good = pc.match_substring_regex(text, number).fill_null(True)
            self.refuse(~np.asarray(good), name, "has '{}', which is not a number")
            raise

    def _check_whole(self, name: str, values: Array, largest: int, used: Array) -> None:
        if values.dtype.kind == "f":
            self.refuse(used & (values != np.rint(values)), name, "has {}, not a whole number")
            # Beyond this a float has already lost digits.
            largest = min(largest, 2 ** (np.finfo(values.dtype).nmant + 1) - 1)
        beyond = (values > largest) | (values < -largest)
        self.refuse(used & beyond, name, "has {}, which is too large to hold exactly")
        if values.dtype.kind == "f" and not pa.types.is_floating(self.column(name).type):
            text = self.column(name).cast(pa.string())
            self.refuse(used & lacks_digits(text, values), name, _ROUNDED)


def event_ids(path: Path, chunk: pa.Table, key: str, n_before: int) -> Array:
    """The column that says which event a row belongs to. `n_before` rows precede these."""
    none = np.zeros(0, np.int64)
    return Rows(path, chunk, none, none, n_before=n_before).numbers(key, np.int64)


def _are_whole(text: pa.Array) -> bool:
    return bool(pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))).as_py())


def _values(column: pa.Array) -> Array:
    """The buffer as it lies: `to_numpy` would turn integers with nulls into floats."""
    dtype, start = _DTYPE_OF_ID[column.type.id], column.offset
    return np.frombuffer(column.buffers()[1] or b"", dtype, start + len(column))[start:]


def is_valid(column: pa.Array) -> Array:
    if not column.null_count:
        return np.ones(len(column), bool)
    if (bitmap := column.buffers()[0]) is None:  # a column of the null type
        return np.zeros(len(column), bool)
    bits = np.frombuffer(bitmap, np.uint8)[column.offset // 8 :]
    start = column.offset % 8
    return np.unpackbits(bits, count=start + len(column), bitorder="little")[start:].view(bool)


def order_by_id(group: Array, ids: Array) -> Array:
    """Rows by event, then id."""
    if len(ids) and ids.min() >= 0 and ids.max() < 2**32:
        return np.argsort(group << 32 | ids)  # ten times as fast as a sort on two keys
    return np.lexsort([ids, group])


def find_rows(group: Array, ids: Array, among_group: Array, among_ids: Array) -> Array:
    """Where each (event, id) stands among other such pairs, or -1."""
    if not len(among_ids):
        return np.full(len(ids), -1)
    low, n_groups = int(among_ids.min()), int(max(group.max(initial=0), among_group.max())) + 1
    span = int(among_ids.max()) - low + 1
    if n_groups * span <= 8 * (len(ids) + len(among_ids)):  # dense ids need no sort
        places = np.full(n_groups * span + 1, -1)
        places[among_group * span + (among_ids - low)] = np.arange(len(among_ids))
        within = (ids >= low) & (ids <= among_ids.max())
        return places[np.where(within, group * span + (ids - low), -1)]
    _, rank = np.unique(np.concatenate([ids, among_ids]), return_inverse=True)
    keys, among = group << 32 | rank[: len(ids)], among_group << 32 | rank[len(ids) :]
    order = np.argsort(among)
    rows = order[np.searchsorted(among[order], keys).clip(max=len(among) - 1)]
    return np.where(among[rows] == keys, rows, -1)
