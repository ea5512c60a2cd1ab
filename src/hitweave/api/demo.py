"""The whole chain on a few simulated events."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from hitweave.api.evaluate import AnyEvaluation, evaluate
from hitweave.api.reconstruct import reconstruct
from hitweave.api.show import show
from hitweave.api.simulate import simulate
from hitweave.errors import InputError
from hitweave.formats.atomic import check_target
from hitweave.formats.authorship import RECONSTRUCT


class _Demo(NamedTuple):
    detector: str
    events: int
    output: str
    options: dict[str, Any]


STEPS = ("Simulating", "Reconstructing", "Drawing", "Evaluating")
_DEMOS = {
    "tracks": _Demo("belle2", 300, "tracks.parquet", {}),
    "flow": _Demo("cld", 100, "particles.parquet", {"flow_inputs": "chain"}),
}


def demo(
    folder: str | Path = "hitweave-demo",
    *,
    kind: str = "tracks",
    events: int | None = None,
    on_step: Callable[[str], None] = lambda step: None,
) -> AnyEvaluation:
    """Simulate events, reconstruct them from their hits, grade the result and draw one.

    "tracks" has displaced muon pairs in Belle II, and "flow" jets in CLD. `folder` gets
    events.parquet, tracks.parquet or particles.parquet, report.html, efficiency.png and event.png.
    `on_step` hears the name of each step as it starts.
    """
    if kind not in _DEMOS:
        raise InputError(f"The demo '{kind}' is not one of: {', '.join(_DEMOS)}.")
    folder, (detector, usual, output, options) = Path(folder), _DEMOS[kind]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made: {error.strerror}.") from None
    event, report, plot = (folder / name for name in ("event.png", "report.html", "efficiency.png"))
    check_target(folder / output, command=RECONSTRUCT)
    for path in (event, report, plot):
        check_target(path)
    events = usual if events is None else events
    steps = iter(STEPS)
    on_step(next(steps))
    simulated = simulate(folder / "events.parquet", detector=detector, events=events, seed=1)
    on_step(next(steps))
    result = reconstruct(simulated, folder / output, **options)
    on_step(next(steps))
    show(result, event, events=20, worst=1)
    on_step(next(steps))
    return evaluate(result, report, plot=plot)
