"""Labelled nodes to train on, from our simulation or from files."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.flow.calorimeter_units import require_units
from hitweave.flow.clustering import varied, with_clusters
from hitweave.flow.jets import jets_without_pileup
from hitweave.flow.learned.hits import hits_of
from hitweave.flow.learned.nodes import nodes_of
from hitweave.pipeline.flow import STYLES, has_objects
from hitweave.pipeline.flow_inputs import FlowInputs
from hitweave.pipeline.simulated import completed
from hitweave.simulation.simulate import simulate_events
from hitweave.training.flow.labels import labelled, labelled_hits
from hitweave.training.flow.variations import with_moved_showers, with_worse_cells

MOST_NODES = 30_000_000  # of the pool, which takes some 550 bytes for each
_HITS_A_NODE = 14  # that take as much
_MOST_VARIED = 2_500_000  # in `Sample.size`, or about 4,000 events
_FRACTIONS = {"objects": 0.5, "hits": 0.38, "chain": 0.12}  # of the samples drawn
_GENERATOR = "mixture"
_FAILED = 0.004  # of the tracks
_CHUNK = 8  # events
_HELD_OUT, _MOST_HELD_OUT = 10, 25  # one chunk in so many, up to so many, for each kind of input
_SECOND_EVERY = 5  # with two detectors, one chunk in so many is of the second


class Sample(NamedTuple):
    """A few events. `targets["jet"]` is a row among the event's `jets`, which have no pile-up."""

    nodes: Collection
    targets: Collection
    jets: Collection
    hits: Collection

    @property
    def size(self) -> int:
        """The number of nodes that would take as much memory."""
        return len(self.nodes) + len(self.hits) // _HITS_A_NODE

    @classmethod
    def concatenate(cls, parts: Sequence["Sample"]) -> "Sample":
        return cls(*map(Collection.concatenate, zip(*parts, strict=True)))


class Made(NamedTuple):
    inputs: str
    sample: Sample
    vary: Callable[[np.random.Generator], Sample] | None = None  # makes another of the same events


