"""Every gate, with its rule."""

import math
from collections.abc import Mapping
from functools import partial

from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.events.flow import CLASS_NAMES, CLASSES
from hitweave.flow.gates import faults, ratios
from hitweave.flow.gates.kinds import (
    Distributed,
    Flawless,
    Gate,
    Interval,
    Occurring,
    median_within,
)
from hitweave.flow.targets import VISIBLE_FRACTION
from hitweave.formats.mlpf.records import Records, non_finite

_ABOVE_ONE = math.nextafter(1, 2)


def new_gates(detector: Detector) -> list[Gate]:
    """S1, that there are events, is for the caller to judge."""
    tesla, energy = abs(float(detector.field[2])), calorimeter_of(detector).collision_energy
    mostly_near = Interval(0.85, 0.5, 2)
    return [
        Flawless("S2", "the fields of the truth are present", faults.missing_fields),
        Flawless("S3", "X and ytarget have the same lengths", partial(faults.lengths, "ytarget")),
        Flawless("S4", "all values are finite", non_finite),
        Flawless(
            "H1",
            "number 0 has no target; any other has one representative in a view, of one class",
            faults.numbering,
        ),
        Occurring("H2", "both kinds of hit occur", partial(_rows, "X_hit_tracker", "X_hit_calo")),
        Distributed(
            "H3",
            "pt of a circle through the hits over truth: median 0.8 to 1.2, 85% from 0.5 to 2",
            partial(ratios.circle_fits, tesla),
            [*median_within(0.8, 1.2), mostly_near],
        ),
        Distributed(
            "H4",
            "energy of the cells over truth: median 0.7 to 1.3, 85% from 0.5 to 2",
            ratios.cell_sums,
            [*median_within(0.7, 1.3), mostly_near],
        ),
        Flawless("V1", "positions are finite", faults.positions),
        Distributed(
            "V2",
            "from a target's cells to its cluster: median up to 100 mm, 90% up to 500 mm",
            ratios.centroid_distances,
            [Interval(0.5, high=100), Interval(0.9, high=500)],
        ),
        Occurring("T1", "tracks and clusters occur", partial(_rows, "X_track", "X_cluster")),
        Flawless("T2", "a track or cluster stands for every particle", faults.representation),
        Flawless("T3", "a cluster's target has no charge", faults.cluster_charges),
        *(
            Distributed(
                f"T4 {kind}",
                f"a {kind}'s {column} over truth: median 0.5 to 2",
                partial(ratios.element_ratios, kind, column),
                median_within(0.5, 2),
                enough=10,
            )
            for kind, column in (("track", "pt"), ("cluster", "energy"))
        ),
        Flawless("Y1", "a target is the same on its object and on its hit", faults.agreement),
        Flawless("Y2", "a target's jet exists", faults.jet_numbers),
        Distributed(
            "R1",
            "pt of a target jet over its true jet's: median 0.9 to 1.1, 2% above 1",
            ratios.jet_responses,
            [*median_within(0.9, 1.1), Interval(0.02, low=_ABOVE_ONE)],
            enough=1000,
        ),
        Distributed(
            "R2",
            "a target's energy fraction in clusters: median 0.3 to 1.1, 95% up to 1.5, 99% up to 3",
            ratios.deposited_fractions,
            [*median_within(0.3, 1.1), Interval(0.95, high=1.5), Interval(0.99, high=3)],
        ),
        Distributed(
            "M1",
            "muons are kept: a tenth of them deposit under a tenth of their energy",
            partial(ratios.deposited_fractions, pdg=13),
            [Interval(0.1, high=VISIBLE_FRACTION)],
        ),
        Flawless("E1", "every target has the simulator's endpoint bits", faults.endpoints),
        Distributed(
            "W1",
            "of the targets admitted for a deposit of 0.5 GeV, half are charged",
            ratios.charges_of_faint,
            [Interval(0.5, low=0.5)],
            enough=10,
        ),
        Flawless("P1", "X and ycand have the same lengths", partial(faults.lengths, "ycand")),
        Flawless("P2", "ycand has known classes", faults.candidate_classes),
        Distributed(
            "P3",
            "an event's ycand energy is off its targets' by a median of up to 0.05, 90% up to 0.15",
            ratios.candidate_mismatches,
            [Interval(0.5, high=0.05), Interval(0.9, high=0.15)],
            enough=1,
        ),
        Flawless(
            "G1", f"genmet is from 0 to {energy:g} GeV", partial(faults.missing_momenta, energy)
        ),
        Occurring("G2", "jets occur", partial(_rows, "genjet", "targetjet")),
        Distributed(
            "G3",
            "the energy of the targets in jets is off the true jets' by a median of up to 0.1,"
            " 90% up to 0.3",
            ratios.jet_mismatches,
            [Interval(0.5, high=0.1), Interval(0.9, high=0.3)],
            enough=1,
        ),
        Occurring("G4", "every class occurs", _classes, enough=100),
    ]


def _rows(first: str, second: str, records: Records) -> Mapping[str, int]:
    return {name: len(records[name]) for name in (first, second) if name in records}


def _classes(records: Records) -> Mapping[str, int]:
    if (targets := faults.targets_of(records)) is None:
        return {}
    named = zip(CLASS_NAMES[1:], CLASSES[1:], strict=True)
    return {name: int((targets["pdg"] == pdg).sum()) for name, pdg in named}
