"""Seeded events of every kind of detector give the stored hit assignments and figures.

After a change that is meant to alter them, run this file with HITWEAVE_STORE_RESULTS=1, and read
the difference of the stored figures before you commit it.
"""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pytest

import hitweave

STORED = Path(__file__).parent / "stored"
BELLE2 = {"detector": "belle2", "generator": "mixture", "events": 40}
WIRE_FIGURES = ("overall.efficiency", "overall.purity", "overall.whole", "overall.resolutions.pt")
POINT_FIGURES = ("score", "overall.double_majority", "overall.fakes")
FLOW_FIGURES = tuple(f"candidates.particles.{name}" for name in ("efficiency", "fakes", "pt_error"))
# The options of `simulate` and of `reconstruct`, and the figures to keep.
CASES = {
    **{f"belle2-{m}": (BELLE2, {"model": m}, WIRE_FIGURES) for m in ("weave", "bat", "baseline")},
    "trackml": (
        {"detector": "trackml", "events": 2, "pileup": 20},
        {},
        (*POINT_FIGURES, "fit.resolutions.pt"),
    ),
    "telescope": ({"events": 4}, {}, POINT_FIGURES),
    "redvid": ({"detector": "redvid", "events": 10}, {}, POINT_FIGURES),
    "cld": ({"detector": "cld", "events": 10}, {"flow_inputs": "hits"}, FLOW_FIGURES),
}
# Another processor rounds differently, which can flip a cut.
MOST_HITS_MOVED, FIGURE_TOLERANCE = 0.005, {"rel": 0.015, "abs": 0.0005}


def assignments(result):
    """For each hit, the lowest hit id on its track, or -1: the same however tracks are numbered."""
    lists = result.to_arrow()["hits"].combine_chunks()
    event = pc.list_parent_indices(lists).to_numpy()
    hit, track = (lists.flatten().field(name).to_numpy() for name in ("hit_id", "track_id"))
    order = np.lexsort((hit, event))
    keys = np.column_stack([event, track])[order]
    _, first, same = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.where(track[order] < 0, -1, hit[order][first][same]).astype(np.int32)


def figure(evaluation, path):
    for key in path.split("."):
        evaluation = evaluation[key]
    return round(evaluation["value"], 5)


@pytest.mark.parametrize("name", CASES)
def test_a_seeded_sample_gives_the_stored_result(name, request):
    simulation, options, paths = CASES[name]
    if name == "telescope":
        released = request.getfixturevalue("reference_data").parent / "released" / "v1"
        simulation = simulation | {"detector": released / "telescope.toml"}
        options = {"model": released / "telescope-model"}
    result = hitweave.reconstruct(hitweave.simulate(seed=1, **simulation), **options)
    evaluation = hitweave.evaluate(result).to_dict()
    found, figures = assignments(result), {path: figure(evaluation, path) for path in paths}
    if os.environ.get("HITWEAVE_STORE_RESULTS"):
        np.savez_compressed(STORED / f"{name}.npz", first_hit=found)
        (STORED / f"{name}.json").write_text(json.dumps(figures, indent=1) + "\n")
        pytest.skip("the results were stored, and not compared")

    stored = np.load(STORED / f"{name}.npz")["first_hit"]
    assert len(found) == len(stored), "the simulation has changed"
    assert np.count_nonzero(found != stored) <= MOST_HITS_MOVED * np.count_nonzero(stored >= 0)
    expected = json.loads((STORED / f"{name}.json").read_text())
    assert figures == pytest.approx(expected, **FIGURE_TOLERANCE)
