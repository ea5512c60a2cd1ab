"""MLPF's TFDS data sets: a folder of ArrayRecord shards, with descriptions in JSON."""

import json
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.extras import require
from hitweave.formats.mlpf import wire
from hitweave.formats.mlpf.examples import Example, from_examples, shapes
from hitweave.formats.mlpf.layouts import HITS, OBJECTS, Layout, find_layout
from hitweave.formats.mlpf.records import Records

INFO, FEATURES = "dataset_info.json", "features.json"

_CONFIG = "1"  # MLPF cuts a sample into parts 1 to 10
_TEST_SHARE = 10  # one event in so many, as in MLPF
_AT_ONCE = 16  # records
_CLASSES = "tensorflow_datasets.core.features."


@dataclass(frozen=True)
class Dataset:
    """A whole folder, its splits in the order of their description, or one shard of it."""

    path: Path
    name: str
    layout: Layout
    shards: Sequence[tuple[Path, int]]  # with their lengths

    def __len__(self) -> int:
        return sum(length for _, length in self.shards)

    def records(self, wanted: Array) -> Iterator[Records]:
        start = 0
        for shard, length in self.shards:
            own = wanted[(wanted >= start) & (wanted < start + length)]
            for ids in np.split(own, range(_AT_ONCE, len(own), _AT_ONCE)) if len(own) else ():
                examples = self._examples(shard, length, (ids - start).tolist())
                yield from_examples(self.path, ids, examples, self.layout)
            start += length

    def _examples(self, shard: Path, length: int, rows: list[int]) -> list[Example]:
        library = _array_record()
        try:
            options = "readahead_buffer_size:0,max_parallelism:0"
            with closing(library.ArrayRecordReader(str(shard), options)) as reader:
                if reader.num_records() != length:
                    raise ValueError("it has another number of records")
                return [wire.decode(record, shapes(self.layout)) for record in reader.read(rows)]
        except (RuntimeError, ValueError):
            raise InputError(f"{shard} is cut short, or is not what {INFO} describes.") from None


def _array_record() -> Any:
    require("flow", "array_record")
    from array_record.python import array_record_module

    return array_record_module


def is_tfds(path: Path) -> bool:
    return path.name == INFO or ".array_record-" in path.name


def description_in(folder: Path) -> Path | None:
    """Of the one data set in a folder, which may be any of ROOT/NAME/CONFIG/VERSION."""
    for depth in range(4):
        found = sorted(folder.glob("[!.]*/" * depth + INFO))
        if len(found) > 1:
            raise InputError(
                f"{folder} holds several data sets, so name one, as {found[0].parent}."
            )
        if found:
            return found[0]
    return None


def open_dataset(path: Path) -> Dataset:
    folder = path.parent
    try:
        info, described = (json.loads((folder / name).read_bytes()) for name in (INFO, FEATURES))
        name, version, shards = str(info["name"]), str(info["version"]), []
        for split in info["splits"]:
            for k, length in enumerate(lengths := split.get("shardLengths", [])):
                shard = _shard_name(name, split["name"], k, len(lengths))
                shards.append((folder / Path(shard).name, int(length)))
        tensors = {k: v["tensor"] for k, v in described["featuresDict"]["features"].items()}
        found = {k: tuple(map(int, v["shape"].get("dimensions", ()))) for k, v in tensors.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{folder} has no sound {INFO} and {FEATURES} of a TFDS data set."
        ) from None
    try:
        layout = find_layout(
            name.partition("_")[0], HITS if name.endswith("_hits") else OBJECTS, version
        )
    except InputError as error:
        raise InputError(f"{folder}: {error}") from None
    if not re.fullmatch(r"cms_pf_\w+|\w+_(pf|hits)", name):
        raise InputError(f"{folder}: the name '{name}' ends in neither _pf nor _hits.")
    for key, shape in shapes(layout).items():
        if found.get(key) != shape:
            raise InputError(f"{folder}: its {key} is not of the shape {shape}, as in {version}.")
    label = "/".join(filter(None, [name, info.get("configName"), version]))
    if path.name != INFO:
        shards, label = [shard for shard in shards if shard[0] == path], f"{label}/{path.name}"
        if not shards:
            raise InputError(f"{path} is not among the shards that {INFO} lists.")
    if missing := [file for file, _ in shards if not file.is_file()]:
        raise InputError(f"{missing[0]} does not exist, though {INFO} lists it.")
    return Dataset(folder if path.name == INFO else path, label, layout, shards)


def _shard_name(name: str, split: str, number: int, count: int) -> str:
    return f"{name}-{split}.array_record-{number:05}-of-{count:05}"


def write_dataset(root: Path, sample: str, layout: Layout, records: Iterable[bytes]) -> Path:
    """Make ROOT/NAME/1/VERSION, whole or not at all.

    The last tenth of the events is for testing, and at least one unless it is the only one.
    """
    if not re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)*", sample):
        raise InputError(f"A sample's name has small letters, digits and '_', unlike '{sample}'.")
    name = f"{layout.detector}_edm_{sample}_{'hits' if layout.representation == HITS else 'pf'}"
    folder, library = root / name / _CONFIG / layout.version, _array_record()
    if os.path.lexists(folder):
        raise InputError(f"{folder} exists, so remove it or give the sample another name.")
    if not (root if root.exists() else root.parent).is_dir():
        raise InputError(f"{root} cannot be written: it or its parent is not a folder.")
    partial = (root if root.exists() else root.parent) / f".partial-{token_hex(4)}-{name}"
    partial.mkdir()
    try:
        with TemporaryFile(dir=partial) as spool:  # where the splits part is known only at the end
            sizes = [spool.write(record) for record in records]
            spool.seek(0)
            cut, splits = max(len(sizes) - max(len(sizes) // _TEST_SHARE, 1), 1), []
            for split, own in (("train", sizes[:cut]), ("test", sizes[cut:])):
                if not own:  # TFDS cannot open an empty split
                    logging.getLogger("hitweave").warning("One event leaves no %s split.", split)
                    continue
                shard = partial / _shard_name(name, split, 0, 1)
                with closing(library.ArrayRecordWriter(str(shard), "group_size:1")) as writer:
                    for size in own:
                        writer.write(spool.read(size))
                splits.append({"name": split, "numBytes": sum(own), "shardLengths": [len(own)]})
        info = {"name": name, "configName": _CONFIG, "version": layout.version, "splits": splits}
        (partial / INFO).write_text(json.dumps(info | {"fileFormat": "array_record"}, indent=2))
        (partial / FEATURES).write_text(json.dumps(_features(layout), indent=2))
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial.rename(folder)
    except RuntimeError as error:  # as ArrayRecord reports a full disk
        raise InputError(f"{folder} cannot be written: {str(error).splitlines()[0]}.") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return folder


def _features(layout: Layout) -> dict[str, Any]:
    features = {
        key: {
            "pythonClassName": _CLASSES + ("tensor_feature.Tensor" if shape else "scalar.Scalar"),
            "tensor": {"dtype": "float32", "encoding": "none", "shape": {"dimensions": shape}},
        }
        for key, shape in shapes(layout).items()
    }
    name = _CLASSES + "features_dict.FeaturesDict"
    return {"pythonClassName": name, "featuresDict": {"features": features}}
