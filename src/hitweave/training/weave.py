"""Train a weave model: its link networks, then the ranker on the candidates that they lead to."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.formats.selection import Selection
from hitweave.models.folder import Model, load_model
from hitweave.training.budget import Budget
from hitweave.training.destination import CHECKPOINT, model_in, network_files, require_replaceable
from hitweave.training.links import LinksTask
from hitweave.training.loop import train
from hitweave.training.ranker import RankerTask
from hitweave.training.samples import Samples

_RANKER_FRACTION = 0.2  # of the time, when both train


def train_weave(
    detector: Detector,
    out: str | Path,
    *,
    budget: Budget,
    command: str,
    kind: str = "weave",
    data: Sequence[Path] = (),
    events: Selection = None,
    start_from: str | Path | None = None,
    seed: int = 0,
    inputs: Sequence[Path] = (),
) -> Model:
    """Train into the model folder `out`. The same call resumes an interrupted run.

    `kind` may name one part, "links" or "ranker". `events` selects from each file of `data`; the
    last of them are held out for the card's figures.
    """
    if kind == "ranker" and start_from is None:
        raise InputError("A ranker learns from a link network: name its model with --from.")
    samples, checkpoint = Samples(detector, data, events, seed), Path(out, CHECKPOINT)
    run = partial(train, detector=detector, out=out, command=command, seed=seed, inputs=inputs)
    if kind == "links":
        return run(LinksTask(samples), budget=budget, start_from=start_from)
    if kind == "weave":
        require_replaceable(Path(out), dict.fromkeys(network_files(["ranker"])), inputs)
        if not _awaits_ranker(checkpoint, command):
            stage = budget.stage(budget.seconds_left - _RANKER_FRACTION * budget.seconds)
            run(LinksTask(samples), budget=stage, start_from=start_from, last=False)
        budget, start_from = budget.stage(_RANKER_FRACTION * budget.seconds), checkpoint
    assert start_from is not None
    return run(RankerTask(samples, load_model(start_from)), budget=budget, start_from=start_from)


def _awaits_ranker(checkpoint: Path, command: str) -> bool:
    """Whether this command was interrupted after it had finished the link networks."""
    networks = model.card.networks if (model := model_in(checkpoint)) else {}
    last = {name: entry.training[-1] for name, entry in networks.items()}
    done = {name for name, run in last.items() if run.command == command and run.progress == 1}
    return "links" in done and "ranker" not in done
