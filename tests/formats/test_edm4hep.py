import re

import numpy as np
import pytest
from edm4hep_files import (
    REAL,
    collection_id,
    emptied,
    real_event,
    without,
    write_edm4hep,
    write_rntuple,
)

import hitweave
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.execution.inputs import open_inputs
from hitweave.formats.edm4hep import podio
from hitweave.formats.edm4hep.podio import open_podio
from hitweave.formats.read import read_events


def read(path, events=None, detector=None, field=None):
    return Events.concatenate(list(open_inputs(path, detector, None, field=field).batches(events)))


def assert_same(events, expected, names=None):
    for name in names or ["hits", *expected.flow]:
        ours, theirs = (e.hits if name == "hits" else e.flow[name] for e in (events, expected))
        assert ours.offsets.tolist() == theirs.offsets.tolist(), name
        for column in theirs.columns:
            np.testing.assert_allclose(ours[column], theirs[column], 1e-5, 1e-5, err_msg=column)


@pytest.fixture(scope="module")
def real(reference_data):
    return read(reference_data / REAL)


@pytest.fixture
def event(reference_data):
    return real_event(reference_data)


@pytest.fixture
def written(tmp_path, reference_data):
    return lambda *events: write_edm4hep(tmp_path / "events.root", events, reference_data)


def test_the_real_event_has_what_its_description_says(real, reference_data):
    assert open_inputs(reference_data / REAL, None, None).detector.name == "cld"
    assert [len(real.flow[k]) for k in ("cells", "helices", "clusters")] == [3767, 24, 48]
    assert len(real.hits) == 315 and (real.hits["layer"] >= 0).all()
    pandora = real.flow["reference"]
    assert len(pandora) == 52 and pandora["energy"].sum() == pytest.approx(117.73, abs=0.01)
    assert {*zip(pandora["pdg"], pandora["charge"], strict=True)} == {
        *((211, 1), (-211, -1), (-11, 1), (11, -1), (22, 0), (130, 0))
    }


def test_a_particles_innermost_hit_lies_along_its_momentum(real):
    hits, particles = real.hits, real.particles
    prompt = (np.hypot(particles["vx"], particles["vy"]) < 1) & (particles["charge"] != 0)
    assert prompt.sum() >= 5
    for row in np.flatnonzero(prompt):
        points = (hits["x"] + 1j * hits["y"])[hits["particle_id"] == particles["particle_id"][row]]
        momentum = particles["px"][row] + 1j * particles["py"][row]
        assert abs(np.angle(points[abs(points).argmin()] / momentum)) < 0.02


def test_the_clic_file_of_2021_gives_its_photons(reference_data):
    path = reference_data / "flow/clic_gamma_10GeV_REC.edm4hep.root"
    assert open_inputs(path, None, None).detector.name == "clic"
    events = read(path)
    targets, pandora = events.flow["targets"], events.flow["reference"]
    assert targets["pdg"].tolist() == pandora["pdg"].tolist() == [22, 22, 22]
    np.testing.assert_allclose(targets["energy"], pandora["energy"], rtol=0.03)
    assert events.flow["clusters"]["n_hits"].tolist() == [122, 302, 157]


def current(name):
    return name.replace("PandoraClusters.phi", "PandoraClusters.iPhi")


def of_2023(name):
    name = name.replace("_from.", "_rec.").replace("_to.", "_sim.")
    return name.replace("_particle.", "_MCParticle.").replace("PFOs.PDG", "PFOs.type")


def of_2022(name):
    numbers = {"from": 0, "to": 1, "particle": 0, "parents": 0, "daughters": 1}
    numbers |= {"clusters": 0, "tracks": 1, "hits": 1}
    name = name.replace("_SiTracks_Refitted_trackStates", "SiTracks_Refitted_1")
    name = name.replace("_dQdx.dQdx.value", ".dEdx").replace("_dQdx.dQdx.error", ".dEdxError")
    return re.sub(rf"^_(\w+)_({'|'.join(numbers)})\.", lambda m: f"{m[1]}#{numbers[m[2]]}.", name)


@pytest.mark.parametrize("spelled", [current, of_2023, of_2022])
def test_each_release_reads_the_same(spelled, event, written, real):
    if spelled is not current:
        event |= {k: v.astype("f4") for k, v in event.items() if "MCParticles.momentum" in k}
    assert_same(read(written({spelled(k): v for k, v in event.items()})), real)


