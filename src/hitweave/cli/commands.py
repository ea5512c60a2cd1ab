"""Thin commands over the public functions, which load only when a command runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hitweave
from hitweave.cli.options import (
    Calibration,
    Detector,
    Events,
    Field,
    Inputs,
    Json,
    Model,
    Seed,
    Threads,
    selection,
)
from hitweave.cli.printing import print_json, print_result, progress_bar
from hitweave.cli.startup import load_arrow_without_pandas


def demo(
    output: Annotated[Path, Option("--output", "-o", help="A folder.")] = Path("hitweave-demo"),
    events: Annotated[int, Option(help="How many events to simulate.")] = 300,
    as_json: Json = False,
) -> None:
    """Simulate, reconstruct, grade and draw a few events."""
    from hitweave.reporting.tables import print_evaluation

    evaluation = hitweave.demo(output, events=events)
    if as_json:
        print_json(evaluation.to_dict())
    else:
        print_evaluation(evaluation, binned=False)
        print(f"Wrote events.parquet, tracks.parquet, event.png and efficiency.png in {output}.")


def simulate(
    output: Annotated[Path, Option("--output", "-o", help="An event file, or REDVID's .csv.")],
    detector: Detector = None,
    generator: Annotated[
        str | None,
        Option(
            help="displaced, prompt, v0, bbbar, mixture or source; for a reduced detector"
            " source, mixture, or a number of tracks such as 3 or 50-100."
            " Default: source for a detector with layers, else displaced."
        ),
    ] = None,
    events: Annotated[str, Option(metavar="N|A:B", help="N events, or numbers A to B.")] = "100",
    seed: Seed = 0,
    background: Annotated[
        float, Option(help="Beam background: 0 none, 1 low, 4 high. On layers, a factor on noise.")
    ] = 1.0,
    pileup: Annotated[
        float | None, Option(help="The mean number of further collisions. Default: the source's.")
    ] = None,
    vary: Annotated[bool, Option("--vary", help="Vary the response between events.")] = False,
    calibration: Calibration = None,
    field: Field = None,
    threads: Threads = 1,
    as_json: Json = False,
) -> None:
    """Simulate events, with their truth."""
    with progress_bar("Simulating") as progress:
        result = hitweave.simulate(
            output,
            detector=detector,
            generator=generator,
            events=selection(events) or 0,
            seed=seed,
            background=background,
            pileup=pileup,
            vary=vary,
            calibration=calibration,
            field=field,
            threads=threads,
            progress=progress,
        )
    print_result(result, as_json)


def reconstruct(
    inputs: Inputs,
    output: Annotated[
        Path, Option("--output", "-o", help="An event file, .parquet, or each hit's track, .csv.")
    ],
    detector: Detector = None,
    model: Model = "weave",
    groups: Annotated[
        str | None,
        Option(metavar="FILE|truth", help="Fit these groups of hits, and find none."),
    ] = None,
    refine: Annotated[
        bool, Option("--refine", help="Let weave follow and resolve the groups anew.")
    ] = False,
    mass: Annotated[str, Option(help="The particle whose mass the fit assumes.")] = "pion",
    calibration: Calibration = None,
    field: Field = None,
    events: Events = None,
    threads: Threads = 1,
    as_json: Json = False,
) -> None:
    """Find and fit tracks."""
    load_arrow_without_pandas()
    with progress_bar("Reconstructing") as progress:
        result = hitweave.reconstruct(
            inputs,
            output,
            detector=detector,
            model=model,
            groups=groups,
            refine=refine,
            mass=mass,
            calibration=calibration,
            field=field,
            events=selection(events),
            threads=threads,
            progress=progress,
        )
    print_result(result, as_json)


def evaluate(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Reconstructed event files.")],
    detector: Detector = None,
    calibration: Calibration = None,
    events: Events = None,
    plot: Annotated[Path | None, Option(help="Save a picture of the efficiency.")] = None,
    as_json: Json = False,
) -> None:
    """Grade tracks against the truth."""
    from hitweave.reporting.tables import print_evaluation

    evaluation = hitweave.evaluate(
        inputs, detector=detector, calibration=calibration, events=selection(events), plot=plot
    )
    if as_json:
        print_json(evaluation.to_dict())
    else:
        print_evaluation(evaluation)


def compare(
    inputs: Annotated[
        list[Path] | None,
        Argument(metavar="[INPUT...]", help="Hits with truth. Default: new simulated events."),
    ] = None,
    detector: Annotated[
        str | None,
        Option("--detector", "-d", metavar="NAME|FILE", help="Default: the input's, else redvid."),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="NAME|PATH",
            help="A finder; may be repeated. Default: all that are shipped for the detector.",
        ),
    ] = None,
    generator: Annotated[
        list[str] | None,
        Option(
            help="A set to simulate; may be repeated."
            " Default: displaced, prompt and bbbar for belle2; 10-50, 1-20 and 3 for redvid."
        ),
    ] = None,
    refine: Annotated[
        bool, Option("--refine", help="Add each finder as weave refines it. On layers, always.")
    ] = False,
    background: Annotated[
        list[float] | None,
        Option(metavar="LEVEL", help="Scan the background: 0 none, 1 low, 4 high. Repeat it."),
    ] = None,
    dead_wires: Annotated[
        list[float] | None,
        Option(metavar="SHARE", help="Scan the share of dead wires, from 0 to 1. Repeat it."),
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Save a picture of the efficiency and the scans.")
    ] = None,
    calibration: Calibration = None,
    field: Field = None,
    events: Events = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Grade and time finders on the same events."""
    from hitweave.cli.compare_printing import print_comparison

    comparison = hitweave.compare(
        inputs or (),
        detector=detector,
        models=model or (),
        generators=generator or (),
        refine=refine,
        background=background or (),
        dead_wires=dead_wires or (),
        plot=plot,
        calibration=calibration,
        field=field,
        events=selection(events),
        seed=seed,
    )
    if as_json:
        print_json(comparison.to_dict())
    else:
        print_comparison(comparison)


