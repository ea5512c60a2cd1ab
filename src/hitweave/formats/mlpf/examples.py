"""An event as one of TFDS's examples: all elements in one `X`, and classes as indices."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.formats.mlpf.layouts import HITS, IN_TRACKER, JET, Layout
from hitweave.formats.mlpf.records import Records, as_matrix, named

Example: TypeAlias = Mapping[str, Array]

_JETS = {"genjets": "genjet", "targetjets": "targetjet"}


def shapes(layout: Layout) -> dict[str, tuple[int, ...]]:
    particles, jets = (-1, len(layout.particle)), (-1, len(JET))
    matrices = {"X": (-1, layout.width), "ytarget": particles, "ycand": particles}
    return {**matrices, "genmet": (), **dict.fromkeys(_JETS, jets)}


def to_examples(records: Records, layout: Layout) -> Iterator[Example]:
    """Of float32. The hits' `ycand` is all zeros."""
    elements = [records[f"X_{kind}"] for kind in layout.features]
    group = np.concatenate([rows.group for rows in elements])
    order = np.argsort(group, kind="stable")
    offsets = np.sum([rows.offsets for rows in elements], axis=0)
    starts, matrices = offsets_of(np.array([*map(len, elements)])), {}
    for key in ("X", "ytarget", "ycand"):
        matrix = np.zeros((len(group), shapes(layout)[key][1]), np.float32)
        for kind, start in zip(layout.features, starts, strict=False):
            if (rows := records.fields.get(f"{key}_{kind}")) is not None:
                matrix[start : start + len(rows), : len(rows.columns)] = as_matrix(rows)
        if key != "X":
            matrix[:, 0] = (matrix[:, :1] == layout.classes).argmax(axis=1)
        matrices[key] = np.split(matrix[order], offsets[1:-1])
    for key, name in _JETS.items():
        jets = records[name]
        matrices[key] = np.split(as_matrix(jets).astype(np.float32), jets.offsets[1:-1])
    for event, met in enumerate(records["genmet"]["pt"].astype(np.float32)):
        yield {"genmet": met, **{key: parts[event] for key, parts in matrices.items()}}


def from_examples(
    path: Path, event_id: Array, examples: Sequence[Example], layout: Layout
) -> Records:
    def stacked(key: str) -> tuple[Array, Array]:
        parts = [example[key] for example in examples]
        return offsets_of(np.array([*map(len, parts)])), np.concatenate(parts)

    met = np.array([example["genmet"] for example in examples], np.float64)
    fields = {name: named(*stacked(key), JET) for key, name in _JETS.items()}
    fields["genmet"] = Collection(np.arange(len(met) + 1), {"pt": met})
    records, (offsets, x) = Records(path, event_id, fields), stacked("X")
    kinds, group = _kinds(x, layout), Collection(offsets, {}).group
    records.refuse(group[~np.isin(kinds, range(-1, len(layout.features)))], "X has an unknown type")
    for key in ("X", "ytarget") if layout.representation == HITS else ("X", "ytarget", "ycand"):
        own, matrix = stacked(key)
        records.refuse(np.flatnonzero((own != offsets)[1:]), f"{key} and X differ in length")
        if key != "X":
            known = np.isin(matrix[:, 0], range(len(layout.classes)))
            records.refuse(group[~known], f"{key} has an unknown class")
            matrix[:, 0] = np.take(layout.classes, matrix[:, 0].astype(int))
        for number, (kind, features) in enumerate(layout.features.items()):
            counts = np.bincount(group[kinds == number], minlength=len(examples))
            names = features if key == "X" else layout.particle
            fields[f"{key}_{kind}"] = named(offsets_of(counts), matrix[kinds == number], names)
    return records


def _kinds(x: Array, layout: Layout) -> Array:
    """Each row's place among the layout's kinds, or -1 for padding."""
    if layout.representation == HITS:  # the narrower versions give all hits one type
        subdetector = x[:, layout.features["hit_calo"].index("subdetector")]
        return np.where(x[:, 0] == 0, -1, subdetector != IN_TRACKER)
    return x[:, 0] - 1 if len(layout.features) > 1 else np.where(x[:, 0] == 0, -1, 0)
