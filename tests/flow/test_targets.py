import awkward as ak
import numpy as np
import pytest
from edm4hep_files import REAL, UPSTREAM
from hypothesis import given
from hypothesis import strategies as st

from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.flow import RAW_TRUTH
from hitweave.flow.contract import fullest_layouts, records_of
from hitweave.flow.kinematics import cartesian, visible
from hitweave.flow.targets import with_targets
from hitweave.formats.mlpf.records import as_matrix
from hitweave.formats.read import read_events

CHARGES = {211: 1, 2212: 1, 11: -1, 13: -1}


def particle(pdg, energy, parent=None, *, track=None, cells=(), phi=0.0, **columns):
    """`track` is a weight on a track of its own, or {track: weight}; `cells` (cluster, GeV)."""
    row = {"pdg": pdg, "charge": np.sign(pdg) * CHARGES.get(abs(pdg), 0), "mass": 0, "ispu": 0}
    row |= {"px": energy * np.cos(phi), "py": energy * np.sin(phi), "pz": 0}
    row |= {"generator_status": int(parent is None), "simulator_status": 1 << 24}
    return row | columns | {"parent": parent, "track": track, "cells": cells}


def table(rows, schema):
    columns = {k: np.array([row[k] for row in rows], t) for k, t in schema.items()}
    return Collection(np.array([0, len(rows)]), columns)


def event(*particles):
    """Ids fall as rows rise, so that none is a row number."""
    lineage, cells, links = [], [], []
    for i, one in enumerate(particles):
        if one["parent"] is not None:
            lineage.append({"parent": one["parent"], "child": i})
        for cluster, energy in one["cells"]:
            cells.append({"cell_id": 99 - len(cells), "cluster_id": cluster, "energy": energy})
            cells[-1] |= {"particle": i, "weight": 0.3}
        own = one["track"] or {}
        for track, weight in (own if isinstance(own, dict) else {100 + i: own}).items():
            links.append({"track_id": track, "particle": i, "weight": weight})
    flow = {
        "generated": table(particles, RAW_TRUTH["generated"]),
        "lineage": table(lineage, RAW_TRUTH["lineage"]),
        "cell_links": table(cells, RAW_TRUTH["cell_links"]),
        "track_links": table(links, RAW_TRUTH["track_links"]),
        "cells": table(cells, {"cell_id": int, "cluster_id": int, "energy": float}),
    }
    for name, key, rows in (("helices", "track_id", links), ("clusters", "cluster_id", cells)):
        ids = sorted({row[key] for row in rows} - {-1}, reverse=True)
        flow[name] = table([{key: i} for i in ids], {key: int})
    return Events("", np.zeros(1, int), np.zeros(1), table([], {"hit_id": int}), flow=flow)


def made(*particles):
    targets = with_targets(event(*particles)).flow["targets"]
    return [*zip(targets["pdg"], targets["charge"], targets["energy"].round(6), strict=True)]


def test_acceptance():
    assert made(
        particle(22, 10, cells=[(1, 1.1)]),
        particle(22, 10, cells=[(2, 0.9)]),  # it leaked
        particle(13, 50, cells=[(3, 0.6)]),  # with no track, so it counts as neutral
        particle(13, 51, cells=[(4, 0.4)]),
        particle(-211, 2, track=0.2),
        particle(211, 3, track=0.19),
        particle(12, 4, cells=[(5, 4)]),
    ) == [(22, 0, 10), (130, 0, 50), (211, -1, 2)]


def test_all_that_share_a_cluster_merge_and_their_cells_get_no_number():
    photons = [particle(22, energy, cells=[(1, energy)]) for energy in (1, 4, 2)]
    flow = with_targets(event(*photons, particle(22, 1, cells=[(-1, 1)]))).flow
    assert flow["targets"]["energy"].tolist() == [7]
    assert flow["cells"]["particle_number"].tolist() == [0, 1, 0, 0]


def test_an_ancestor_inherits_the_cells_of_all_generations():
    family = particle(130, 5), particle(111, 4, 0), particle(22, 4, 1, cells=[(1, 3), (2, 1)])
    flow = with_targets(event(*family)).flow
    assert flow["targets"]["cluster_weight"].tolist() == [4]
    assert flow["clusters"]["particle_number"].tolist() == [1, 1]
    assert flow["clusters"]["representative"].tolist() == [False, True]


def test_the_deepest_ancestor_stands_in_for_particles_that_were_never_simulated():
    def family(daughter_cells):
        return (
            particle(3312, 9, generator_status=2, cells=[(1, 2)]),
            particle(3122, 7, 0, generator_status=2),
            particle(2212, 5, 1, generator_status=1, simulator_status=0, cells=daughter_cells),
            particle(2112, 3, 1, cells=[(2, 3)]),
        )

    assert made(*family([])) == [(130, 0, 7)]
    assert with_targets(event(*family([]))).flow["gen_met"]["pt"].tolist() == [7]
    assert made(*family([(3, 5)])) == [(130, 0, 5)]


def test_both_legs_of_a_conversion_replace_the_photon_and_a_clone_adds_nothing():
    legs = particle(11, 3, 0, track={1: 1, 2: 1}), particle(-11, 2, 0, track=1)
    assert made(particle(22, 5), *legs) == [(11, -1, 3), (11, 1, 2)]


