"""Train `bat` or `cat`, on simulated events and on labelled files."""

import itertools
import math
from collections import deque
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.schema import SVD
from hitweave.finding.published.bat.finder import Bat
from hitweave.finding.published.bat.grouping import Cuts, condense
from hitweave.finding.published.bat.inputs import NETWORK, Graph, features_of, graph_of
from hitweave.finding.published.bat.rivals import RIVAL_FEATURES, RIVALS
from hitweave.finding.published.bat.tracks import TRACK_FEATURES, TRACKS, groups_of, track_inputs
from hitweave.finding.published.design import DESIGN, Design
from hitweave.finding.weave.hit_led.links import FEATURES as STEM
from hitweave.fitting.medium import medium_of
from hitweave.models.folder import Model, network_path
from hitweave.networks.condensation import (
    condensation_losses,
    cross_entropy,
    parameter_losses,
    track_losses,
    weighted_mean,
)
from hitweave.networks.gravnet import Outputs, PaperNetwork
from hitweave.networks.segment_gravnet import HIT_NEIGHBOURS, Pairs, SegmentNetwork, TrackNetwork
from hitweave.physics.units import PION_MASS
from hitweave.simulation.simulate import simulate_events
from hitweave.training.check import PUBLISHED, Outcome, track_outcomes
from hitweave.training.gravnet import truth
from hitweave.training.gravnet.pairs import PairSamples
from hitweave.training.samples import HELD_OUT, Samples, drop_parts, labelled
from hitweave.training.task import CURVE_SECONDS, Task

_LOT = 32  # new events at a time
_REUSE = 5  # of an event in the shipped preset, where making it costs more than learning from it
_KEPT = 20_000  # events to draw batches from
_SOURCES = ("displaced", "mixture", "file", "mixture", "mixture")
_HITS_AT_ONCE = 6000  # in the published network, which bounds its memory
_ALL_SEEDS = Cuts(beta=0.0, isolation=0.4, distance=0.4, least_hits=0)
# The groups that the last network judges.
_CANDIDATES = Cuts(beta=0.02, isolation=0.3, distance=0.15, least_hits=4)
_TRACKS_WEIGHT = 0.3  # of its terms, whose gradient is clipped together with the others'
# Of the terms in the shipped preset. The published network gives each a weight of 1.
_WEIGHTS = {"attraction": 0.1, "repulsion": 0.3, "beta": 0.1, "noise": 0.1}
_WEIGHTS |= dict.fromkeys(("momentum", "start", "charge"), 0.05)


