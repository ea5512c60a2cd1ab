"""podio's layout of collections in a TTree or an RNTuple, in all its releases since 2021."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.indexing import ranges, rows_at
from hitweave.extras import require
from hitweave.formats.bad_event import BadEvent
from hitweave.formats.edm4hep.datatypes import ENCODING
from hitweave.formats.flow_source import runs

# Where the names and ids of the collections stand: the tree, and the start of both branches' paths.
_ID_TABLES = (
    ("podio_metadata", "events___CollectionTypeInfo", "name", "collectionID"),
    ("podio_metadata", "events___idTable", "m_names", "m_collectionIDs"),
    ("metadata", "CollectionIDs", "m_names", "m_collectionIDs"),
)
# The keys and the values of the parameters in the frame `metadata`. The last are until 2024.
_PARAMETERS = (
    ("GPFloatKeys", "GPFloatValues"),
    ("GPStringKeys", "GPStringValues"),
    ("_stringMap.first", "_stringMap.second"),
)
_CHUNK = 32  # entries read at once: uproot costs as much for each call as for several events
_CLUSTER_CACHE = "100 MB"  # an RNTuple is unpacked a cluster at a time, which is many chunks
# A relation's earlier names. The oldest files number each collection's relations.
_FORMERLY = {
    "from": ("rec", 0),
    "to": ("sim", 1),
    "particle": ("MCParticle", 0),
    "parents": (0,),
    "daughters": (1,),
    "clusters": (0,),
    "tracks": (1,),
    "hits": (1,),
    "trackerHits": (0,),
}


@dataclass(frozen=True, eq=False)
class PodioFile:
    path: Path
    n_entries: int
    branches: Mapping[str, Any]  # by their own names, such as "MCParticles.PDG"
    collections: frozenset[str]
    names: Mapping[int, str]  # of the collections, by their ids
    parameters: Mapping[str, Any]  # of the whole file: the first value of each
    lock: Lock = field(default_factory=Lock)  # a worker's threads share the file's position

    def __contains__(self, collection: str) -> bool:
        return collection in self.collections

    @property
    def encodings(self) -> dict[str, str]:
        """Those of the collections' cell ids."""
        stated = ((k, v) for k, v in self.parameters.items() if k.endswith(ENCODING) and v)
        return {key.removesuffix(ENCODING): str(value) for key, value in stated}

    def with_members(self, *members: str) -> list[str]:
        """The collections that have all of these."""
        having = (c for c in self.collections if all(f"{c}.{m}" in self.branches for m in members))
        return sorted(having)

    def first_of(self, *collections: str) -> str:
        """The one of these names that the file uses."""
        for name in collections:
            if name in self:
                return name
        raise InputError(f"{self.path}: the branch '{collections[0]}' is missing.")

    def relation(self, collection: str, name: str) -> str:
        return self.first_of(*_spellings(collection, name))

    def has_relation(self, collection: str, name: str) -> bool:
        return any(spelled in self for spelled in _spellings(collection, name))


def _spellings(collection: str, relation: str) -> list[str]:
    names = (relation, *_FORMERLY.get(relation, ()))
    return [f"{collection}#{n}" if isinstance(n, int) else f"_{collection}_{n}" for n in names]