def test_the_rest_of_an_ancestor_keeps_its_energy_and_is_not_spacelike():
    neutrals = particle(22, 2, 0, cells=[(1, 2)])
    events = event(particle(130, 5), particle(211, 3, 0, track=1, phi=1.0), neutrals)
    targets = with_targets(events).flow["targets"]
    assert targets["energy"].tolist() == [2, 3] and targets["pt"][0] == pytest.approx(2)


def test_a_particle_with_as_good_a_track_of_its_own_stays_whole():
    assert made(particle(211, 5, track=1), particle(13, 3, 0, track=1)) == [(211, 1, 5)]


def test_a_knocked_out_proton_cannot_overdraw_its_ancestor_or_lend_it_a_track():
    proton = particle(2212, 0.5, 0, track=1, mass=0.94)
    assert made(particle(130, 0.8, cells=[(1, 0.4)]), proton) == [(130, 0, 0.8)]


def test_pileup_is_labelled_and_stays_out_of_the_jets():
    flow = with_targets(event(particle(211, 9, track=1), particle(211, 7, track=1, ispu=1))).flow
    assert flow["targets"]["ispu"].tolist() == [0, 1] and flow["targets"]["jet"].tolist() == [0, -1]
    assert [flow[k]["pt"].tolist() for k in ("target_jets", "gen_jets", "gen_met")] == [[9]] * 3


@st.composite
def families(draw):
    """Every particle has a cluster of its own, and no child takes more than its parent has left."""
    particles, left = [], []
    for i in range(draw(st.integers(0, 8))):
        parent = draw(st.sampled_from([None, *range(i)]))
        energy = draw(st.floats(50, 90)) if parent is None else left[parent] * 0.4
        if parent is not None:
            left[parent] -= energy
        track = draw(st.sampled_from([None, 0.5, 1.0]))
        pdg, phi = 211 if track else 22, draw(st.floats(-3, 3))
        particles.append(particle(pdg, energy, parent, track=track, cells=[(i, energy)], phi=phi))
        left.append(energy)
    return particles


@given(st.lists(families(), min_size=1, max_size=3))
def test_energy_closes_and_each_target_has_one_object(batch):
    flow = with_targets(Events.concatenate([event(*particles) for particles in batch])).flow
    expected = [
        sum(np.hypot(p["px"], p["py"]) for p in particles if p["parent"] is None)
        for particles in batch
    ]
    np.testing.assert_allclose(visible(flow["targets"])[:, 3], expected, rtol=1e-9)
    vectors = cartesian(flow["targets"])
    assert (np.linalg.norm(vectors[:, :3], axis=1) <= vectors[:, 3] * (1 + 1e-9)).all()
    for i, n in enumerate(flow["targets"].counts):
        objects = [flow[name].slice(i, i + 1) for name in ("helices", "clusters")]
        numbers = np.concatenate([c["particle_number"][c["representative"]] for c in objects])
        assert sorted(numbers) == list(range(1, n + 1))


@pytest.mark.parametrize(("name", "version"), [*zip(UPSTREAM, ("3.2.0", "3.2.1"), strict=True)])
def test_the_real_event_equals_mlpfs_but_for_three_descendants(reference_data, name, version):
    events = with_targets(next(read_events(reference_data / REAL, None)))
    ours = records_of(events, *fullest_layouts(events, "cld", version))
    theirs = ak.from_parquet(reference_data / name)
    assert set(ours.fields) == set(theirs.fields)
    ancestor_of = {40: 18, 41: 21, 42: 15}
    for field in set(theirs.fields) - {"targetjet"}:
        matrix = as_matrix(ours[field])
        expected = np.array(theirs[field][0]).reshape(matrix.shape)
        if field.startswith("ytarget"):
            matrix[:, 13] = [ancestor_of.get(number, number) for number in matrix[:, 13]]
            assert (matrix[:, 13] == expected[:, 13]).all()
            others = ~np.isin(expected[:, 13], [*ancestor_of.values()])
            matrix, expected = matrix[others], expected[others]
        np.testing.assert_allclose(matrix, expected, 1e-5, 1e-4, err_msg=field)

    targets, tracks = events.flow["targets"], events.flow["helices"]
    y = np.concatenate([theirs["ytarget_track"][0], theirs["ytarget_cluster"][0]]).to_numpy()
    assert len(targets) == 42 and targets["energy"].sum() == pytest.approx(y[:, 6].sum(), rel=1e-7)
    for number, ancestor in ancestor_of.items():
        (track,) = np.flatnonzero(tracks["representative"] & (tracks["particle_number"] == number))
        assert targets["charge"][number - 1] == np.sign(tracks["omega"][track])
        assert targets["pt"][number - 1] == pytest.approx(tracks["pt"][track], rel=0.05)
        both = targets["energy"][[number - 1, ancestor - 1]].sum()
        assert y[track, 13] == ancestor and both == pytest.approx(y[track, 6])
    # One descendant has left its ancestor's jet.
    jets = np.array(theirs["targetjet"][0])[:, 3] - [0, targets["energy"][41]]
    np.testing.assert_allclose(ours["targetjet"]["energy"], jets, rtol=1e-6)
