"""The part of a report on primary vertices and decays."""

from collections.abc import Iterator

from hitweave.evaluation.tallies import Pull, Resolution
from hitweave.evaluation.vertices import (
    LEAST_FLIGHT,
    LEAST_PARTICLES,
    LEAST_PT,
    WINDOW,
    DecayFigures,
    VertexFigures,
)
from hitweave.physics.decays import DECAYS
from hitweave.reporting.report import Block, Chart, Heading, Look, Panel, Table
from hitweave.reporting.series import counted, estimate, number


def vertex_blocks(figures: VertexFigures) -> Iterator[Block]:
    primary = figures.primary
    rates = {
        "Efficiency": primary.efficiency,
        "Fakes": primary.fakes,
        "Hardest collision first": primary.hardest_first,
    }
    rows = [(name, estimate(rate, ".3f"), f"{rate.total:,}") for name, rate in rates.items()]
    total = f"{primary.z_error.total:,}"
    rows += [("z error, 68% (um)", _thousandths(primary.z_error), total)]
    rows += [("z pull width", _width(primary.z_pull), total)]
    yield Heading("Vertices")
    yield Table(("Primary vertices", "Value", "Out of"), rows)
    yield (
        f"Vertices match collisions one to one, within {WINDOW:g} mm in z. A collision counts if it"
        f" is the hardest, or has {LEAST_PARTICLES} central particles above {LEAST_PT:g} GeV."
    )
    seen = {k: d for k, d in figures.decays.items() if d.efficiency.total or sum(d.masses.counts)}
    if not seen:
        return
    header = ("Decays", "True", "Efficiency", "Purity", "Mass error, 68% (MeV)", "Pulls x, y, z")
    yield Table(header, [_row(name, decay) for name, decay in seen.items()])
    peaks = ", ".join(f"{1000 * k.peak:g} MeV for {k.name}" for k in DECAYS if k.name in seen)
    yield (
        f"A decay counts if both daughters have hits, and it lies over {LEAST_FLIGHT:g} mm from the"
        f" beam. Candidates count within a window round the mass: {peaks}."
    )
    yield Chart([_masses(name, decay) for name, decay in seen.items()], columns=2)


def _row(name: str, decay: DecayFigures) -> tuple[str, ...]:
    rates = (estimate(rate, ".3f") for rate in (decay.efficiency, decay.purity))
    pulls = ", ".join(map(_width, decay.pulls.values()))
    return name, f"{decay.efficiency.total:,}", *rates, _thousandths(decay.mass_error), pulls


def _masses(name: str, decay: DecayFigures) -> Panel:
    every, true = Look("Candidates", 0), Look("Matched to a true decay", 1)
    series = [counted(every, decay.masses), counted(true, decay.true_masses)]
    return Panel("Mass (GeV)", "Candidates", series, name)


def _thousandths(error: Resolution) -> str:
    return number(error.value and 1000 * error.value, ".3g")


def _width(pull: Pull) -> str:
    return number(pull.width, ".2f")
