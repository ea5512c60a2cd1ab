"""Put one event's scene together."""

from collections import Counter
from dataclasses import replace

import numpy as np

from hitweave.detectors.alignment import aligned
from hitweave.detectors.detector import Detector
from hitweave.events.events import Events
from hitweave.reporting.event.findings import KINDS, Finding
from hitweave.reporting.event.outline import outline
from hitweave.reporting.event.placement import place
from hitweave.reporting.event.reasons import track_findings
from hitweave.reporting.event.scene import FOUND, TRUE, Items, Scene
from hitweave.reporting.event.track_marks import track_marks
from hitweave.reporting.event.verdicts import has_tracks, judge_candidates, judge_tracks

_MOST_CURVES = 1000  # that are shown at first, on both sides together


def scene_of(event: Events, detector: Detector) -> Scene:
    """`event` is a batch of one."""
    event = replace(event, hits=aligned(event.hits, detector))
    hits, flow, items = event.hits, event.flow, Items()
    with_flow = bool(flow) and detector.calorimeter is not None
    by_flow = with_flow and ("candidates" in flow or not has_tracks(event))
    if by_flow:  # targets are then the truth, and tracks only lead up to the candidates
        bare = hits.only([name for name in hits.columns if name != "particle_id"])
        event = replace(event, hits=bare, particles=None)
    verdicts = judge_tracks(event, detector)
    placed = place(event, verdicts, detector)
    marks = track_marks(event, verdicts, placed, items, plain=by_flow)
    findings = list(track_findings(event, verdicts, detector))
    counts = {"hits": len(hits)}
    counts |= {"tracks": len(verdicts.found)} if has_tracks(event) else {}
    has_truth = "particle_id" in event.hits
    counts |= {"particles": len(verdicts.true)} if has_truth else {}
    graded, has_found = verdicts.graded, has_tracks(event)

    if with_flow:
        from hitweave.reporting.event.flow_marks import flow_marks
        from hitweave.reporting.event.flow_reasons import flow_findings

        if not by_flow:
            event = replace(event, flow={k: flow[k] for k in ("cells", "clusters") if k in flow})
        verdicts = judge_candidates(event)
        marks += flow_marks(event, verdicts, detector, items)
        findings = [*flow_findings(event, verdicts), *findings]
        shown = ("cells", "clusters", "candidates", "jets", "targets")
        counts |= {name: len(event.flow[name]) for name in shown if name in event.flow}
        graded, has_truth = graded or verdicts.graded, has_truth or "targets" in event.flow
        has_found |= any(name in flow for name in ("helices", "clusters", "candidates"))
    counts |= {kind: n for kind in KINDS if (n := Counter(f.kind for f in findings)[kind])}

    sides = {FOUND: "Reconstruction"} if has_found else {} if has_truth else {FOUND: "Hits"}
    sides |= {TRUE: "Truth"} if has_truth else {}
    marks = [m for m in marks if len(m.points) and set(m.sides) & set(sides)]
    # Only hits and cells widen a view, so that a wild fit does not.
    measured = np.concatenate([placed.points, *(m.points for m in marks if m.noun == "Cell")])
    views, frame = outline(detector, measured, with_flow)
    name, least_pt = (event.source, int(event.event_id[0]), detector.name), _cut(items, findings)
    return Scene(*name, counts, sides, views, frame + marks, items, least_pt, graded, findings)


def _cut(items: Items, findings: list[Finding]) -> float:
    """The pT above which few enough curves remain. Faults are spared, unless they are a crowd."""
    if len(findings) <= _MOST_CURVES:
        spared = {f"{finding.subject} {finding.id}" for finding in findings}
        items.pt = [
            np.nan if k in spared else pt for k, pt in zip(items.names, items.pt, strict=True)
        ]
    pt = np.sort(np.array(items.pt)[np.isfinite(items.pt)])
    return float(f"{pt[-_MOST_CURVES]:.2g}") if len(pt) > _MOST_CURVES else 0.0
