"""Primary vertices and decays as marks."""

from collections.abc import Mapping

import numpy as np

from hitweave.events.collection import Collection
from hitweave.events.vectors import vectors_of
from hitweave.formats.collections import list_name
from hitweave.physics.decays import DECAYS
from hitweave.reporting.event.scene import FOUND, Items, Marks, strokes

_NAMES = {decay.pdg: decay.name for decay in DECAYS}
_SIZE = 9.0  # pixels


def vertex_marks(flow: Mapping[str, Collection], items: Items) -> list[Marks]:
    """Of one event; `items` gains each. A decay has a dashed line back along its flight."""
    if "vertices" not in flow or "decays" not in flow:
        return []
    vertices, decays = flow["vertices"], flow["decays"]
    members, daughters = (flow[list_name(name, "track_id")] for name in ("vertices", "decays"))
    n_tracks = np.bincount(members["row"], minlength=len(vertices))
    notes = [
        f"{n} tracks, z {z:.3f} mm, sum of pT squared {pt2:.3g} GeV2"
        for n, z, pt2 in zip(n_tracks, vertices["z"], vertices["sum_pt2"], strict=True)
    ]
    of_vertices = items.add("vertex", vertices.place, notes)[:-1]
    pairs = daughters["value"].reshape(-1, 2)
    columns = zip(decays["pdg"], decays["mass"], decays["flight"], pairs, strict=True)
    notes = [
        f"{_NAMES.get(pdg, pdg)}, {1000 * mass:.1f} MeV, flew {flight:.1f} mm, tracks {a} and {b}"
        for pdg, mass, flight, (a, b) in columns
    ]
    of_decays = items.add("decay", decays.place, notes)[:-1]
    items.hold(of_vertices[members["row"]], "track", members["value"])
    items.hold(of_decays[daughters["row"]], "track", daughters["value"])
    ends, momenta = vectors_of(decays), vectors_of(decays, "p")
    starts = ends - momenta * (decays["flight"] / np.linalg.norm(momenta, axis=1))[:, None]
    lines, sides = strokes(list(np.stack([starts, ends], axis=1))), (FOUND,)
    places = vectors_of(vertices)
    return [
        Marks("Decays", "dashes", "orange", lines, sides=sides, item=of_decays.repeat(3)),
        Marks("Decays", "diamonds", "orange", ends, _SIZE, sides=sides, item=of_decays),
        Marks("Vertices", "rings", "ink", places, _SIZE, sides=sides, item=of_vertices),
    ]
