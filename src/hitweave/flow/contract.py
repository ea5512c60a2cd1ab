"""Events as the arrays that MLPF's networks take: examples, sets of targets and padded batches."""

from collections.abc import Sequence

import numpy as np

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.flow.kinematics import cartesian, polar
from hitweave.formats.mlpf.examples import Example, to_examples
from hitweave.formats.mlpf.from_events import representations, to_records
from hitweave.formats.mlpf.layouts import DEFAULT_VERSION, LAYOUTS, PARTICLE, Layout, find_layout
from hitweave.formats.mlpf.records import Records, non_finite, repeated_numbers


def fullest_layouts(events: Events, detector: str, version: str = DEFAULT_VERSION) -> list[Layout]:
    """Each representation that both the events and the version have, the objects first."""
    if not (held := representations(events)):
        raise InputError(f"{events.source} has neither cells nor tracks and clusters for MLPF.")
    known = [kind for kind in held if (detector, kind, version) in LAYOUTS]
    return [find_layout(detector, kind, version) for kind in known or held]


def records_of(events: Events, *layouts: Layout) -> Records:
    """`X`, `ytarget` and `ycand` for each kind of element, and the events' jets and true MET."""
    if "reference" in events.flow:
        events = events.with_flow(reference=_one_on_each_element(events.flow["reference"]))
    records = to_records(events, *layouts)
    for fault in non_finite(records):
        records.refuse(*fault)
    return records


def _one_on_each_element(candidates: Collection) -> Collection:
    """`ycand` has a row for each element, so those that share one join the most energetic."""
    track = candidates["track_id"]
    keys = np.stack([candidates.group, track, np.where(track < 0, candidates["cluster_id"], -1)])
    order = np.lexsort([-candidates["energy"], *keys[::-1]])
    first = np.flatnonzero(np.diff(keys[:, order], prepend=-2).any(axis=0))
    if len(first) == len(candidates):
        return candidates
    sums = np.add.reduceat(cartesian(candidates)[order], first)
    return candidates.take(order[first]).with_columns(**polar(sums))


def examples_of(events: Events, layout: Layout) -> list[Example]:
    """For each event: `X`, `ytarget`, `ycand`, `genjets`, `targetjets` and `genmet`."""
    return list(to_examples(records_of(events, layout), layout))


def ytarget_set(ytarget: Array, event_id: int = 0) -> Array:
    """The rows of one event's `ytarget` that hold a particle. No number may come twice."""
    rows = ytarget[ytarget[:, 0] != 0]
    particles = Collection(np.array([0, len(rows)]), dict(zip(PARTICLE, rows.T, strict=False)))
    for _, problem in repeated_numbers(particles):
        raise InputError(f"Event {event_id}: {problem}.")
    return np.asarray(rows)


def padded(examples: Sequence[Example], event_id: Sequence[int] | None = None) -> dict[str, Array]:
    """One array of each name, padded with zeros at the end, with `ytarget_set` and `X`'s `mask`."""
    ids = range(len(examples)) if event_id is None else event_id
    parts = {key: [example[key] for example in examples] for key in examples[0] if key != "genmet"}
    parts["ytarget_set"] = [*map(ytarget_set, parts["ytarget"], ids)]
    batch = {"genmet": np.array([example["genmet"] for example in examples])}
    for key, matrices in parts.items():
        shape = (len(matrices), max(map(len, matrices)), matrices[0].shape[1])
        batch[key] = np.zeros(shape, matrices[0].dtype)
        for slots, matrix in zip(batch[key], matrices, strict=True):
            slots[: len(matrix)] = matrix
    return batch | {"mask": batch["X"][..., 0] != 0}
