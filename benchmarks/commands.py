"""Time each command's function at one event, the usual size and ten times that, in CPU time.

    python benchmarks/commands.py [--only TEXT] [--scale 3] [--no-commands]

It prints a Markdown table. A growth is a ratio of times for a hit: of ten times the events to the
usual batch, and of events with ten times the hits to those ten batches.
"""

import argparse
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import hitweave
from hitweave.detectors.detector import load_detector


class Sample(NamedTuple):
    detector: str
    events: int  # the usual size
    usual: dict[str, Any]  # options of `simulate`
    dense: dict[str, Any]  # the same, for about ten times the hits in an event
    finders: tuple[str, ...]


class Call(NamedTuple):
    name: str
    function: str
    inputs: tuple[Path, ...]
    out: Path | None
    options: dict[str, Any]

    def in_process(self) -> float:
        start = time.process_time()
        out = {} if self.out is None else {"out": self.out}
        try:
            getattr(hitweave, self.function)(*self.inputs, **out, **self.options)
        except hitweave.InputError as refusal:  # of too large an event, or too few to calibrate
            print(refusal, file=sys.stderr)
            return math.nan
        return time.process_time() - start

    def as_command(self) -> float:
        words = [self.function, *map(str, self.inputs), *([f"-o{self.out}"] if self.out else [])]
        for name, value in self.options.items():
            flag = {"models": "--model", "flow_inputs": "--inputs"}.get(name, f"--{name}")
            words.append(flag if value is True else f"{flag}={value}")
        return command_seconds(words)


def command_seconds(words: list[str]) -> float:
    before = os.times()
    done = subprocess.run([sys.executable, "-m", "hitweave", *words], capture_output=True)
    if words[0] != "validate":  # one event may well fail a gate
        done.check_returncode()
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def samples(folder: Path) -> Iterator[Sample]:
    yield Sample("belle2", 30, {}, {"background": 14}, ("weave", "baseline", "bat", "cat"))
    yield Sample("trackml", 2, {"pileup": 20}, {"pileup": 200}, ("weave",))
    usual = load_detector("redvid").description
    assert usual.reduced is not None
    crowded = usual.reduced.model_copy(update={"tracks": (100, 500)})
    dense = folder / "dense.toml"
    dense.write_text(usual.model_copy(update={"reduced": crowded}).to_toml())
    networks = ("encdec", "enccla", "encreg", "unet")
    yield Sample("redvid", 15, {}, {"detector": dense}, ("weave", *networks))
    yield Sample("cld", 10, {}, {"pileup": 200}, ("flow", "flow-set", "flow-rules"))


def calls(sample: Sample, options: dict[str, Any], events: int, folder: Path) -> Iterator[Call]:
    """In an order in which each finds the files that it reads."""
    made, tracks = folder / "events.parquet", folder / "tracks.parquet"
    options = {"detector": sample.detector, "events": events, "seed": 1, **options}
    yield Call("simulate", "simulate", (), made, options)
    first = sample.finders[0]
    for model in sample.finders:
        out = tracks if model == first else folder / "other.parquet"
        yield Call(f"reconstruct, {model}", "reconstruct", (made,), out, {"model": model})
    ways: dict[str, dict[str, Any]] = {
        "true groups": {"groups": "truth"},
        "true groups, refined": {"groups": "truth", "refine": True},
    }
    if first == "flow":
        ways = {f"flow, {inputs}": {"flow_inputs": inputs} for inputs in ("chain", "hits")}
        yield Call("validate", "validate", (made,), None, {})
    for name, options in ways.items():
        yield Call(f"reconstruct, {name}", "reconstruct", (made,), folder / "fit.parquet", options)
    yield Call("evaluate", "evaluate", (tracks,), None, {})
    yield Call(f"compare, {first} alone", "compare", (made,), None, {"models": first})
    yield Call("show, the worst event", "show", (tracks,), folder / "page.html", {"worst": 1})
    yield Call("convert", "convert", (tracks,), folder / "copy.parquet", {})
    if sample.detector == "belle2":  # alignment reads 50,000 hits, however many there are
        yield Call("calibrate", "calibrate", (made,), folder / "calibration.toml", {})


def rows(sample: Sample, folder: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
    n = max(round(sample.events * arguments.scale), 1)
    sizes = [(sample.usual, 1), (sample.usual, n), (sample.usual, 10 * n), (sample.dense, n)]
    plans, hits = [], []
    names = [call.name for call in calls(sample, {}, 1, folder)]
    if not any(arguments.only in f"{sample.detector} {name}" for name in names):
        return
    for number, (options, events) in enumerate(sizes):
        (own := folder / f"{sample.detector}-{number}").mkdir()
        plans.append(plan := list(calls(sample, options, events, own)))
        made = hitweave.simulate(plan[0].out, **plan[0].options)
        hitweave.reconstruct(made, plan[1].out)
        hits.append(made.n_hits)
    for one, usual, longer, denser in zip(*plans, strict=True):
        if arguments.only not in f"{sample.detector} {one.name}":
            continue
        one.in_process()  # loads the kernels
        alone, batch = (min(call.in_process() for _ in range(2)) for call in (one, usual))
        a_hit = [batch / hits[1], longer.in_process() / hits[2], denser.in_process() / hits[3]]
        figures = [1e3 * alone, 1e3 * batch / n, a_hit[1] / a_hit[0], a_hit[2] / a_hit[1]]
        figures.append(math.nan if arguments.no_commands or math.isnan(alone) else one.as_command())
        yield [sample.detector, one.name, *("-" if math.isnan(f) else f"{f:.3g}" for f in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="rows that have this text, such as 'redvid sh'")
    parser.add_argument("--scale", type=float, default=1.0, help="times the usual number of events")
    parser.add_argument("--no-commands", action="store_true", help="start no processes")
    arguments = parser.parse_args()
    print(
        "| Detector | Function | One event, ms | An event of the usual batch, ms"
        " | Growth, 10 x the events | Growth, 10 x the hits | Command for one event, s |"
    )
    print("|---" * 7 + "|")
    with TemporaryDirectory(prefix="hitweave-") as folder:
        for sample in samples(Path(folder)):
            for row in rows(sample, Path(folder), arguments):
                print(f"| {' | '.join(row)} |", flush=True)
    if not arguments.no_commands:
        from hitweave.cli.main import COMMANDS

        slowest = max(command_seconds([*name, "--help"]) for name in [(), *zip(COMMANDS)])
        print(f"\nThe slowest --help takes {slowest:.2f} s.")


if __name__ == "__main__":
    main()
