"""Train weave's filter and link network, on simulated events and on labelled files."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from hitweave.evaluation.tallies import Rate
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.weave.hit_led.features import hit_inputs, make_nodes
from hitweave.finding.weave.hit_led.graph import Graph, build_graph
from hitweave.finding.weave.hit_led.links import FEATURES, score_links, survivors
from hitweave.models.folder import Model
from hitweave.networks.tables import PaddedTable
from hitweave.networks.weave import HitFilter, LinkNetwork
from hitweave.training.check import Outcome, track_outcomes
from hitweave.training.link_truth import link_figures, link_truth
from hitweave.training.samples import (
    HELD_OUT,
    Samples,
    drop_parts,
)
from hitweave.training.task import Task

KEEP = 0.02  # the filter drops hits that are less likely to be signal
_BATCH = 12  # events
_POOL = 32  # batches simulated at once
_REUSE = 2  # passes over them: simulating an event takes most of the time of learning from it
_FROM_FILES = 0.3  # of the batches, if there are files
_FILTER_WEIGHT = _LINK_WEIGHT = 0.3  # in the loss, where a hit weighs 1


class _Filtered(NamedTuple):
    logit: Tensor
    rows: Array  # the hit behind each logit
    kept: Array  # the hits that pass
    graph: Graph
    inputs: dict[str, Tensor]  # of the link network, padded


class LinksTask(Task):
    """The link network sees what the filter passes at that moment, as it will in use."""

    kind = architecture = "weave"
    features = FEATURES
    bfloat16 = True
    learning_rate = 1e-2
    least_steps = 200
    thresholds = {"filter": {"keep": KEEP}}  # noqa: RUF012

    def __init__(self, samples: Samples) -> None:
        torch.manual_seed(samples.seed)
        self.networks = nn.ModuleDict({"filter": HitFilter(), "links": LinkNetwork()})
        self.samples, self.detector = samples, samples.detector

    def batches(self, first_step: int) -> Iterator[Events]:
        random = np.random.default_rng([self.samples.seed, first_step])
        # A step uses less than one batch of new events, so a resumed run starts past them all.
        for first in itertools.count(HELD_OUT + first_step * _BATCH, _POOL * _BATCH):
            pool = self.samples.simulated(first, _POOL * _BATCH)
            for _, start in itertools.product(range(_REUSE), range(0, len(pool), _BATCH)):
                yield drop_parts(pool.slice(start, start + _BATCH), random)
                if self.samples.files and random.random() < _FROM_FILES / (1 - _FROM_FILES):
                    yield drop_parts(self.samples.from_a_file(_BATCH, random), random)

    def _padded(self, values: Array) -> Tensor:
        """Add zeros up to one of a few lengths: each new shape compiles a bfloat16 kernel."""
        grain = max(2 ** (len(values).bit_length() - 3), 512)
        extra = np.zeros((grain - len(values) % grain, *values.shape[1:]), values.dtype)
        return self.tensor(np.concatenate([values, extra]))

    def _filter(self, events: Events, keep: float) -> _Filtered:
        nodes, offsets = make_nodes(events, self.detector), events.hits.offsets
        inputs = hit_inputs(nodes, offsets, self.detector.wire_layers)
        wires, strips = self._padded(inputs.wires), self._padded(inputs.strips)
        logit, state = self.networks["filter"](wires, strips)
        real = np.r_[: len(inputs.wires), len(wires) : len(wires) + len(inputs.strips)]
        logit = logit.float().index_select(0, self.tensor(real))
        passed, kept = survivors(logit.detach().cpu().numpy(), inputs.rows, keep)
        graph = build_graph(nodes, offsets, inputs.slots, kept)
        tensors = {name: self._padded(values) for name, values in graph._asdict().items()}
        state = PaddedTable(self._padded(real[passed]), len(state), padded=False).gather(state)
        return _Filtered(logit, inputs.rows, kept, graph, {"state": state, **tensors})

    def losses(self, batch: Events) -> dict[str, Tensor]:
        """Plain cross-entropies: any weight on a class would spoil the probabilities."""
        filter_logit, rows, kept, graph, inputs = self._filter(batch, KEEP)
        hit_logit, link_logit = self.networks["links"](**inputs)
        signal = batch.hits["particle_id"] != 0
        true, known = link_truth(batch.hits, kept[graph.first], kept[graph.second])
        return {
            "filter": self._entropy(filter_logit, signal[rows], _FILTER_WEIGHT),
            "hits": self._entropy(hit_logit, signal[kept], 1.0),
            "links": self._entropy(link_logit, true, known * _LINK_WEIGHT),
        }

    def _entropy(self, logit: Tensor, truth: Array, weight: float | Array) -> Tensor:
        """Summed, not averaged, so that a hit weighs the same in a full batch and an empty one."""
        target, weights = (self.tensor(np.asarray(v, np.float32)) for v in (truth, weight))
        logit = logit[: len(truth)].float()
        total = binary_cross_entropy_with_logits(logit, target, weights, reduction="sum")
        return total / (1000 * _BATCH)

    def example(self, size: int) -> dict[str, dict[str, Array]]:
        events = self.samples.held_out["simulated"].slice(0, 4 * size)
        nodes = make_nodes(events, self.detector)
        inputs = hit_inputs(nodes, events.hits.offsets, self.detector.wire_layers)
        graph = self._filter(events, 0.0).inputs
        return {
            "filter": {"wires": inputs.wires, "strips": inputs.strips},
            "links": {name: values.detach().cpu().numpy() for name, values in graph.items()},
        }

    def check(self, model: Model) -> dict[str, Outcome]:
        """A model without a ranker finds no tracks yet, so it is judged by the hits it keeps."""
        if "ranker" in model.card.networks:
            return track_outcomes(model, self.detector, self.samples.held_out)
        outcomes = {}
        for sample, events in self.samples.held_out.items():
            kept = score_links(events, self.detector, model).signal >= 0.5
            signal = events.hits["particle_id"] != 0
            rates = Rate.of_flags(kept[signal]), Rate.of_flags(~signal[kept])
            outcomes[f"{sample}, signal hits"] = Outcome(*rates)
        return outcomes

    def figures(self, model: Model) -> dict[str, dict[str, float]]:
        figures: dict[str, float] = {}
        for sample, events in self.samples.held_out.items():
            own = link_figures(events.hits, score_links(events, self.detector, model))
            figures |= {f"{sample}: {name}": value for name, value in own.items()}
        return {"links": figures}
