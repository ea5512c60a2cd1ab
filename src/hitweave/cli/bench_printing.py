"""What `bench` says."""

from collections.abc import Iterator

from hitweave.reporting.series import estimate
from hitweave.studies.benchmarks.figures import CommonFigures
from hitweave.studies.benchmarks.fit import FitTiming
from hitweave.studies.benchmarks.points import PointBenchmark, Scan, Side
from hitweave.studies.benchmarks.products import Benchmark


def print_benchmark(figures: Benchmark | PointBenchmark | Scan) -> None:
    if isinstance(figures, Scan):
        for benchmark in figures.benchmarks:
            print_benchmark(benchmark)
            print()
        return
    print(
        f"{figures.input}: {figures.events:,} events of {figures.hits_per_event:,.0f} hits,"
        f" median of {figures.repeats}"
    )
    for line in _products(figures) if isinstance(figures, Benchmark) else _points(figures):
        print(f"  {line}".rstrip())


def _products(figures: Benchmark) -> Iterator[str]:
    yield f"Read, find, fit, write  {figures.reconstruction_ms:7.2f} ms of CPU an event"
    yield f"CAT's matrix products   {figures.products_ms:7.2f} ms of CPU an event"
    yield f"Ratio                   {figures.ratio:7.2f} times as fast as the products"
    yield f"Two threads             {figures.two_thread_speedup:7.2f} times as fast as one"
    yield from _process(figures)
    yield f"BLAS                    {figures.blas}"


def _process(figures: CommonFigures) -> Iterator[str]:
    yield f"Start-up                {figures.start_up_s:7.2f} s"
    yield f"Peak memory             {figures.peak_memory_mb:7.0f} MB"


def _points(figures: PointBenchmark) -> Iterator[str]:
    sides = [figures.hitweave, *([figures.acts] if figures.acts else [])]
    yield _row("", *("hitweave", "ACTS four_pass")[: len(sides)])
    yield _row("CPU seconds an event", *(f"{side.seconds:.4f}" for side in sides))
    yield from _quality(sides)
    if figures.ratio is None:
        yield f"ACTS did not run: {figures.why_no_acts}."
    else:
        yield "Our time includes reading and writing, and ACTS's does not."
        yield f"Ratio                   {figures.ratio:7.2f} times as fast as ACTS"
    yield from _process(figures)
    if figures.fit is not None:
        yield from _fit(figures.fit)


def _quality(sides: list[Side]) -> Iterator[str]:
    known = [side.quality for side in sides if side.quality is not None]
    if not known:
        return
    yield _row("TrackML score", *(f"{quality.score:.4f}" for quality in known))
    for cut, rate in known[0].efficiency.items():
        if rate.total:
            name = f"Efficiency, {cut}+ GeV" if float(cut) else "Efficiency, any pT"
            yield _row(name, *(estimate(quality.efficiency[cut]) for quality in known))
    yield _row("Fakes", *(estimate(quality.fakes) for quality in known))
    yield f"The score's weights: {'; or '.join(known[0].weights)}."


def _fit(fit: FitTiming) -> Iterator[str]:
    times = [value for value in (fit.hitweave_us, fit.acts_us) if value is not None]
    fractions = [value for value in (fit.hitweave_hits, fit.acts_hits) if value is not None]
    yield ""
    yield f"The fit alone, on {fit.tracks:,} true groups of {fit.hits_per_track:.1f} hits"
    yield _row("", *("hitweave", "ACTS Kalman")[: len(times)])
    yield _row("CPU us a track", *(f"{value:.1f}" for value in times))
    yield _row("Fraction of hits fitted", *(f"{value:.4f}" for value in fractions))
    yield f"Before the fit, we take {fit.ordering_us:.1f} us to put a group's hits in order."
    if fit.ratio is not None:
        yield "ACTS starts from the truth, and its time includes its navigation through modules."
        yield f"Ratio                   {fit.ratio:7.2f} times as fast as ACTS"


def _row(name: str, *cells: str) -> str:
    return f"{name:24}" + "".join(f"{cell:19}" for cell in cells)
