"""`hitweave validate`."""

from collections import Counter

from typer import Exit

import hitweave
from hitweave.cli.options import Detector, Events, Field, Inputs, Json, SkipBadEvents, selection
from hitweave.cli.printing import print_json, progress_bar


def validate(
    inputs: Inputs,
    detector: Detector = None,
    field: Field = None,
    events: Events = None,
    skip_bad_events: SkipBadEvents = False,
    as_json: Json = False,
) -> None:
    """Check particle flow's targets against the physics gates."""
    with progress_bar("Validating") as progress:
        validation = hitweave.validate(
            inputs,
            detector=detector,
            field=field,
            events=selection(events),
            skip_bad_events=skip_bad_events,
            progress=progress,
        )
    if as_json:
        print_json(validation.to_dict())
    else:
        for gate in validation.gates:
            print(f"{gate.gate:<11}{gate.status:<11}{gate.rule}\n{'':22}{gate.observed}")
        counts = Counter(gate.status for gate in validation.gates)
        summary = ", ".join(f"{n} {status}" for status, n in counts.items())
        print(f"{summary}." + f" Failed: {', '.join(validation.failed)}." * bool(validation.failed))
    if validation.failed:
        raise Exit(1)
