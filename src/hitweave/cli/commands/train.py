"""`hitweave train`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hitweave
from hitweave.cli.options import (
    Calibration,
    Detector,
    Events,
    Field,
    Json,
    Seed,
    selection,
)
from hitweave.cli.printing import print_json
from hitweave.errors import InputError


def _track_range(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text)):
        raise InputError(f"--tracks takes a number, or a range such as 10-50, and not '{text}'.")
    return int(found[1]), int(found[2] or found[1])


def train(
    kind: Annotated[
        str,
        Argument(
            help="weave (parts: links, ranker), flow, flow-set, bat, cat,"
            " enccla, encreg, encdec, unet."
        ),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The model's folder. Default: a new KIND-model.")
    ] = None,
    minutes: Annotated[float, Option(help="How long to train.")] = 10,
    steps: Annotated[
        int | None, Option(help="Train for so many batches, in place of --minutes.")
    ] = None,
    detector: Detector = None,
    data: Annotated[list[str] | None, Option(help="Events with truth; may be repeated.")] = None,
    events: Events = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="MODEL", help="A model to fine-tune.")
    ] = None,
    simulate: Annotated[
        bool, Option("--simulate", help="For flow: train on simulated events beside --data.")
    ] = False,
    preset: Annotated[str | None, Option(help="shipped, or paper: the published network.")] = None,
    tracks: Annotated[
        str | None, Option(metavar="N|LOW-HIGH", help="For the published networks: in an event.")
    ] = None,
    background: Annotated[
        float | None, Option(help="For bat and cat with --tracks: 0 none, 1 low (default), 4 high.")
    ] = None,
    calibration: Calibration = None,
    field: Field = None,
    field_integral: Annotated[
        float | None, Option(help="In T m, from the first plane to the last. Not with -d.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train a model."""
    folder = hitweave.train(
        kind,
        output,
        minutes=minutes,
        steps=steps,
        detector=detector,
        calibration=calibration,
        field=field,
        field_integral=field_integral,
        data=data or (),
        events=selection(events),
        start_from=start_from,
        simulate=simulate,
        preset=preset,
        tracks=None if tracks is None else _track_range(tracks),
        background=background,
        seed=seed,
    )
    from hitweave.execution.shipped import named_model
    from hitweave.models.folder import read_card

    figures = {name: network.figures for name, network in read_card(folder).networks.items()}
    if as_json:
        print_json(figures)
    else:
        leading = [
            figures.get(name) for name in ("gravnet", "links" if kind == "links" else "ranker")
        ]
        print("On held-out events:")
        for name, value in next(filter(None, [*leading, *figures.values()])).items():
            print(f"  {name} {value:g}")
        model = named_model(folder)
        if kind == "links" and "ranker" not in figures:
            print(
                f"Wrote {folder}: finish it with hitweave train ranker --from {model} -o {folder}"
            )
        else:
            print(f"Wrote {folder}: use it with --model {model}")
