"""Labelled events to train on: read from files, and varied at random."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.events.order import measured_order
from hitweave.events.schema import CDC, MEASUREMENTS
from hitweave.formats.read import read_events
from hitweave.formats.selection import Selection

MAX_HITS = 20_000_000  # of one file, which is held in memory
HELD_OUT = 100  # events at the end of a file, but at most a quarter of it
TRUTH = ("particle_id", "true_x", "true_y", "true_z", "true_px", "true_py", "true_pz")


def labelled(events: Events) -> Events:
    """The hits as a finder gets them, with their truth."""
    hits = events.hits.only([*MEASUREMENTS, *TRUTH])
    return Events(events.source, events.event_id, events.t0, hits.take(measured_order(hits)))


def read_labelled(path: Path, detector: Detector, events: Selection) -> tuple[Events, Events]:
    """The events to train on, and those held out."""
    parts, n_hits = [], 0
    for part in read_events(path, detector, events=events):
        if "particle_id" not in part.hits:
            raise InputError(f"{path} has no column 'particle_id', which training needs.")
        if (n_hits := n_hits + len(part.hits)) > MAX_HITS:
            raise InputError(f"{path} has over {MAX_HITS:,} hits to train on; select fewer events.")
        parts.append(labelled(part))
    if not n_hits:
        raise InputError(f"{path} has no hits in the selected events.")
    whole = Events.concatenate(parts)
    split = len(whole) - min(len(whole) // 4, HELD_OUT)
    return whole.slice(0, split), whole.slice(split, len(whole))


def drop_parts(events: Events, random: np.random.Generator) -> Events:
    """Take the strips, the wires or the time over threshold from some events."""
    hits, event = events.hits, events.hits.group
    setup = random.random(len(events))
    no_strips, no_wires = setup < 0.15, setup > 0.97
    no_tot = random.random(len(events)) < np.where(no_strips, 0.7, 0.1)
    lost = np.where(hits["subdetector"] == CDC, no_wires[event], no_strips[event])
    hits = hits.with_columns(tot=np.where(no_tot[event], -1, hits["tot"]))
    return replace(events, hits=hits.take(np.flatnonzero(~lost)))


def roughen(events: Events, random: np.random.Generator) -> Events:
    """Another gain, clock and noise, and fewer wires, so that no event is learned by heart."""
    hits, event, n = events.hits, events.hits.group, len(events)
    on_wire = hits["subdetector"] == CDC
    rough = random.random(n) < 0.25
    noise = random.standard_normal((2, len(hits)))
    gain = random.lognormal(0, 0.05 + 0.15 * rough)[event] * (1 + 0.05 * noise[0])
    jitter = (1.5 + rough * random.uniform(0, 8, n))[event] * noise[1]
    lost = random.random(len(hits)) < (0.01 + rough * random.uniform(0, 0.06, n))[event]
    hits = hits.with_columns(
        adc=np.where(on_wire, np.rint(hits["adc"] * gain), -1).astype(np.int32),
        tdc=np.where(on_wire, np.rint(hits["tdc"] + jitter), -1).astype(np.int32),
    )
    t0 = events.t0 + random.normal(0, 1 + 3 * rough)
    return replace(events, t0=t0, hits=hits.take(np.flatnonzero(~lost)))
