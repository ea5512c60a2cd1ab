"""The whole chain on a few simulated events."""

from pathlib import Path

from hitweave.errors import InputError
from hitweave.evaluation.evaluate import Evaluation
from hitweave.reporting.display import save_event
from hitweave.running.evaluate import evaluate
from hitweave.running.inputs import open_inputs
from hitweave.running.reconstruct import reconstruct
from hitweave.running.simulate import simulate


def demo(folder: str | Path = "hitweave-demo", *, events: int = 300) -> Evaluation:
    """Simulate displaced muon pairs in Belle II, reconstruct them and grade the tracks.

    `folder` gets events.parquet, tracks.parquet, event.png and efficiency.png.
    """
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made: {error.strerror}.") from None
    simulated = simulate(folder / "events.parquet", detector="belle2", events=events, seed=1)
    tracks = reconstruct(simulated, folder / "tracks.parquet")
    opened = open_inputs(tracks, None, None)
    first = next(opened.batches(10))
    assert first.particles is not None
    save_event(first, int(first.particles.counts.argmax()), opened.detector, folder / "event.png")
    evaluation = evaluate(tracks, plot=folder / "efficiency.png")
    assert isinstance(evaluation, Evaluation)
    return evaluation
