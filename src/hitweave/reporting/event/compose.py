"""Put one event's scene together."""

from collections import Counter
from dataclasses import replace

import numpy as np

from hitweave.detectors.alignment import aligned
from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.errors import InputError
from hitweave.evaluation.grades import has_particles
from hitweave.events.events import Events
from hitweave.formats.collections import is_result
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.reporting.event.findings import KINDS, Finding
from hitweave.reporting.event.outline import outline
from hitweave.reporting.event.placement import place
from hitweave.reporting.event.reasons import track_findings
from hitweave.reporting.event.scene import CONSTITUENTS, FOUND, TRUE, Items, Scene
from hitweave.reporting.event.track_marks import track_marks
from hitweave.reporting.event.verdicts import is_tracked, judge_candidates, judge_tracks
from hitweave.reporting.event.vertex_marks import vertex_marks

_OURS = "Reconstruction"
_COUNTED = ("cells", "clusters", "candidates", "jets", "targets")
_MOST_CURVES = 1000  # that are shown at first, on both sides together


def scene_of(event: Events, detector: Detector) -> Scene:
    """`event` is a batch of one."""
    results = event.flow
    event, title = _as_shown(event, detector)
    hits, flow, items = event.hits, event.flow, Items()
    verdicts = judge_tracks(event, detector)
    placed = place(event, verdicts, detector)
    marks = track_marks(event, verdicts, placed, items, plain="candidates" in flow)
    marks += vertex_marks(results, items)
    findings, graded = list(track_findings(event, verdicts, detector)), verdicts.graded
    counts = {"hits": len(hits)}
    counts |= {"tracks": len(verdicts.found)} if is_tracked(event) else {}
    counts |= {"particles": len(verdicts.true)} if "particle_id" in hits else {}
    counts |= {name: len(results[name]) for name in ("vertices", "decays") if name in results}
    if flow:
        from hitweave.reporting.event.flow_marks import flow_marks
        from hitweave.reporting.event.flow_reasons import flow_findings

        verdicts = judge_candidates(event)
        marks += flow_marks(event, verdicts, detector, items)
        findings += flow_findings(event, verdicts)
        counts |= {name: len(flow[name]) for name in _COUNTED if name in flow}
        graded |= verdicts.graded
    findings.sort(key=lambda finding: (KINDS.index(finding.kind), -(finding.pt or 0)))
    counts |= Counter(finding.kind for finding in findings)

    sides = {TRUE: "Truth"} if {"particles", "targets"} & {*counts} else {}
    if is_tracked(event) or {"helices", "clusters", "candidates"} & {*flow}:
        sides = {FOUND: title, **sides}
    sides = sides or {FOUND: "Hits"}
    marks = [m for m in marks if len(m.points) and {*m.sides} & {*sides}]
    # Only hits and cells widen a view, so that a wild fit does not.
    measured = np.concatenate([placed.points, *(m.points for m in marks if m.noun == "Cell")])
    views, frame = outline(detector, measured, calorimeter_of(detector) if flow else None)
    name, least_pt = (event.source, int(event.event_id[0]), detector.name), _cut(items, findings)
    return Scene(*name, counts, sides, views, frame + marks, items, least_pt, graded, findings)


def _as_shown(event: Events, detector: Detector) -> tuple[Events, str]:
    """The event with only the truth that `evaluate` would grade; its reconstruction's title."""
    hits = aligned(event.hits, detector)
    flow = {name: rows for name, rows in event.flow.items() if not is_result(name)}
    if flow:
        flow |= {name: event.flow[name] for name in ("jets", CONSTITUENTS) if name in event.flow}
    if flow and not kind_of(detector).particle_flow:
        raise InputError(f"{event.source} is of particle flow: name a detector with a calorimeter.")
    if not has_particles(event):
        kept = ("cells", "clusters") if is_tracked(event) else tuple(flow)
        return replace(event, hits=hits, flow={k: flow[k] for k in kept if k in flow}), _OURS
    hits = hits.only([name for name in hits.columns if name != "particle_id"])
    event = replace(event, hits=hits, particles=None)
    from hitweave.pipeline.jets import with_jets

    if "candidates" not in flow and "reference" in flow:
        return with_jets(event.with_flow(candidates=flow["reference"])), "Reference"
    is_bare = "candidates" in flow and "jets" in flow and CONSTITUENTS not in flow  # release 0.1.0
    return with_jets(event) if is_bare else event, _OURS


def _cut(items: Items, findings: list[Finding]) -> float:
    """The pT above which few enough curves remain. Faults are spared, unless they are a crowd."""
    if len(findings) <= _MOST_CURVES:
        spared = {f"{finding.subject} {finding.id}" for finding in findings}
        items.pt = [
            np.nan if k in spared else pt for k, pt in zip(items.names, items.pt, strict=True)
        ]
    pt = np.sort(np.array(items.pt)[np.isfinite(items.pt)])
    return float(f"{pt[-_MOST_CURVES]:.2g}") if len(pt) > _MOST_CURVES else 0.0
