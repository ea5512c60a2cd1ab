"""The figures of merit of particle flow. `docs/metrics.md` defines each."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.evaluation.flow_particles import CutsFirst, ParticleFigures, ParticleTally
from hitweave.evaluation.flow_sums import SUMS, TRUE_JETS, JetFigures, SumFigures, SumTally
from hitweave.evaluation.pairing import RULE
from hitweave.evaluation.reportable import OfInputs
from hitweave.evaluation.tallies import Rate, Tally
from hitweave.evaluation.vertices import VertexFigures
from hitweave.events.events import Events
from hitweave.events.flow import CLASS_NAMES, MOMENTUM
from hitweave.events.tracked import as_tracked

SIDES = ("candidates", "reference")


@dataclass(frozen=True)
class FlowFigures:
    events: int
    particles: ParticleFigures  # with the class ignored
    classes: dict[str, ParticleFigures]  # with the class right
    right_class: Rate  # out of matches
    right_charge: Rate  # out of matches to charged targets
    pileup_found: Rate  # called pile-up, out of matches to pile-up; empty with no such output
    pileup_lost: Rate  # called pile-up, out of the other matches
    cuts_first: CutsFirst
    gen_jets: JetFigures
    target_jets: JetFigures
    visible_energy: SumFigures  # over the targets'
    visible_mass: SumFigures  # over the targets'
    missing_pt: SumFigures  # less the generator's, in GeV
    missing_momentum: SumFigures  # its distance from the targets' vector, in GeV


@dataclass(frozen=True)
class FlowEvaluation(OfInputs):
    events: int
    matching: str  # the rules, in words
    candidates: FlowFigures | None
    reference: FlowFigures | None  # Pandora's particles, or in our simulation those of `flow-rules`
    vertexing: VertexFigures | None = field(
        default=None, kw_only=True
    )  # if the events have vertices

    @property
    def sides(self) -> dict[str, FlowFigures]:
        """Those of the two that the events have."""
        return {name: figures for name in SIDES if (figures := getattr(self, name))}

    def to_arrow(self) -> pa.Table:
        """A row for each side."""
        return pa.Table.from_pylist([{"side": k, **asdict(v)} for k, v in self.sides.items()])


def evaluate_flow(batches: Iterable[Events]) -> FlowEvaluation:
    """Grade `candidates` and `reference`, whichever the events have, against their `targets`."""
    tally = FlowTally()
    for events in batches:
        tally.add(events)
    return tally.evaluation()


class _Side(Tally):
    def __init__(self) -> None:
        self.events, self.particles, self.sums = 0, ParticleTally(), SumTally()

    def figures(self) -> FlowFigures:
        particles, sums = self.particles, self.sums
        shares = ("right_class", "right_charge", "pileup_found", "pileup_lost")
        named: dict[str, Any] = {name: particles.share(name) for name in shares}
        named |= {name: sums.jets(name) for name in TRUE_JETS}
        named |= {name: sums.sum(name) for name in SUMS}
        classes = {name: particles.figures(name) for name in CLASS_NAMES[1:]}
        cuts_first = particles.cuts_first()
        return FlowFigures(
            self.events, particles.figures(), classes, cuts_first=cuts_first, **named
        )


class FlowTally(Tally):
    def __init__(self) -> None:
        self.events = 0
        self.sides: defaultdict[str, _Side] = defaultdict(_Side)

    def add(self, events: Events, detector: object = None) -> None:
        """No `detector` is needed. The tallies of tracks take one, and are called alike."""
        flow, names = events.flow, [name for name in SIDES if name in events.flow]
        if "targets" not in flow:
            raise InputError(f"{events.source} has no truth to compare with: it needs targets.")
        if not names:
            raise InputError(f"{events.source} has no particles yet: reconstruct it first.")
        _require_finite(events)
        self.events += len(events)
        for name in names:
            side = self.sides[name]
            side.events += len(events)
            side.particles.add(as_tracked(flow, name)[0], flow["targets"])
            side.sums.add(flow[name], flow)

    def evaluation(self, detector: object = None) -> FlowEvaluation:
        sides = (self.sides[name].figures() if name in self.sides else None for name in SIDES)
        return FlowEvaluation(self.events, RULE, *sides)


def _require_finite(events: Events) -> None:
    for name in (*SIDES, "targets", *TRUE_JETS, "gen_met"):
        rows = events.flow.get(name)
        for column, values in rows.only(list(MOMENTUM)).columns.items() if rows else ():
            for wrong in np.flatnonzero(~np.isfinite(values))[:1]:
                event = events.event_id[events.flow[name].group[wrong]]
                raise InputError(
                    f"{events.source}, event {event}: the {column} of one of its {name} is"
                    f" {values[wrong]}."
                )
