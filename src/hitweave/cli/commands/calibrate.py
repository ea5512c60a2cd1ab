"""`hitweave calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import hitweave
from hitweave.cli.options import (
    Calibration,
    Detector,
    Events,
    Field,
    Inputs,
    Json,
    Model,
    selection,
)
from hitweave.cli.printing import print_json


def calibrate(
    inputs: Inputs,
    output: Annotated[Path, Option("--output", "-o", help="A calibration, .toml.")],
    detector: Detector = None,
    model: Model = "shipped:weave",
    calibration: Calibration = None,
    field: Field = None,
    name: Annotated[str | None, Option(help="Its name. Default: the output's stem.")] = None,
    events: Events = None,
    as_json: Json = False,
) -> None:
    """Derive drift constants and dead wires, align layers, or set a calorimeter's energy scales."""
    derived = hitweave.calibrate(
        inputs,
        output,
        detector=detector,
        model=model,
        calibration=calibration,
        field=field,
        name=name,
        events=selection(events),
    )
    if as_json:
        print_json(derived.model_dump())
        return
    if (derived.ecal_scale, derived.hcal_scale) != (1, 1):
        print(f"Energy scales: {derived.ecal_scale:.3f} (ECAL), {derived.hcal_scale:.3f} (HCAL).")
    if not derived.drift and not derived.alignment:
        print(f"Wrote {output}: no layer is moved.")
    elif derived.alignment:
        moved = sum(any((*entry.shift, entry.turn)) for entry in derived.alignment)
        shift = max(abs(value) for entry in derived.alignment for value in entry.shift)
        turn = max(abs(entry.turn) for entry in derived.alignment)
        print(
            f"Wrote {output}: {moved} of {len(derived.alignment)} layers moved, with shifts of"
            f" up to {1e3 * shift:.0f} um and turns of up to {1e3 * turn:.1f} mrad."
        )
    else:
        print(
            f"Wrote {output}: time offset {derived.time_offset:.2f} ns,"
            f" {len(derived.dead_wires):,} dead wires."
        )