def calibrate(
    inputs: Inputs,
    output: Annotated[Path, Option("--output", "-o", help="A calibration, .toml.")],
    detector: Detector = None,
    model: Model = "weave",
    calibration: Calibration = None,
    field: Field = None,
    name: Annotated[str | None, Option(help="Its name. Default: the output's stem.")] = None,
    events: Events = None,
    as_json: Json = False,
) -> None:
    """Derive drift constants and dead wires, or align layers, without truth."""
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
    elif derived.alignment:
        shift = max(abs(value) for entry in derived.alignment for value in entry.shift)
        turn = max(abs(entry.turn) for entry in derived.alignment)
        print(
            f"Wrote {output}: {len(derived.alignment)} layers aligned, with shifts of up to"
            f" {1e3 * shift:.0f} um and turns of up to {1e3 * turn:.1f} mrad."
        )
    else:
        print(
            f"Wrote {output}: time offset {derived.time_offset:.2f} ns,"
            f" {len(derived.dead_wires):,} dead wires."
        )


def train(
    kind: Annotated[
        str, Argument(help="weave (parts: links, ranker), bat, cat, enccla, encreg, encdec, unet.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The model's folder.")],
    minutes: Annotated[float, Option(help="How long to train.")],
    detector: Detector = None,
    data: Annotated[list[Path] | None, Option(help="Events with truth; may be repeated.")] = None,
    events: Events = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="MODEL", help="A model to fine-tune.")
    ] = None,
    preset: Annotated[str | None, Option(help="shipped, or paper: the published network.")] = None,
    calibration: Calibration = None,
    field: Field = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train a model."""
    folder = hitweave.train(
        kind,
        output,
        minutes=minutes,
        detector=detector,
        calibration=calibration,
        field=field,
        data=data or (),
        events=selection(events),
        start_from=start_from,
        preset=preset,
        seed=seed,
    )
    from hitweave.models.folder import read_card

    figures = {name: network.figures for name, network in read_card(folder).networks.items()}
    if as_json:
        print_json(figures)
    else:
        leading = [figures.get(name) for name in ("gravnet", "ranker", "links")]
        last = next(filter(None, leading), next(iter(figures.values())))
        print("On held-out events:" if last else "No event could be held out.")
        for name, value in last.items():
            print(f"  {name} {value:g}")
        print(f"Wrote {folder}: use it with --model {folder}")


def search(
    output: Annotated[Path, Option("--output", "-o", help="A folder: a new one, or to resume.")],
    minutes: Annotated[float, Option(help="The CPU time for training and scoring.")],
    ladder: Annotated[
        Path | None, Option(metavar="FILE", help="Levels in TOML. Default: 2D lines to TrackML.")
    ] = None,
    designs: Annotated[int, Option(help="How many start in each round.")] = 16,
    rounds: Annotated[int, Option(help="Each round's designs follow from those before.")] = 1,
    finder: Annotated[
        list[str] | None,
        Option(metavar="NAME|PATH", help="Score this too: weave, a model or module:Class."),
    ] = None,
    top_only: Annotated[
        bool, Option("--top-only", help="Put the top level in place of every other.")
    ] = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Search for a network's design, up a ladder of difficulty."""
    from hitweave.cli.search_printing import print_search

    found = hitweave.search(
        output,
        minutes=minutes,
        ladder=ladder,
        designs=designs,
        rounds=rounds,
        finders=finder or (),
        top_only=top_only,
        seed=seed,
    )
    if as_json:
        print_json(found.to_dict())
    else:
        print_search(found, output)


def pileup(
    output: Annotated[Path, Option("--output", "-o", help="A folder that holds no events.")],
    mean: Annotated[float, Option(help="The mean number of soft collisions.")] = 200,
    events: Annotated[int, Option(help="How many events to make.")] = 1,
    seed: Seed = 0,
) -> None:
    """Make TrackML-format events with Pythia and ACTS."""
    with progress_bar("Colliding") as progress:
        hitweave.pileup(output, mean=mean, events=events, seed=seed, progress=progress)
    print(f"Wrote {output}: {events:,} events at pile-up {mean:g}. Their field is --field 2.")


def bench(
    path: Annotated[
        Path | None, Argument(metavar="[INPUT]", help="Default: events made for the detector.")
    ] = None,
    detector: Detector = None,
    model: Model = "weave",
    calibration: Calibration = None,
    field: Field = None,
    events: Events = None,
    repeats: Annotated[int, Option(help="Figures are medians over so many rounds.")] = 3,
    pileup: Annotated[
        list[float] | None,
        Option(help="Make events at this pile-up; repeat it for --scan. Default: 200, or 20-400."),
    ] = None,
    scan: Annotated[
        Path | None, Option(metavar="PICTURE", help="Plot time and score against pile-up.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Time reconstruction beside ACTS, or beside the CAT network's matrix products."""
    from hitweave.cli.bench_printing import print_benchmark

    figures = hitweave.bench(
        path,
        detector=detector,
        model=model,
        calibration=calibration,
        field=field,
        events=selection(events),
        repeats=repeats,
        pileup=pileup or (),
        scan=scan,
    )
    if as_json:
        print_json(figures.to_dict())
    else:
        print_benchmark(figures)


COMMANDS = (demo, simulate, reconstruct, evaluate, compare, calibrate, train, search, pileup, bench)
