"""The checkpoint of a run is a usable model folder: it holds no optimiser state and no pickle."""

import hashlib
import tempfile
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import onnx

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.models.card import Card, Network, Training, structure_of
from hitweave.models.folder import CARD, Model, load_model, network_path
from hitweave.training.export import export, import_weights, trace
from hitweave.training.task import Task

_GRAPHS: dict[Hashable, onnx.ModelProto] = {}  # tracing takes seconds, and a search trains often


class Checkpoint:
    """Loads the weights that a run starts from, and saves its networks beside the folder's others.

    `run` is the unfinished run of the same command in `out`, if there is one, or else the new run.
    """

    def __init__(
        self, task: Task, detector: Detector, out: Path, run: Training, start: Model | None
    ) -> None:
        self.task, self.detector, self.out, self.run = task, detector, out, run
        self.history: dict[str, tuple[Training, ...]] = dict.fromkeys(task.networks, ())
        self.moved = False  # whether the weights come from another detector
        present = load_model(out) if (out / CARD).exists() else None
        if present and present.card.kind != task.kind:
            raise InputError(f"{out} already holds a model of the kind '{present.card.kind}'.")
        if present:
            present.require({}, detector)
        self.others = {
            name: (entry, network_path(model.folder, name).read_bytes())
            for model in filter(None, (present, start))
            for name, entry in model.card.networks.items()
            if name not in task.networks
        } | dict(task.frozen)
        if present and (unfinished := self._unfinished(present)):
            self.run = unfinished
            self._load(present)
            self.history = {name: runs[:-1] for name, runs in self.history.items()}
        elif start:
            self._load(start)
        try:
            out.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=out).close()
        except OSError as error:
            raise InputError(
                f"The model folder {out} cannot be written: {error.strerror}."
            ) from None
        self.graphs = {name: self._graph(name) for name in task.networks}

    def _graph(self, name: str) -> onnx.ModelProto:
        task, network = self.task, self.task.networks[name]
        if task.architecture is None:
            return trace(network, task.example(1)[name])
        key = (task.architecture, name, *(value.shape for value in network.state_dict().values()))
        if key not in _GRAPHS:
            _GRAPHS[key] = trace(network, task.example(1)[name])
        return _GRAPHS[key]

    def _unfinished(self, model: Model) -> Training | None:
        entry = model.card.networks.get(next(iter(self.task.networks)))
        if entry and entry.training[-1].command == self.run.command:
            return entry.training[-1] if entry.training[-1].progress < 1 else None
        return None

    def _load(self, model: Model) -> None:
        """A network that the model does not have yet keeps its random weights."""
        shared = [name for name in self.task.networks if name in model.card.networks]
        if model.card.kind not in (self.task.kind, *self.task.related):
            raise InputError(f"{model.folder} holds a model of the kind '{model.card.kind}'.")
        differing = model.card.structure.differences(structure_of(self.detector))
        self.moved = self.task.portable and bool(differing)
        features = {name: self.task.features[name] for name in shared}
        model.require(features, None if self.moved else self.detector)
        for name in shared:
            network, path = self.task.networks[name], network_path(model.folder, name)
            import_weights(network, path, self.task.renewed if self.moved else None)
            self.history[name] = model.card.networks[name].training

    def save(self, progress: float, steps: int) -> Card:
        """Export, check and measure the networks aside, and only then move them into the folder."""
        run = self.run.model_copy(update={"progress": round(progress, 4), "steps": steps})
        networks, check = dict(self.others), self.task.example(2)
        for name, network in self.task.networks.items():
            weights = export(network, self.graphs[name], check[name])
            entry = Network(
                sha256=hashlib.sha256(weights).hexdigest(),
                parameters=sum(parameter.numel() for parameter in network.parameters()),
                features=self.task.features[name],
                thresholds=self.task.thresholds.get(name, {}),
                training=(*self.history[name], run),
            )
            networks[name] = entry, weights
        entries = {name: entry for name, (entry, _) in networks.items()}
        with tempfile.TemporaryDirectory(dir=self.out, prefix=".saving-") as temporary:
            aside = Path(temporary)
            for name, (_, weights) in networks.items():
                network_path(aside, name).write_bytes(weights)
            for name, content in self.task.files.items():
                (aside / name).write_bytes(content)
            self._write_card(aside, entries)
            model = load_model(aside)
            for name, thresholds in self.task.tuned(model).items():
                entries[name] = entries[name].model_copy(update={"thresholds": thresholds})
            model = replace(model, card=self._write_card(aside, entries))
            for name, figures in self.task.figures(model).items():
                entries[name] = entries[name].model_copy(update={"figures": figures})
            card = self._write_card(aside, entries)
            for path in sorted(aside.iterdir(), key=lambda path: path.name == CARD):
                path.replace(self.out / path.name)
        return card

    def _write_card(self, folder: Path, networks: dict[str, Network]) -> Card:
        card = Card(
            kind=self.task.kind,
            detector=self.detector.name,
            structure=structure_of(self.detector),
            networks=networks,
            files={
                k: hashlib.sha256(content).hexdigest() for k, content in self.task.files.items()
            },
        )
        (folder / CARD).write_text(card.model_dump_json(indent=1) + "\n", "utf-8")
        return card
