"""Why a target was lost or a candidate is a fake: told from what lies nearest on the other side."""

from collections.abc import Iterator

import numpy as np

from hitweave.evaluation.pairing import MAX_DR, MAX_PT_ERROR
from hitweave.events.events import Events
from hitweave.physics.angles import wrapped
from hitweave.reporting.event.findings import Finding, counted, known, listed, species
from hitweave.reporting.event.verdicts import LOST, MARKS, Verdicts


def flow_findings(event: Events, verdicts: Verdicts) -> Iterator[Finding]:
    """Those of a single event."""
    if not verdicts.graded:
        return
    sides = (
        ("target", event.flow["targets"], verdicts.true),
        ("candidate", event.flow["candidates"], verdicts.found),
    )
    for (noun, rows, entries), (other_noun, others, rivals) in (sides, sides[::-1]):
        is_target = noun == "target"
        for row in np.flatnonzero(entries["mark"] >= LOST).tolist():
            pt, name = float(rows["pt"][row]), int(entries["id"][row])
            turn = wrapped(others["phi"] - rows["phi"][row])
            apart = np.hypot(others["eta"] - rows["eta"][row], turn)
            near, related = np.flatnonzero(apart < MAX_DR), []
            if len(near):
                # One that is still free explains more than one that has its own partner.
                taken, gap = rivals["partner"][near] >= 0, np.abs(others["pt"][near] - pt)
                k = near[np.lexsort([gap, taken])[0]]
                related = [(other_noun, int(rivals["id"][k]))]
                other_pt, partner = float(others["pt"][k]), int(rivals["partner"][k])
                lead = (
                    f"{other_noun.capitalize()} {related[0][1]} lies at dR {apart[k]:.3f}"
                    f" with pT {other_pt:.3g} GeV"
                )
                if partner >= 0:
                    related.append((noun, int(entries["id"][partner])))
                    cause = "merged" if is_target else "split"
                    lead += f", but is matched to {noun} {related[1][1]}."
                elif abs(other_pt - pt) >= MAX_PT_ERROR * (pt if is_target else other_pt):
                    cause = "wrong momentum"
                    lead += f", but a match needs pT within {MAX_PT_ERROR:.0%} of the target's."
                else:
                    cause = "paired elsewhere"
                    lead += ", but the one-to-one pairing put the two with others."
            else:
                cause = "missed" if is_target else "no target"
                lead = f"No {other_noun} lies within dR {MAX_DR}"
                lead += f"; the nearest is at {apart.min():.2f}." if len(apart) else "."
            what = f"It is a {class_name(rows['pdg'][row])} of {rows['energy'][row]:.3g} GeV"
            signs = _left_by(event, name) if is_target else _made_of(event, row)
            reason = f"{what.replace('a electron', 'an electron')}{signs}. {lead}"
            facts = cause, reason, known(pt), None, tuple(related)
            kind = MARKS[entries["mark"][row]]
            yield Finding(event.source, int(event.event_id[0]), kind, noun, name, *facts)


def class_name(pdg: int) -> str:
    return "charged hadron" if abs(pdg) == 211 else species(pdg) or "particle"


def _left_by(event: Events, number: int) -> str:
    nouns = {"helices": "track", "clusters": "cluster", "cells": "cell"}
    parts = [
        counted(n, noun)
        for name, noun in nouns.items()
        if (rows := event.flow.get(name)) is not None and "particle_number" in rows
        if (n := int((rows["particle_number"] == number).sum()))
    ]
    return f", which left {listed(parts)}" if parts else ""


def _made_of(event: Events, row: int) -> str:
    ids = {noun: event.flow["candidates"][f"{noun}_id"][row] for noun in ("track", "cluster")}
    parts = [f"{noun} {number}" for noun, number in ids.items() if number >= 0]
    return f", from {listed(parts)}" if parts else ""
