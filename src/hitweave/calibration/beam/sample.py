"""Events whose tracks can be found and fitted in any trial version of a stack."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from hitweave.calibration.beam.grid import least_errors
from hitweave.calibration.beam.model import StackModel
from hitweave.detectors.alignment import aligned
from hitweave.detectors.calibration import Alignment
from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import LAYER
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.sample import first_events
from hitweave.finding.stack.finder import find_tracks
from hitweave.finding.stack.geometry import Stack, stack_of

_MOST_HITS = 24_000  # on the tracks of a fit through six planes, whose time grows faster than that
_SHOWER = 5  # times the median number of hits
_JITTER = 0.3  # of the beam's width


class Tracks(NamedTuple):
    rows: Array  # of the sample's hits, in order of flight. Spare slots repeat the last.
    real: Array
    score: float  # of all that were found, of which these may be only some
    n_found: int


@dataclass(frozen=True)
class Sample:
    events: Events
    least_errors: Array  # of each layer, along u and v

    @classmethod
    def of(cls, events: Events, layers: Array) -> Self:
        """Those with hits on three layers. Their own errors give way to those of the layers."""
        hits = events.hits.only([k for k in events.hits.columns if k not in ("sigma_u", "sigma_v")])
        return cls(with_three_layers(replace(events, hits=hits)), least_errors(hits, layers))

    def __len__(self) -> int:
        return len(self.events.hits)

    def first(self, n_hits: float) -> Self:
        return replace(self, events=first_events([self.events], int(n_hits))[0])

    def on_layers(self, layers: Array) -> Self:
        return self._with(self.events.hits.take(np.flatnonzero(layers[self.events.hits["layer"]])))

    def without_showers(self) -> Self:
        """Without the events that have far more hits than most."""
        hits = self.events.hits
        is_usual = hits.counts <= _SHOWER * np.median(hits.counts)
        usual = self._with(hits.take(np.flatnonzero(is_usual[hits.group])))
        return replace(self, events=with_three_layers(usual.events))

    def _with(self, hits: Collection) -> Self:
        return replace(self, events=replace(self.events, hits=hits))

    def mixed(self) -> Self:
        """With no true tracks: each layer's hits come from another event or, of few, are moved."""
        hits, n = self.events.hits, len(self.events)
        layer, columns = hits["layer"].astype(np.int64), dict(hits.columns)
        if n <= layer.max():
            points, rng = np.column_stack([hits[k] for k in "xyz"]), np.random.default_rng(0)
            for own in (np.flatnonzero(layer == k) for k in np.unique(layer)):
                first, second = (points[rng.permutation(own)] for _ in range(2))
                points[own] += _JITTER * (first - second)  # which keeps them on their plane
            columns |= dict(zip("xyz", points.T.copy(), strict=True))
        event = (hits.group + layer) % n
        order = np.argsort(event, kind="stable")
        offsets = np.searchsorted(event[order], np.arange(n + 1))
        hits = replace(hits, offsets=offsets, columns={k: v[order] for k, v in columns.items()})
        return self._with(hits)

    def stack_hits(self, detector: Detector) -> Array:
        return stack(detector).hits(replace(self.events, hits=aligned(self.events.hits, detector)))

    def tracks(self, detector: Detector, stride: int | None = None) -> Tracks:
        """With a `stride`, only within the described beam, and from one seed in so many."""
        own, hits = stack(detector), self.stack_hits(detector)
        own = replace(own, beams=own.beams[:1]) if stride else own
        score, offsets, steps = find_tracks(own, hits, len(self.events), stride or 1)
        counts = np.diff(offsets)
        longest = int(counts.max(initial=3))
        most = _MOST_HITS // longest * 6 // max(longest, 6)
        first, counts = (v[:: len(score) // most + 1, None] for v in (offsets[:-1], counts))
        slots = first + np.minimum(np.arange(longest), counts - 1)
        real = np.arange(longest) < counts
        return Tracks(hits["row"][steps["hit"][slots]], real, float(score.sum()), len(score))

    def model(self, detector: Detector, tracks: Tracks) -> StackModel:
        used, slots = np.unique(tracks.rows, return_inverse=True)
        hits = self._with(self.events.hits.take(used)).stack_hits(detector)
        hits = hits[np.argsort(hits["row"])][slots.reshape(tracks.rows.shape)]
        return StackModel.of(stack(detector), hits, tracks.real, variances_of(detector))


def with_three_layers(events: Events) -> Events:
    """The events that may hold a track, with their hits on layers."""
    hits, on_layer = events.hits, events.hits["layer"] >= 0
    cells = np.unique(hits.group[on_layer] << 20 | hits["layer"][on_layer])
    useful = np.bincount(cells >> 20, minlength=len(events)) >= 3
    hits = hits.take(np.flatnonzero(useful[hits.group] & on_layer))
    hits = replace(hits, offsets=np.unique(hits.offsets))
    return Events(events.source, events.event_id[useful], events.t0[useful], hits)


def stack(detector: Detector) -> Stack:
    found = stack_of(detector)
    assert found is not None
    return found


def variances_of(detector: Detector) -> Array:
    """For each plane of its stack: along u and v, and the material."""
    planes = stack(detector).planes
    errors = [detector.layers[name][planes["layer"]] ** 2 for name in ("sigma_u", "sigma_v")]
    return np.column_stack([*errors, planes["material"].clip(1e-7)])


def described(detector: Detector, **changes: Any) -> Detector:
    """With other keys in its description, but for those that name files."""
    description = detector.description.model_copy(update=changes)
    layers = np.array([layer.record() for layer in description.layers], LAYER)
    field = np.array(description.field)
    return replace(detector, description=description, layers=layers, nominal_field=field)


def with_layers(detector: Detector, **columns: Array) -> Detector:
    """With a new value of these keys for each layer."""
    layers = []
    for k, layer in enumerate(detector.description.layers):
        values = {name: column[k].tolist() for name, column in columns.items()}
        own = {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}
        layers.append(layer.model_copy(update=own))
    return described(detector, layers=tuple(layers))


def with_alignment(detector: Detector, alignment: tuple[Alignment, ...]) -> Detector:
    calibration = detector.calibration.model_copy(update={"alignment": alignment})
    return replace(detector, calibration=calibration)


def rounded(detector: Detector) -> Detector:
    short, layers = np.vectorize(lambda value: float(f"{value:.3g}")), detector.layers
    return with_layers(
        detector,
        resolution=short(np.column_stack([layers["sigma_u"], layers["sigma_v"]])),
        radiation_lengths=short(layers["radiation_lengths"]),
        efficiency=layers["efficiency"].round(3),
    )
