"""Train a weave model: its link networks, then the ranker on the candidates that they lead to."""

from collections.abc import Sequence
from pathlib import Path

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.formats.selection import Selection
from hitweave.models.folder import CARD, Model, load_model, read_card
from hitweave.training.budget import Budget
from hitweave.training.links import LinksTask
from hitweave.training.loop import train
from hitweave.training.ranker import RankerTask
from hitweave.training.samples import Samples

_RANKER_SHARE = 0.2  # of the time, when both train


def train_weave(
    detector: Detector,
    out: str | Path,
    *,
    minutes: float,
    command: str,
    kind: str = "weave",
    data: Sequence[Path] = (),
    events: Selection = None,
    start_from: str | Path | None = None,
    seed: int = 0,
) -> Model:
    """Train for `minutes` into the model folder `out`. The same call resumes an interrupted run.

    `kind` may name one part, "links" or "ranker". `events` selects from each file of `data`; the
    last of them are held out for the card's figures.
    """
    share = {"weave": _RANKER_SHARE, "links": 0.0, "ranker": 1.0}[kind]
    budget = Budget(minutes * (1 - share) or minutes)
    if kind == "ranker" and start_from is None:
        raise InputError("A ranker learns from a link network: name its model with --from.")
    samples = Samples(detector, data, events, seed)

    if kind != "ranker" and not _awaits_ranker(Path(out), command):
        task = LinksTask(samples)
        train(task, detector, out, budget=budget, command=command, seed=seed, start_from=start_from)
    if kind == "weave":
        budget, start_from = Budget(minutes * share), out
    if kind != "links":
        assert start_from is not None
        ranker = RankerTask(samples, load_model(start_from))
        train(
            ranker, detector, out, budget=budget, command=command, seed=seed, start_from=start_from
        )
    return load_model(Path(out))


def _awaits_ranker(out: Path, command: str) -> bool:
    """Whether this command was interrupted after it had finished the link networks."""
    networks = read_card(out).networks if (out / CARD).exists() else {}
    last = {name: entry.training[-1] for name, entry in networks.items()}
    done = {name for name, run in last.items() if run.command == command and run.progress == 1}
    return "links" in done and "ranker" not in done