def test_events_that_lack_tracks_clusters_or_everything(event, written, real, monkeypatch):
    monkeypatch.setattr(podio, "_CHUNK", 2)
    no_tracks = emptied(event, "SiTracks|PandoraPFOs")
    path = written(emptied(event, "."), event, no_tracks, emptied(event, "Pandora"), event)
    events = read(path)
    assert events.event_id.tolist() == [0, 1, 2, 3, 4]
    assert_same(events.slice(1, 2), real)
    assert_same(events.slice(4, 5), real)
    assert events.flow["targets"].counts[0] == 0
    assert {*events.slice(2, 3).flow["targets"]["pdg"]} == {22, 130}
    assert {*events.slice(3, 4).flow["targets"]["pdg"]} == {211, 11, 13}
    chosen = read(path, range(1, 9, 3))
    assert chosen.event_id.tolist() == [1, 4]
    assert_same(chosen, Events.concatenate([real, real]))


def test_a_file_without_truth(event, written, real):
    events = read(written(without(event, "MC|Relations|_particle")))
    assert set(events.flow) == {"cells", "helices", "clusters", "reference"}
    assert events.particles is None and "particle_id" not in events.hits
    assert_same(events, real, ["reference"])


def test_a_file_without_pandora_or_tracks_keeps_its_particles_unmerged(event, written):
    events = read(written(without(event, "Pandora|SiTracks")))
    assert not {"helices", "clusters", "reference"} & set(events.flow)
    assert (events.flow["cells"]["cluster_id"] == -1).all()
    targets = events.flow["targets"]
    dropped = 0.165 + 0.080  # GeV: two photons that Pandora's clusters leave without a place
    assert targets["energy"].sum() == pytest.approx(116.54 + dropped, abs=0.01)
    assert (
        len(targets) == 43 and (targets["charge"] != 0).sum() == 20
    )  # with two tracked secondaries


def test_pandoras_collections_count_as_absent_if_empty_in_the_whole_file(event, written):
    absent = read(written(without(event, "Pandora")))
    events = read(written(emptied(event, "Pandora")))
    assert events.flow["targets"]["energy"].sum() == pytest.approx(116.8, abs=0.05)
    assert {*events.flow} == {*absent.flow}
    assert_same(events, absent)


def test_tracks_without_their_links_give_no_wrong_targets(event, written, caplog):
    assert "targets" not in read(written(without(event, "SiTracksMCTruthLink"))).flow
    assert "lacks SiTracksMCTruthLink" in caplog.text


def test_an_rntuple_gives_the_same_events(real, event, reference_data, tmp_path):
    path = write_rntuple(tmp_path / "events.root", [emptied(event, "."), event], reference_data)
    both = read(path)
    assert both.hits.counts.tolist() == [0, 315] and both.flow.keys() == real.flow.keys()
    assert_same(both.slice(1, 2), real)


def test_the_delphes_file_is_refused_by_its_collections(reference_data):
    with pytest.raises(InputError, match=r"lacks the collections ECALBarrel.*PandoraClusters"):
        read(reference_data / "flow/p8_ee_WW_ecm240_edm4hep.root")


@pytest.mark.parametrize(
    ("detector", "field", "words"),
    [("clic", None, "use -d cld"), ("belle2", None, "needs -d cld"), ("cld", 4, "fitted in 2 T")],
)
def test_another_detector_or_field_is_refused(reference_data, detector, field, words):
    with pytest.raises(InputError, match=words):
        read(reference_data / REAL, None, detector, field)


def test_bad_values_are_reported_with_their_event(reference_data, written):
    faults = [
        ("ECALBarrel.energy", np.nan, "ECALBarrel.energy is not finite"),
        ("_SiTracks_Refitted_trackStates.omega", 0, "a track has an omega of 0"),
        ("_SiTracks_Refitted_trackStates.D0", np.inf, "_SiTracks_Refitted_trackStates.D0 is not"),
        ("_CalohitMCTruthLink_to.index", 206, "CalohitMCTruthLink points beyond"),
        ("_PandoraClusters_hits.collectionID", 7, "PandoraClusters has hits of a collection"),
        ("MCParticles.daughters_end", 999, "MCParticles has daughters that do not exist"),
    ]
    events = [real_event(reference_data) for _ in faults]
    for event, (name, value, _) in zip(events, faults, strict=True):
        event[name][0] = value
    path = written(*events)
    for number, (*_, words) in enumerate(faults):
        with pytest.raises(InputError, match=f"event {number}: {words}"):
            read(path, range(number, number + 1))


def test_a_state_that_is_not_used_may_have_failed(event, written, real):
    event["_SiTracks_Refitted_trackStates.omega"][3] = np.nan  # at the calorimeter
    assert_same(read(written(event)), real, ["helices"])


