"""The training of `flow` and of `flow-set`, which differ in how slots meet targets."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from hitweave.detectors.detector import Detector
from hitweave.evaluation.flow import evaluate_flow
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.flow.encoding import encode_elementwise, encode_set
from hitweave.flow.learned.domain import Domain
from hitweave.flow.learned.model import NETWORK, SET, network_inputs, predict
from hitweave.models.card import Features
from hitweave.models.folder import Model, network_path
from hitweave.networks.flow import Flow, FlowSet, Prediction
from hitweave.physics.units import PION_MASS
from hitweave.training.check import Limits, Outcome
from hitweave.training.export import import_weights
from hitweave.training.flow.check import flow_outcomes
from hitweave.training.flow.hit_losses import hit_losses
from hitweave.training.flow.losses import flow_losses
from hitweave.training.flow.matching import hungarian, own_targets
from hitweave.training.flow.samples import FlowSamples, Sample
from hitweave.training.task import Task

_SIMULATED = 0.4  # of the samples drawn, where there are both kinds
_PRESENCE = 0.68  # over one half, since a fake spoils the matching of its neighbours too
_BATCH_NODES = 2500  # at least
_ROUND_TO = 256  # rows: in bfloat16, a CPU prepares each new shape at some cost
_HITS_ROUND_TO = 4096
_ASKED_EVERY = 8  # one hit in so many learns its particle: its neighbours would teach the same
_OF_ASKED = ("asked", "choices", "choice_edges")
_OF_HITS = ("hits", "hit_near", "shares", *_OF_ASKED)


class FlowTask(Task):
    learning_rate = 3e-3
    bfloat16 = portable = True
    least_steps = 200
    # MLPF's own F1 on full simulation is about 0.75, and a coarse calorimeter merges many photons.
    limits = Limits(least_efficiency=0.5, most_fakes=0.35)

    def __init__(
        self,
        kind: str,
        pool: FlowSamples,
        files: Mapping[str, bytes],
        seed: int,
        detector: Detector,
        held_out: list[Events],
        features: Features,
        simulated: FlowSamples | None = None,
    ) -> None:
        """`simulated` samples are drawn beside those of the `pool`, which alone are measured."""
        self.features, self.simulated = {NETWORK: features}, simulated
        torch.manual_seed(seed)
        self.kind, self.pool, self.files, self.seed = kind, pool, files, seed
        self.detector, self.held_out, self.nodes_seen = detector, held_out, 0
        self.least_tuning_steps = min(self.least_tuning_steps, 1 + pool.nodes // _BATCH_NODES)
        self.thresholds, self.architecture = {NETWORK: {"presence": _PRESENCE}}, kind
        self.networks = nn.ModuleDict({NETWORK: (FlowSet if kind == SET else Flow)(features)})

    def take_over(self, start: Model) -> None:
        """Start from a model that lacks the set decoder, or the stage on single hits."""
        network, has_decoder = self.networks[NETWORK], start.card.kind == SET
        trunk = (FlowSet if has_decoder else Flow)(self.features[NETWORK])
        if "hits" not in start.card.networks[NETWORK].features.names:
            del trunk.hits, trunk.untracked
        import_weights(trunk, network_path(start.folder, NETWORK))
        network.load_state_dict(trunk.state_dict(), strict=False)
        if isinstance(network, FlowSet) and not has_decoder:
            network.silence_spares()
        self.earlier_runs = start.card.networks[NETWORK].training

    def batches(self, first_step: int) -> Iterator[Sample]:
        rng = np.random.default_rng([self.seed, first_step])
        while True:
            drawn: list[Sample] = []
            while sum(len(sample.nodes) for sample in drawn) < _BATCH_NODES:
                simulated = self.simulated if rng.random() < _SIMULATED else None
                drawn.append((simulated or self.pool).drawn(rng))
                self.nodes_seen += 0 if simulated else len(drawn[-1].nodes)
            yield Sample.concatenate(drawn)

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        nodes, targets = batch.nodes, batch.targets
        inputs = network_inputs(nodes, batch.hits, self.kind, self.features[NETWORK])
        asked = np.arange(0, len(batch.hits), _ASKED_EVERY)
        inputs |= {name: inputs[name][asked] for name in _OF_ASKED}
        found = self._forward(inputs)
        slots = inputs.get("slots", np.arange(len(nodes)))
        if self.kind == SET:
            plain = (
                t.detach().cpu().numpy() for t in (found.presence, found.classes, found.momentum)
            )
            matched = hungarian(batch, slots, *plain)
        else:
            matched = np.where(nodes["representative"], own_targets(batch), -1)
        rows = matched >= 0
        answers = {name: values[matched[rows]] for name, values in targets.columns.items()}
        sizes = found.momentum[:, ::4].exp()
        if self.kind == SET:
            wanted = encode_set(answers)
        else:
            wanted = encode_elementwise(answers, nodes["pt"][rows], nodes["p"][rows])
            sizes = sizes * self.tensor(np.stack([nodes["pt"], nodes["p"]], axis=1)).float()
        charged = _charged_energies(nodes, found.presence, sizes)
        with torch.autocast(sizes.device.type, enabled=False):
            return flow_losses(
                found, batch, inputs["near"], slots, matched, wanted, sizes, _PRESENCE
            ) | hit_losses(found, batch, asked, inputs["choices"], charged)

    def _forward(self, inputs: dict[str, Array]) -> Prediction:
        """Pad the nodes and the spare slots to one of a few lengths, and cut the padding off."""
        n = len(inputs["nodes"])
        padded = {
            name: _padded(values, _HITS_ROUND_TO if name in _OF_HITS else _ROUND_TO)
            for name, values in inputs.items()
        }
        rows, length = np.arange(n), len(padded["nodes"])
        if "slots" in inputs:
            spare = inputs["slots"][n:]
            padded["slots"] = np.concatenate([np.arange(length), _padded(spare)])
            rows = np.concatenate([rows, length + np.arange(len(spare))])
        found = self.networks[NETWORK](**{k: self.tensor(v) for k, v in padded.items()})
        *of_slots, neutral, membership = found
        of_slots = [values[self.tensor(rows)] for values in of_slots]
        return Prediction._make([*of_slots, neutral[:n], membership[: len(inputs["asked"])]])

    def example(self, size: int) -> dict[str, dict[str, Array]]:
        samples = self.pool.training.get("hits") or next(iter(self.pool.training.values()))
        drawn = [samples[k % len(samples)] for k in range(size + 1)]
        nodes, _, _, hits = Sample.concatenate(drawn)
        return {NETWORK: network_inputs(nodes, hits, self.kind, self.features[NETWORK])}

    def check(self, model: Model) -> dict[str, Outcome]:
        return flow_outcomes(model, self.detector, self.held_out)

    def figures(self, model: Model) -> dict[str, dict[str, float]]:
        figures: dict[str, float] = {}
        domain = Domain.of(model)
        for inputs, samples in self.pool.held_out.items():
            if samples:
                found = evaluate_flow(_reconstructed(model, domain, sample) for sample in samples)
                assert found.candidates is not None
                named = {
                    "events": found.events,
                    "particle F1": found.candidates.particles.f1.value,
                    "jet IQR over median": found.candidates.target_jets.response.resolution,
                }
                figures |= {
                    f"{inputs}: {k}": round(v, 4) for k, v in named.items() if v is not None
                }
        return {NETWORK: figures}


def _charged_energies(nodes: Collection, presence: Tensor, sizes: Tensor) -> Array:
    """Nearly what each track's candidate will have in the output, or 0 where there is none."""
    belief, energy = (t[: len(nodes)].detach().cpu().numpy() for t in (presence, sizes[:, 1]))
    good = nodes["well_fitted"]
    kept = (expit(belief) > _PRESENCE) | (good & nodes["prompt"] & (nodes["p"] > 1))
    return np.where(good, np.hypot(nodes["p"], PION_MASS), energy) * (kept & nodes["is_track"])


def _padded(values: Array, step: int = _ROUND_TO) -> Array:
    return np.pad(values, [(0, -len(values) % step)] + (values.ndim - 1) * [(0, 0)])


def _reconstructed(model: Model, domain: Domain, sample: Sample) -> Events:
    n = len(sample.nodes.counts)
    found = predict(model, domain, sample.nodes, sample.hits)
    flow = {"candidates": found.candidates, "targets": sample.targets}
    events = Events("", np.arange(n), np.zeros(n), Collection.empty(n, {}), flow=flow)
    return events.with_flow(target_jets=sample.jets)