class FlowSamples:
    """Samples by their kind of input, with some set aside."""

    def __init__(self, samples: Iterable[Made]) -> None:
        self.variations: dict[str, list[Callable[[np.random.Generator], Sample]]] = {}
        self.training: dict[str, list[Sample]] = {}
        self.held_out: dict[str, list[Sample]] = {}
        size = 0
        for inputs, sample, vary in samples:
            if not len(sample.nodes):
                continue
            used, held = self.training.setdefault(inputs, []), self.held_out.setdefault(inputs, [])
            aside = len(held) < min((len(used) + len(held) + 1) // _HELD_OUT, _MOST_HELD_OUT)
            (held if aside else used).append(sample)
            if (size := size + sample.size) > MOST_NODES:
                raise InputError(
                    f"Training takes up to {MOST_NODES:,} tracks and clusters, where"
                    f" {_HITS_A_NODE} raw hits count as one: choose --events."
                )
            if vary is not None and not aside:
                self.variations.setdefault(inputs, []).append(vary)
            if size > _MOST_VARIED:  # so many events need none, and their cells would fill memory
                self.variations.clear()
        if not self.training:
            raise InputError("The events to train on have no tracks and no clusters.")

    def drawn(self, rng: np.random.Generator) -> Sample:
        kinds = list(self.training)
        fractions = np.array([_FRACTIONS[kind] for kind in kinds])
        kind = rng.choice(kinds, p=fractions / fractions.sum())
        if variations := self.variations.get(kind):
            return variations[rng.integers(len(variations))](rng)
        return self.training[kind][rng.integers(len(self.training[kind]))]

    @property
    def nodes(self) -> int:
        return sum(len(sample.nodes) for kind in self.training.values() for sample in kind)

    @property
    def has_pileup(self) -> bool:
        return any(s.targets["ispu"].any() for kind in self.training.values() for s in kind)


def simulated(detectors: Sequence[Detector], seed: int, until: float) -> Iterator[Made]:
    """New events up to a time on the monotonic clock. All give objects, and most raw hits too."""
    chains = [FlowInputs(detector) for detector in detectors]
    for chunk in count():
        which = -1 if chunk % _SECOND_EVERY == _SECOND_EVERY - 1 else 0
        detector, numbers = detectors[which], range(chunk * _CHUNK, (chunk + 1) * _CHUNK)
        events = simulate_events(detector, _GENERATOR, events=numbers, seed=seed, vary=True)
        events, rng = completed(events, detector, seed, True), np.random.default_rng([seed, chunk])
        yield Made("objects", sample_of(_roughened(events, rng), detector, "objects"))
        inputs = ("hits", "chain", "hits")[chunk % 3]
        made = chains[which](with_worse_cells(events, rng), varied(STYLES[inputs], rng))
        yield Made(inputs, sample_of(made, detector, inputs))
        if chunk >= _SECOND_EVERY and time.monotonic() > until:
            return


def from_files(batches: Iterable[Events], detector: Detector) -> Iterator[Made]:
    """Whatever kinds of input the events allow."""
    chain = FlowInputs(detector)
    for batch in batches:
        if "targets" not in batch.flow:
            raise InputError(f"{batch.source} has no truth, which training needs.")
        require_units(batch, calorimeter_of(detector))
        for first in range(0, len(batch), _CHUNK):
            events = batch.slice(first, first + _CHUNK)
            if has_objects(events) and "representative" in events.flow["clusters"]:
                yield Made("objects", sample_of(events, detector, "objects"))
            # Tracks without their hits would get no label.
            whole = len(events.hits) or not len(events.flow.get("helices", ()))
            if whole and "particle_number" in events.flow.get("cells", ()):
                tracked = chain.tracked(events)
                for inputs, style in STYLES.items():
                    sample = sample_of(with_clusters(tracked, detector, style), detector, inputs)
                    yield Made(inputs, sample, partial(variation, tracked, detector, inputs))


def variation(events: Events, detector: Detector, inputs: str, rng: np.random.Generator) -> Sample:
    """The tracks stay as they are."""
    events = with_worse_cells(with_moved_showers(events, calorimeter_of(detector), rng), rng)
    return sample_of(with_clusters(events, detector, varied(STYLES[inputs], rng)), detector, inputs)


def sample_of(events: Events, detector: Detector, inputs: str) -> Sample:
    nodes = labelled(nodes_of(events, detector, inputs), events, inputs)
    targets = events.flow["targets"].only(["pdg", "charge", "pt", "eta", "phi", "energy", "ispu"])
    # Files of hits do not say which jet a target is in.
    jets, jet = jets_without_pileup(targets)
    hits = labelled_hits(hits_of(events, nodes, detector, inputs), events)
    return Sample(nodes, targets.with_columns(jet=jet), jets, hits)


def _roughened(events: Events, rng: np.random.Generator) -> Events:
    """Blur what an experiment's software may do otherwise than our stand-in for it."""
    helices, clusters = events.flow["helices"], events.flow["clusters"]

    def factor(rows: Collection, spread: float) -> np.ndarray:
        """Partly common to an event, and partly each row's own."""
        common = rng.normal(0, spread, len(events))[rows.group]
        return np.exp(common + rng.normal(0, spread, len(rows)))

    raw = (clusters["energy_ecal"] + clusters["energy_hcal"]).clip(min=1e-3)
    power = rng.uniform(0.4, 1.3, len(events))[clusters.group]
    size, has_muons = factor(clusters, 0.08), (rng.random(len(events)) < 0.75)[clusters.group]
    # A fit may fail and not show it, so a calorimeter must be able to overrule a track.
    stiffer = np.where(
        rng.random(len(helices)) < _FAILED, 100 ** rng.uniform(0.2, 1, len(helices)), 1
    )
    return events.with_flow(
        helices=helices.with_columns(
            chi2=helices["chi2"] * factor(helices, 0.25),
            omega=helices["omega"] / stiffer,
            **{name: helices[name] * stiffer for name in ("p", "pt")},
        ),
        clusters=clusters.with_columns(
            energy=raw * (clusters["energy"].clip(min=1e-6) / raw) ** power,
            energy_other=clusters["energy_other"] * factor(clusters, 0.3) * has_muons,
            n_hits=clusters["n_hits"] * factor(clusters, 0.05),
            **{f"sigma_{axis}": clusters[f"sigma_{axis}"] * size for axis in "xyz"},
        ),
    )
