"""Run every kind of detector through its kernels, and save the figures; or compare two such files.

    python .ci/figures.py save FILE
    python .ci/figures.py compare FILE OTHER

It needs the core dependencies only, and the released telescope beside HITWEAVE_TEST_DATA.
"""

import gc
import json
import math
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numba.core.errors import NumbaExperimentalFeatureWarning

import hitweave

Figures = dict[str, dict[str, Any]]

RELEASED = Path(os.environ["HITWEAVE_TEST_DATA"]).parent / "released" / "v1"
TELESCOPE = RELEASED / "telescope.toml"
# The options of `simulate`, and those of each `reconstruct` of its events.
SAMPLES: dict[str, tuple[dict[str, Any], list[dict[str, Any]]]] = {
    "wires": (
        {"detector": "belle2", "generator": "mixture", "events": 40, "vary": True},
        [
            {},
            {"groups": "truth"},
            {"model": "baseline"},
            {"model": "baseline", "refine": True},
            {"model": "bat"},
            {"model": "cat"},
        ],
    ),
    "wires in high background": ({"detector": "belle2", "events": 20, "background": 4}, [{}]),
    "layers": ({"detector": "trackml", "events": 2, "pileup": 20}, [{}, {"groups": "truth"}]),
    "planes": ({"detector": TELESCOPE, "events": 4}, [{"model": RELEASED / "telescope-model"}]),
    "spirals": (
        {"detector": "redvid", "events": 4},
        [{}, {"groups": "truth"}, *({"model": m} for m in ("encdec", "enccla", "encreg", "unet"))],
    ),
    "calorimeters": (
        {"detector": "cld", "events": 6},
        [
            {"flow_inputs": "objects"},
            {"flow_inputs": "hits"},
            {"flow_inputs": "chain"},
            {"flow_inputs": "chain", "model": "flow-set"},
            {"flow_inputs": "chain", "model": "flow-rules"},
        ],
    ),
    "single particles": (
        {"detector": "clic", "generator": "guns", "events": 10, "pileup": 2},
        [{}],
    ),
}


def measure(folder: Path) -> Figures:
    figures: Figures = {}
    for sample, (simulation, reconstructions) in SAMPLES.items():
        events = hitweave.simulate(folder / f"{sample}.parquet", seed=1, **simulation)
        detector = simulation["detector"]
        for number, options in enumerate(reconstructions):
            print(sample, options, flush=True)
            out = folder / f"{sample} {number}.parquet"
            result = hitweave.reconstruct(events, out, detector=detector, **options)
            graded = hitweave.evaluate(result, detector=detector).to_dict()
            figures |= with_errors(graded, out.stem)
            if number == 0:
                hitweave.show(result, out.with_suffix(".png"), detector=detector, events=1)
    hitweave.calibrate(folder / "planes.parquet", detector=TELESCOPE)
    hitweave.calibrate(hitweave.simulate(generator="prompt", events=300, seed=1))
    return figures


def with_errors(graded: dict[str, Any], name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each overall figure that has a standard error, under its full name."""
    if graded.get("value") is not None and graded.get("error") is not None:
        yield name, graded
    for key, part in graded.items():
        if isinstance(part, dict):
            yield from with_errors(part, f"{name}.{key}")


def agree(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """The events are the same, but other rounding can flip a cut, and so change a count by one."""
    one_count = 1 / one["total"] if "count" in one else 0
    return abs(one["value"] - other["value"]) <= max(one["error"], one_count) + 1e-9


def compare(found: Figures, saved: Figures) -> None:
    shared = found.keys() & saved.keys()
    faults = [f"{name} is in one run only" for name in sorted(found.keys() ^ saved.keys())]
    faults += [
        f"{name} is {found[name]}, and was {saved[name]}"
        for name in sorted(shared)
        if not agree(saved[name], found[name])
    ]
    if faults or not shared:
        sys.exit("\n".join(faults) or "There are no figures.")
    same = sum(math.isclose(found[k]["value"], saved[k]["value"], rel_tol=1e-4) for k in shared)
    print(f"All {len(shared)} figures agree, and {same} of them to four digits.")


if __name__ == "__main__":
    action, *files = sys.argv[1:]
    if action == "save":
        gc.set_threshold(100_000)  # as in the command: compiling makes millions of objects
        # It shows only while compiling, and only if one process has met both types of record.
        warnings.simplefilter("error", NumbaExperimentalFeatureWarning)
        with tempfile.TemporaryDirectory() as scratch:
            Path(files[0]).write_text(json.dumps(measure(Path(scratch))))
    else:
        compare(*(json.loads(Path(file).read_text()) for file in files))