@contextmanager
def reading_root(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # uproot and each decompressor have errors of their own
        cause = " ".join(str(error).split("\n")[0].split()).rstrip(".") or type(error).__name__
        raise InputError(f"{path} cannot be read, and may be cut short: {cause}.") from None


def open_podio(path: Path) -> PodioFile:
    status = path.stat()
    return _opened(path, status.st_ino, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=2)  # a run opens its input several times, and a tree takes long to parse
def _opened(path: Path, *stamp: int) -> PodioFile:
    require("root", "uproot")
    import uproot

    with reading_root(path):
        options = {"handler": uproot.MultithreadedFileSource, "use_threads": False}
        file = uproot.open(path, array_cache=None, **options)
        if file.classnames(cycle=False).get("events") not in ("TTree", "ROOT::RNTuple"):
            raise InputError(
                f"{path} has no TTree or RNTuple named 'events', as an EDM4hep file must have."
            )
        if not isinstance(tree := file["events"], uproot.TTree):
            file.file.array_cache = _CLUSTER_CACHE
        branches = _branches(tree)
        collections = frozenset(name.partition(".")[0] for name in branches)
        names = _collection_names(file)
        if "MCParticle" not in collections:  # conversions from LCIO link to it by its name there
            names |= {i: "MCParticles" for i, name in names.items() if name == "MCParticle"}
        return PodioFile(path, tree.num_entries, branches, collections, names, _parameters(file))


def _branches(tree: Any) -> dict[str, Any]:
    """Only a TTree puts an array's length after its name."""
    if tree.classname != "TTree":
        return {field.path: field for field in tree.itervalues(recursive=True)}
    named = ((b.name.rpartition("/")[2], b) for b in tree.itervalues(recursive=True))
    return {name.partition("[")[0]: branch for name, branch in named}


def _values(branch: Any, start: int, stop: int) -> tuple[Array, Array]:
    """The items of these entries, and their offsets."""
    if hasattr(branch, "num_baskets"):  # a TTree's is read faster without awkward
        lists = branch.array(entry_start=start, entry_stop=stop, library="np")
        return np.concatenate(lists), offsets_of(np.array([*map(len, lists)]))
    lists = branch.array(entry_start=start, entry_stop=stop).layout.to_ListOffsetArray64(True)
    offsets = np.asarray(lists.offsets)
    return lists.content[: offsets[-1]].to_backend_array(), offsets


def _items(branch: Any) -> list[Any]:
    return [item for entry in branch.array(library="np") for item in _listed(entry)]


def _parameters(file: Any) -> dict[str, Any]:
    branches = _branches(file["metadata"]) if "metadata" in file else {}
    found: dict[str, Any] = {}
    for names in _PARAMETERS:
        if all(name in branches for name in names):
            pairs = zip(*(_items(branches[name]) for name in names), strict=True)
            found |= {str(key): first for key, values in pairs for first in _listed(values)[:1]}
    return found


def _collection_names(file: Any) -> dict[int, str]:
    for tree, table, *members in _ID_TABLES:
        paths = file[tree].keys() if tree in file else []
        found = [p for end in members for p in paths if p.startswith(table) and p.endswith(end)]
        if len(found) == 2:
            names, ids = (_items(file[tree][p]) for p in found)
            return {int(i) % 2**32: str(name) for name, i in zip(names, ids, strict=True)}
    return {}


def _listed(entry: Any) -> list[Any]:
    return [entry] if np.isscalar(entry) else list(entry)


@dataclass(frozen=True)
class Entries:
    """Entries `start` to `stop` of a file."""

    file: PodioFile
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def read(self, collection: str, **members: str) -> Collection:
        """Members under our names, as finite float64 or as int64."""
        return self.finite(collection, self.unchecked(collection, **members), members)

    def unchecked(self, collection: str, **members: str) -> Collection:
        offsets, columns = None, {}
        for name, member in members.items():
            if (branch := self.file.branches.get(f"{collection}.{member}")) is None:
                raise InputError(
                    f"{self.file.path}: the branch '{collection}.{member}' is missing."
                )
            if offsets is not None and not offsets[-1] and hasattr(branch, "num_baskets"):
                values = np.zeros(0, branch.interpretation.content.to_dtype)
            else:
                with self.file.lock, reading_root(self.file.path):
                    values, own = _values(branch, self.start, self.stop)
                if offsets is not None and (own != offsets).any():
                    self.refuse(np.arange(len(self)), (own != offsets)[1:], f"{collection} is torn")
                offsets = own
            columns[name] = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
        assert offsets is not None
        return Collection(offsets, columns)

    def finite(self, collection: str, rows: Collection, members: Mapping[str, str]) -> Collection:
        for name, member in members.items():
            if rows[name].dtype.kind == "f" and not (finite := np.isfinite(rows[name])).all():
                self.refuse(rows.group, ~finite, f"{collection}.{member} is not finite")
        return rows

    def spelling(self, collection: str, *members: str) -> str | None:
        """The one of these members that the collection has."""
        return next((m for m in members if f"{collection}.{m}" in self.file.branches), None)

    def pointers(self, collection: str, relation: str) -> Collection:
        """The `index` of each related object, negative for none, and its collection's `id`."""
        rows = self.read(self.file.relation(collection, relation), index="index", id="collectionID")
        return rows.with_columns(id=rows["id"] % 2**32)

    def by_target(self, pointers: Collection) -> Iterator[tuple[str, Array]]:
        """Each collection that is pointed at, and which pointers lead there."""
        real = pointers["index"] >= 0
        if real.any() and not self.file.names:
            raise InputError(f"{self.file.path}: its podio metadata has no ids of collections.")
        for number in np.unique(pointers["id"][real]).tolist():
            name = self.file.names.get(number, f"an unknown collection (id {number})")
            yield name, real & (pointers["id"] == number)

    def indices(self, collection: str, relation: str, target: str) -> Collection:
        """Pointers that must all lead into `target`. An `index` of -1 stands for none."""
        pointers = self.pointers(collection, relation)
        for name, _ in self.by_target(pointers):
            if name != target:
                raise self.misdirected(collection, name, target)
        return pointers.with_columns(index=pointers["index"].clip(-1))

    def misdirected(self, collection: str, found: str, wanted: str) -> InputError:
        path = self.file.path
        return InputError(f"{path}: {collection} refers to {found}, and not to {wanted}.")

    def spans(self, collection: str, relation: str, items: Collection) -> Collection:
        """For a relation to many: each `row` of `items` that is used, and its `owner`'s row."""
        spans = self.read(collection, begin=f"{relation}_begin", end=f"{relation}_end")
        counts, group = spans["end"] - spans["begin"], spans.group
        broken = (counts < 0) | ((counts > 0) & (spans["end"] > items.counts[group]))
        self.refuse(group, broken, f"{collection} has {relation} that do not exist")
        used = ranges(items.offsets[group] + spans["begin"], counts)
        return Collection(used.offsets[spans.offsets], {"owner": used.group, "row": used["row"]})

    def rows_in(self, target: Collection, group: Array, index: Array, name: str) -> Array:
        """The rows that indices within their events stand for, or -1."""
        beyond = index >= target.counts[group]
        self.refuse(group, beyond, f"{name} points beyond the end of a collection")
        return rows_at(target, group, index)

    def refuse(self, group: Array, bad: Array, problem: str) -> None:
        if bad.any():
            raise BadEvent.of(self.file.path, self.start + group[bad.argmax()], problem)


def chunks_of(file: PodioFile, wanted: Array) -> Iterator[Entries]:
    return (Entries(file, start, stop) for start, stop in runs(wanted, _CHUNK))
