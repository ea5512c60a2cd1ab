"""The training of `flow` and of `flow-set`, which differ in how slots meet targets."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from hitweave.detectors.detector import Detector
from hitweave.evaluation.flow import evaluate_flow
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.flow.encoding import encode_elementwise, encode_set
from hitweave.flow.learned.domain import Domain
from hitweave.flow.learned.graph import FEATURES
from hitweave.flow.learned.model import NETWORK, SET, network_inputs, predict
from hitweave.models.card import Features
from hitweave.models.folder import Model, network_path
from hitweave.networks.flow import Flow, FlowSet, Prediction
from hitweave.training.check import USUAL, Outcome
from hitweave.training.export import import_weights
from hitweave.training.flow.check import flow_outcomes
from hitweave.training.flow.losses import flow_losses
from hitweave.training.flow.matching import hungarian, own_targets
from hitweave.training.flow.samples import FlowSamples, Sample
from hitweave.training.task import Task

_SIMULATED = 0.4  # of the samples drawn, where there are both kinds
_PRESENCE = 0.68  # over one half, since a fake spoils the matching of its neighbours too
_BATCH_NODES = 2500  # at least
_ROUND_TO = 256  # rows: in bfloat16, a CPU prepares each new shape at some cost


class FlowTask(Task):
    learning_rate = 3e-3
    bfloat16 = portable = True
    least_steps = 200
    limits = USUAL._replace(most_fakes=0.35)  # MLPF's own F1 on full simulation is about 0.75

    def __init__(
        self,
        kind: str,
        pool: FlowSamples,
        files: Mapping[str, bytes],
        seed: int,
        detector: Detector,
        held_out: list[Events],
        features: Features = FEATURES,
        simulated: FlowSamples | None = None,
    ) -> None:
        """`simulated` samples are drawn beside those of the `pool`, which alone are measured."""
        self.features, self.simulated = {NETWORK: features}, simulated
        torch.manual_seed(seed)
        self.kind, self.pool, self.files, self.seed = kind, pool, files, seed
        self.detector, self.held_out, self.nodes_seen = detector, held_out, 0
        self.least_tuning_steps = min(self.least_tuning_steps, 1 + pool.nodes // _BATCH_NODES)
        self.thresholds = {NETWORK: {"presence": _PRESENCE}}
        self.networks = nn.ModuleDict({NETWORK: (FlowSet if kind == SET else Flow)(features)})

    def take_over(self, elementwise: Model) -> None:
        """Start `flow-set` from the weights of a `flow`."""
        trunk = Flow(self.features[NETWORK])
        import_weights(trunk, network_path(elementwise.folder, NETWORK))
        network = self.networks[NETWORK]
        assert isinstance(network, FlowSet)
        network.load_state_dict(trunk.state_dict(), strict=False)
        network.silence_spares()
        self.learning_rate /= 2
        self.least_steps = self.least_tuning_steps

    def batches(self, first_step: int) -> Iterator[Sample]:
        rng = np.random.default_rng([self.seed, first_step])
        while True:
            drawn: list[Sample] = []
            while sum(len(sample.nodes) for sample in drawn) < _BATCH_NODES:
                simulated = self.simulated if rng.random() < _SIMULATED else None
                drawn.append((simulated or self.pool).drawn(rng))
            yield Sample.concatenate(drawn)

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        nodes, targets = batch.nodes, batch.targets
        self.nodes_seen += len(nodes)
        inputs = network_inputs(nodes, self.kind, self.features[NETWORK])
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
        with torch.autocast(sizes.device.type, enabled=False):
            return flow_losses(
                found, batch, inputs["near"], slots, matched, wanted, sizes, _PRESENCE
            )

    def _forward(self, inputs: dict[str, Array]) -> Prediction:
        """Pad the nodes and the spare slots to one of a few lengths, and cut the padding off."""
        n = len(inputs["nodes"])
        padded = {name: _padded(values) for name, values in inputs.items()}
        rows, length = np.arange(n), len(padded["nodes"])
        if "slots" in inputs:
            spare = inputs["slots"][n:]
            padded["slots"] = np.concatenate([np.arange(length), _padded(spare)])
            rows = np.concatenate([rows, length + np.arange(len(spare))])
        found = self.networks[NETWORK](**{k: self.tensor(v) for k, v in padded.items()})
        return Prediction(*(values[self.tensor(rows)] for values in found))

    def example(self, size: int) -> dict[str, dict[str, Array]]:
        samples = next(iter(self.pool.training.values()))
        drawn = [samples[k % len(samples)] for k in range(size + 1)]
        nodes = Sample.concatenate(drawn).nodes
        return {NETWORK: network_inputs(nodes, self.kind, self.features[NETWORK])}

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


def _padded(values: Array) -> Array:
    return np.pad(values, [(0, -len(values) % _ROUND_TO)] + (values.ndim - 1) * [(0, 0)])


def _reconstructed(model: Model, domain: Domain, sample: Sample) -> Events:
    n = len(sample.nodes.counts)
    flow = {"candidates": predict(model, domain, sample.nodes)[0], "targets": sample.targets}
    events = Events("", np.arange(n), np.zeros(n), Collection.empty(n, {}), flow=flow)
    return events.with_flow(target_jets=sample.jets)
