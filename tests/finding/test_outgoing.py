import numpy as np

from hitweave.finding.finder import Found
from hitweave.finding.outgoing import from_outgoing_silicon
from hitweave.fitting.paths import STEP


def test_only_a_path_with_no_silicon_on_its_way_in_starts_anew():
    """Lines along x. Hits within 150 mm of the axis are silicon."""
    paths = [[-300, -200, 40, 80, 200], [-300, -200, -80, 40, 200], [40, 80, 200], [-200, 200]]
    x = np.concatenate(paths)
    steps, hits = np.zeros(len(x), STEP), np.zeros(len(x), [("superlayer", "i2")])
    steps["hit"], steps["reached"], steps["trusted"] = np.arange(len(x)), True, True
    steps["helix"][:, 0], steps["helix"][:, 3], hits["superlayer"][abs(x) < 150] = x, 1.0, -1
    found = Found(np.array([0, 4]), np.arange(4), np.array([0, 5, 10, 13, 15]), steps)
    after = from_outgoing_silicon(found, hits).steps
    assert x[after["hit"]].tolist() == [40, 80, 200, -300, -200, *x[5:]]
    assert np.flatnonzero(~after["reached"]).tolist() == [3, 4]
