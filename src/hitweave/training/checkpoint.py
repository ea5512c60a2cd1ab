"""A run's checkpoint is a model folder within its output: no optimiser state and no pickle."""

import hashlib
import logging
import tempfile
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.models.card import Card, Network, Training, structure_of
from hitweave.models.folder import CARD, Model, load_model, network_path, read_card
from hitweave.training.check import Outcome, figures_of
from hitweave.training.destination import (
    CHECKPOINT,
    copy_model,
    file_names,
    model_in,
    network_files,
    remove_files,
    require_replaceable,
)
from hitweave.training.export import export, import_weights, trace
from hitweave.training.request import without_length
from hitweave.training.task import Task

_GRAPHS: dict[Hashable, onnx.ModelProto] = {}  # tracing takes seconds, and a search trains often

_log = logging.getLogger("hitweave")


class Checkpoint:
    """Loads the weights that a run starts from, saves its networks, and moves them into `out`.

    `run` is the unfinished run of the same command, if there is one, or else the new run.
    The `last` stage of a training also keeps the other networks of the model in `out`.
    """

    def __init__(
        self,
        task: Task,
        detector: Detector,
        out: Path,
        run: Training,
        start: Model | None,
        inputs: Sequence[Path] = (),
        last: bool = True,
    ) -> None:
        self.task, self.detector, self.out, self.run = task, detector, out, run
        self.folder, self.inputs = out / CHECKPOINT, inputs
        self.history = dict.fromkeys(task.networks, task.earlier_runs)
        self.moved = False  # whether the weights come from another detector
        if present := model_in(out):
            if present.card.kind != task.kind:
                raise InputError(f"{out} already holds a model of the kind '{present.card.kind}'.")
            present.require({}, detector)
        saved = self._saved()
        self.others = {
            name: (entry, network_path(model.folder, name).read_bytes())
            for model in filter(None, (present if last else None, saved, start))
            for name, entry in model.card.networks.items()
            if name not in task.networks
        } | dict(task.frozen)
        if saved:
            self._continue(saved)
        elif start:
            self._load(start)
        contents: dict[str, bytes | None] = dict.fromkeys([*network_files(task.networks), CARD])
        copied = (weights for _, weights in self.others.values())
        contents |= {**dict(zip(network_files(self.others), copied, strict=True)), **task.files}
        for folder in (out, self.folder):
            require_replaceable(folder, contents, inputs)
        try:
            out.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=out).close()
        except OSError as error:
            raise InputError(
                f"The model folder {out} cannot be written: {error.strerror}."
            ) from None
        self.graphs = {name: self._graph(name) for name in task.networks}

    @property
    def is_tuning(self) -> bool:
        """Whether another command has already trained all the networks for this detector."""
        others = (not all(map(self._is_own, runs)) for runs in self.history.values())
        return all(others) and not self.moved

    @property
    def earlier_steps(self) -> int:
        return sum(run.steps for run in next(iter(self.history.values())) if self._is_own(run))

    def _is_own(self, run: Training) -> bool:
        return without_length(run.command) == without_length(self.run.command)

    def _graph(self, name: str) -> onnx.ModelProto:
        task, network = self.task, self.task.networks[name]
        if task.architecture is None:
            return trace(network, task.example(1)[name])
        key = (task.architecture, name, *(value.shape for value in network.state_dict().values()))
        if key not in _GRAPHS:
            _GRAPHS[key] = trace(network, task.example(1)[name])
        return _GRAPHS[key]

    def _saved(self) -> Model | None:
        """This command's checkpoint, whatever its length was, unless the layers have changed."""
        model = model_in(self.folder)
        if model is None or model.card.structure.differences(structure_of(self.detector)):
            return None
        entry = model.card.networks.get(next(iter(self.task.networks)))
        return model if entry and any(map(self._is_own, entry.training[-1:])) else None

    def _continue(self, saved: Model) -> None:
        _log.info("Going on from %s.", self.folder)
        self._load(saved)
        latest = next(iter(self.history.values()))[-1]
        if latest.command == self.run.command and latest.progress < 1:
            self.run = latest
            self.history = {name: runs[:-1] for name, runs in self.history.items()}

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

    def save(self, progress: float, steps: int) -> None:
        """Export, check and measure the networks aside, and only then replace the checkpoint."""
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
                if shown := [f"{k} {figures[k]:.3f}" for k in self.task.curve if k in figures]:
                    _log.info("Held out, after %d batches: %s", steps, ", ".join(shown))
            card = self._write_card(aside, entries)
            before = file_names(read_card(self.folder)) if (self.folder / CARD).exists() else []
            copy_model(aside, self.folder)
            remove_files(self.folder, set(before) - set(file_names(card)))

    def check(self) -> dict[str, Outcome]:
        """Run the saved model on held-out events, and add the outcome to its card."""
        model = load_model(self.folder)
        outcomes, entries = self.task.check(model), dict(model.card.networks)
        name = next(
            (k for k in self.task.networks if entries[k].figures), next(iter(self.task.networks))
        )
        figures = entries[name].figures | figures_of(outcomes)
        entries[name] = entries[name].model_copy(update={"figures": figures})
        self._write_card(self.folder, entries)
        return outcomes

    def publish(self) -> Model:
        copy_model(self.folder, self.out, self.inputs)
        remove_files(self.folder, reversed(file_names(read_card(self.folder))))
        return load_model(self.out)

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