def test_a_truncated_file_leaves_no_output(reference_data, tmp_path):
    (tmp_path / "cut.root").write_bytes((reference_data / REAL).read_bytes()[:900_000])
    with pytest.raises(InputError, match=r"cut.root cannot be read"):
        hitweave.convert(tmp_path / "cut.root", tmp_path / "out.parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["cut.root"]


def test_an_event_file_keeps_all_that_was_read(real, reference_data, tmp_path):
    hitweave.convert(reference_data / REAL, tmp_path / "events.parquet")
    assert_same(read(tmp_path / "events.parquet"), real)
    assert "generated" in next(read_events(reference_data / REAL, None)).flow


def with_tracks(event, name, reference_data):
    """A second collection with the tracks in reverse order, and the truth linked to that."""
    copied = {
        k.replace("SiTracks_Refitted", name): v if k.startswith("_") else v[::-1]
        for k, v in event.items()
        if "SiTracks_Refitted" in k and "dQdx" not in k
    }
    link = "_SiTracksMCTruthLink_from"
    event[f"{link}.index"] = 23 - event[f"{link}.index"]
    event[f"{link}.collectionID"][:] = collection_id(name, reference_data)
    return event | copied


def test_links_to_other_tracks_are_matched_by_their_hits(event, written, real, reference_data):
    event = with_tracks(event, "SiTracks", reference_data)
    events = read(written(event, emptied(event, "."), event))
    assert_same(events.slice(0, 1), real)
    assert_same(events.slice(2, 3), real)
    with pytest.raises(InputError, match="SiTracksMCTruthLink refers to SiTracks, and the file"):
        read(written(without(event, "_trackerHits")))


@pytest.mark.parametrize("name", ["SiTracks", "SiTracksCT"])
def test_tracks_may_have_another_name(name, event, written, real, reference_data):
    event = {k.replace("SiTracks_Refitted", name): v for k, v in event.items()}
    for relation in ("SiTracksMCTruthLink_from", "PandoraPFOs_tracks", f"{name}_dQdx_track"):
        event[f"_{relation}.collectionID"][:] = collection_id(name, reference_data)
    event |= {k.replace(name, "Seeds"): v for k, v in event.items() if k.startswith(f"{name}.")}
    assert_same(read(written(event)), real)


@pytest.mark.parametrize(
    "relation",
    [
        *("SiTracksMCTruthLink_from", "SiTracksMCTruthLink_to", "SiTracks_Refitted_dQdx_track"),
        *("CalohitMCTruthLink_from", "CalohitMCTruthLink_to", "MCParticles_daughters"),
        *("PandoraPFOs_tracks", "PandoraPFOs_clusters", "VertexBarrelCollection_particle"),
        *("VXDTrackerHitRelations_from", "VXDTrackerHitRelations_to"),
    ],
)
def test_no_reference_is_followed_into_another_collection(relation, event, written, reference_data):
    event[f"_{relation}.collectionID"][0] = collection_id("RefinedVertexJets", reference_data)
    with pytest.raises(InputError, match=f"{relation.rpartition('_')[0]} refers to RefinedVertexJ"):
        read(written(event))


def test_cell_ids_are_read_as_the_file_encodes_them(event, reference_data, tmp_path):
    stated = dict(open_podio(reference_data / REAL).encodings)
    assert "layer:7:9" in stated["YokeBarrelCollection"] and "layer:19:9" in stated["MUON"]
    event |= {
        k.replace("HCALBarrel", "MUON"): v[:2] for k, v in event.items() if "HCALBarrel." in k
    }
    event["MUON.cellID"] = np.array([13 | 5 << 7 | 3 << 24, 14 | 2 << 5 | 1 << 7 | 4 << 19], "u8")
    other = {"YokeBarrelCollection": "system:5,side:2,x:17,layer:4", "MUON": "system:5,side:-2"}
    cases = [(stated, [5, 4], [0, 2]), (None, [5, 4], [0, 2]), (other, [3, -1], [0, -2])]
    for number, (encodings, layers, sides) in enumerate(cases):
        path = write_edm4hep(tmp_path / f"{number}.root", [event], reference_data, encodings)
        cells = read(path).flow["cells"]
        assert [cells[k][-2:].tolist() for k in ("readout_layer", "side")] == [layers, sides]


def test_the_real_cells_layers_are_those_in_their_type(real):
    cells = real.flow["cells"]
    assert cells["readout_layer"].tolist() == (cells["type"] // 10_000).tolist()