class GravNetTask(Task):
    related = ("bat", "cat")
    least_steps = 500
    curve = ("simulated: efficiency", "simulated: purity")

    def __init__(self, design: Design, samples: Samples, stem: Model | None) -> None:
        """The shipped preset needs a `stem`: a model with weave's link networks."""
        torch.manual_seed(samples.seed)
        self.design, self.samples, self.stem = design, samples, stem
        self.kind, self.features = design.kind, features_of(design.kind, design.preset)
        self.learning_rate, self.optimiser = design.learning_rate, design.optimiser
        self.files = {DESIGN: design.model_dump_json().encode()}
        self.thresholds = {NETWORK: Cuts()._asdict()}
        self.medium = medium_of(samples.detector, PION_MASS)
        self.network: PaperNetwork | SegmentNetwork
        if stem is None:
            inputs = len(self.features[NETWORK].names["hits"])
            self.network = PaperNetwork(inputs, design.width, design.depth)
            hits = design.batch * samples.held_out["simulated"].hits.counts.mean()
            self.parts = min(math.ceil(hits / _HITS_AT_ONCE), design.batch)
            self.limits, self.save_seconds = PUBLISHED, CURVE_SECONDS
        else:
            self.network = SegmentNetwork(design.width, design.depth)
            stem.require(STEM, samples.detector)
            self.frozen = {
                name: (stem.card.networks[name], network_path(stem.folder, name).read_bytes())
                for name in STEM
            }
        self.predicted: dict[str, Collection] = {}  # by `tuned`, and kept for `figures`
        self.networks = nn.ModuleDict({NETWORK: self.network})
        if stem is not None:
            self.networks[TRACKS] = TrackNetwork(design.width)
            self.thresholds = {NETWORK: _CANDIDATES._asdict(), TRACKS: {"track": 0.5}}

    def graph(self, events: Events) -> Graph:
        graph = graph_of(events, self.samples.detector, self.kind, self.stem)
        return truth.with_truth(graph, events)

    def _new_events(self, lot: int, random: np.random.Generator) -> Events:
        samples, source = self.samples, _SOURCES[lot % len(_SOURCES)]
        first = HELD_OUT + lot * _LOT
        if isinstance(samples, PairSamples):
            return samples.simulated(first, _LOT)
        if source == "file" and samples.files:
            events = samples.from_a_file(_LOT, random)
        elif source == "displaced":
            numbers, seed = range(first, first + _LOT), samples.seed
            pairs = simulate_events(samples.detector, source, events=numbers, seed=seed, vary=True)
            events = labelled(pairs)
        else:
            events = samples.simulated(first, _LOT)
        return drop_parts(events, random)

    def batches(self, first_step: int) -> Iterator[Graph]:
        random = np.random.default_rng([self.samples.seed, first_step])
        size = self.design.batch // self.parts
        reuse = 1 if self.stem is None else _REUSE
        kept: deque[Graph] = deque(maxlen=_KEPT)
        for lot in itertools.count(first_step):
            graph = self.graph(self._new_events(lot, random))
            kept.extend(map(graph.event, range(_LOT)))
            for _ in range(max(_LOT * reuse // size, 1)):
                # The square favours new events, or the first would be seen far more often.
                ages = len(kept) * random.random(size) ** 2
                yield Graph.concatenate([kept[-1 - int(age)] for age in ages])

    def losses(self, batch: Graph) -> dict[str, Tensor]:
        hits, arrays = batch.hits, batch.inputs()
        inputs = {name: self.tensor(values) for name, values in arrays.items()}
        sizes = hits.counts.tolist()
        strips = hits["subdetector"] == SVD
        weight = self.tensor(np.where(strips, self.design.options["strip_weight"], 1)).float()
        if isinstance(self.network, PaperNetwork):
            return self._published(self.network(**inputs, sizes=sizes), hits, weight)
        outputs, pairs = self.network.with_pairs(
            **inputs, sizes=sizes, segment_sizes=batch.segments.counts.tolist()
        )
        losses = {k: _WEIGHTS[k] * v for k, v in self._published(outputs, hits, weight).items()}
        beta, cluster = (values.detach().cpu().numpy() for values in outputs[:2])
        predicted = hits.with_columns(beta=beta, cluster=cluster)
        return losses | {
            "pairs": self._pair_loss(pairs, hits, arrays, weight),
            "seeds": self._seed_loss(outputs.beta, predicted, weight),
            **{k: _TRACKS_WEIGHT * v for k, v in self._track_losses(predicted).items()},
        }

    def _published(self, outputs: Outputs, hits: Collection, weight: Tensor) -> dict[str, Tensor]:
        particle, sizes = self.tensor(hits["particle_id"]), hits.counts.tolist()
        beta, weight = outputs.beta, weight * (particle >= 0)
        potentials = condensation_losses(
            beta, beta.atanh() + 1, outputs.cluster, particle, weight, sizes
        )
        return potentials | parameter_losses(outputs, self.tensor(hits["parameters"]), weight)

    def _pair_loss(
        self, pairs: list[Pairs], hits: Collection, arrays: dict[str, Array], weight: Tensor
    ) -> Tensor:
        """Which neighbouring segments one particle made. A pair weighs as its lighter segment."""
        members, share = arrays["members"], arrays["share"]
        particle = self.tensor(truth.segment_particles(hits["particle_id"], members, share))
        mass = (weight[self.tensor(members)] * self.tensor(share > 0)).sum(1).sqrt()
        terms = []
        for other, real, logit in pairs:
            same = (particle[other] == particle[:, None]) & (particle[:, None] > 0)
            entropy = binary_cross_entropy_with_logits(logit, same.float(), reduction="none")
            terms.append(weighted_mean(entropy, real * mass[other].minimum(mass[:, None])))
        return 2 * torch.stack(terms).mean()

    def _seed_loss(self, beta: Tensor, hits: Collection, weight: Tensor) -> Tensor:
        """Beta as the probability that a hit's cluster is its particle's track, and no clone."""
        seed = condense(hits, _ALL_SEEDS)
        good = self.tensor(truth.on_matched_tracks(hits, seed))
        size = self.tensor(np.bincount(seed + 1)[seed + 1])
        return weighted_mean(cross_entropy(beta, good), weight / size.sqrt())

    def _track_losses(self, hits: Collection) -> dict[str, Tensor]:
        """On the groups that the first network makes at this step."""
        seed = condense(hits, _CANDIDATES)
        groups = groups_of(hits, seed, self.medium.field)
        targets = truth.track_targets(hits, seed, groups, self.medium)
        inputs = {k: self.tensor(values) for k, values in track_inputs(groups.tracks).items()}
        return track_losses(*self.networks[TRACKS](**inputs), *map(self.tensor, targets))

    def example(self, size: int) -> dict[str, dict[str, Array]]:
        """No more hits than neighbours, or rounding might make ONNX and torch choose others."""
        graph = self.graph(self.samples.held_out["simulated"].slice(0, 8))
        n, random = HIT_NEIGHBOURS - 4 + 2 * size, np.random.default_rng(size)
        example = {}
        for name, values in graph.inputs().items():
            rows, whole = n - 2 * (name in graph.segments), values.dtype.kind == "i"
            drawn = random.integers(n - 2, size=rows * values[0].size) if whole else values
            example[name] = np.resize(drawn, (rows, *values.shape[1:]))
        groups: dict[str, Array] = {
            "groups": random.standard_normal((n, len(TRACK_FEATURES)), np.float32),
            "rivals": random.integers(n, size=(n, RIVALS)),
            "pairs": random.standard_normal((n, RIVALS, len(RIVAL_FEATURES)), np.float32),
        }
        return {NETWORK: example, TRACKS: groups}

    def tuned(self, model: Model) -> dict[str, dict[str, float]]:
        """On the held-out events that are not called "simulated", if there are any."""
        finder, held_out, detector = Bat(model), self.samples.held_out, self.samples.detector
        self.predicted = {name: finder.predict(v, detector) for name, v in held_out.items()}
        own = {name: events for name, events in held_out.items() if name != "simulated"}
        if self.stem is None:
            return {NETWORK: truth.best_cuts(own or held_out, self.predicted)._asdict()}
        field = self.medium.field
        judged = {
            name: finder.judge(hits, condense(hits, finder.cuts), field)
            for name, hits in self.predicted.items()
        }
        least = truth.best_probability(own or held_out, self.predicted, judged, field)
        return {TRACKS: {"track": least}}

    def check(self, model: Model) -> dict[str, Outcome]:
        outcomes = track_outcomes(model, self.samples.detector, self.samples.held_out)
        return {f"{sample}, fitted": outcome for sample, outcome in outcomes.items()}

    def figures(self, model: Model) -> dict[str, dict[str, float]]:
        figures: dict[str, float] = {}
        finder, detector = Bat(model), self.samples.detector
        for sample, predicted in self.predicted.items():
            events, tracks = self.samples.held_out[sample], finder.select(predicted, detector)
            own = truth.group_figures(events, tracks.labels(len(events.hits)))
            own |= truth.prediction_figures(events, tracks)
            figures |= {f"{sample}: {name}": value for name, value in own.items()}
        return {NETWORK: figures}
