"""Files are read here with uproot alone, and held to podio's own files and to LCIO's formulae."""

import json
import re
import shutil

import awkward as ak
import numpy as np
import pytest
import uproot
from edm4hep_files import REAL

import hitweave
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.formats import write
from hitweave.formats.arrow import to_arrow
from hitweave.formats.edm4hep.read import edm4hep_source
from hitweave.formats.edm4hep.rntuple import collection_id
from hitweave.formats.read import read_events
from hitweave.formats.root_file import write_root

NAME, TESLA = "out.edm4hep.root", -2.0
BARREL = """name = "barrel"
field = [0.0, 0.0, {}]
layers = [{}]
[source]
spread = [0.5, 0.5, 5]
eta = [-1, 1]
momentum = [1, 9]
species = "muon"
particles = 20
"""
LAYER = "{{ radius = {}, z = [-900, 900], resolution = [0.01, 0.03], radiation_lengths = 0.002 }}"


def barrel(folder, tesla):
    path = folder / "barrel.toml"
    path.write_text(BARREL.format(tesla, ", ".join(map(LAYER.format, range(30, 500, 80)))))
    return path


def frames(path):
    with uproot.open(path) as file:
        return file["events"].arrays()


def listed(event, name, row, relation):
    own = event[name][row]
    return event[f"_{name}_{relation}"][own[f"{relation}_begin"] : own[f"{relation}_end"]]


def related(event, name, row, relation):
    names = {collection_id(field): field for field in event.fields}
    return [event[names[p.collectionID]][p.index] for p in listed(event, name, row, relation)]


def xyz(vector):
    return np.array([vector.x, vector.y, vector.z], float)


def as_foreign(path, detector=None):
    """As after podio has written the file anew, without hitweave's tree."""
    return Events.concatenate([*edm4hep_source(path).read(detector, None, 10**6)])


def own(path):
    return Events.concatenate([*read_events(path, None)])


def with_vertices(events):
    """In each event a primary vertex of the tracks 2, 0 and 1, and a Lambda of 4 and 3."""
    n = len(events)
    ids = events.tracks["track_id"][events.tracks.offsets[:-1, None] + np.arange(5)]
    root = np.arange(1.0, 10).reshape(3, 3)
    shared = {"covariance": np.tile((root @ root.T).ravel(), (n, 1))}
    numbers = "x y z chi2 ndf sum_pt2 time sigma_t mass mass_error px py pz flight flight_error"
    shared |= {k: np.arange(n) + i + 1.0 for i, k in enumerate([*numbers.split(), "cos_pointing"])}
    rows = Collection(np.arange(n + 1), shared | {"pdg": np.full(n, 3122), "vertex": np.zeros(n)})

    def items(values):
        columns = {"row": np.zeros(values.size, int), "value": values.ravel()}
        return Collection(np.arange(n + 1) * values.shape[1], columns)

    lists = {"vertices.track_id": ids[:, [2, 0, 1]], "vertices.track_weight": np.ones((n, 3))}
    lists |= {"decays.track_id": ids[:, [4, 3]]}
    lists |= {f"decays.track_p{k}": np.tile([0.25, i], (n, 1)) for i, k in enumerate("xyz")}
    return events.with_flow(vertices=rows, decays=rows, **{k: items(v) for k, v in lists.items()})


@pytest.fixture(scope="module")
def silicon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("silicon")
    detector = barrel(folder, TESLA)
    events = hitweave.simulate(detector=detector, events=12, seed=1)
    fitted = hitweave.reconstruct(events, groups="truth", mass="muon", jets="kt,radius=1")
    table = to_arrow(with_vertices(own(fitted.table)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(write, "BASKET_BYTES", 1)
        parts = [table.slice(0, 5), table.slice(5)]
        return hitweave.convert(parts, folder / NAME, detector=detector).path


@pytest.fixture(scope="module")
def chamber(tmp_path_factory):
    events = hitweave.simulate(generator="prompt", events=3, background=0.2, seed=1)
    out = tmp_path_factory.mktemp("chamber") / NAME
    return hitweave.reconstruct(events, out, groups="truth")


@pytest.fixture(scope="module")
def particles(tmp_path_factory, reference_data):
    out = tmp_path_factory.mktemp("particles") / NAME
    options = {"model": "flow-rules", "jets": "durham,n_jets=2"}
    return hitweave.reconstruct(reference_data / REAL, out, **options)


def stored_types(ntuple):
    """The C++ type of every field, by its path."""
    records, paths = ntuple.field_records, []
    for number, record in enumerate(records):
        above = "" if record.parent_field_id == number else paths[record.parent_field_id] + "."
        paths.append(above + record.field_name)
    return {path: record.type_name for path, record in zip(paths, records, strict=True)}


def declared(line):
    return re.match(r"(std::array<.*?>|\S+) (\w+)", line.replace(", ", ",")).groups()


def expected_types(model, name, datatype):
    """The fields that podio makes of a collection, by the definition in its own file."""

    def nested(path, kind, members=None):
        members = members or map(declared, model["components"].get(kind, {}).get("Members", ()))
        if kind == "podio::ObjectID":
            members = [("std::int32_t", "index"), ("std::uint32_t", "collectionID")]
        found = {path: kind} | ({f"{path}._0": "float"} if "std::array" in kind else {})
        for own, member in members:
            found |= nested(f"{path}.{member}", own)
        return found

    def vector(path, kind, members=None):
        return {path: f"std::vector<{kind}>"} | nested(f"{path}._0", kind, members)

    if datatype.startswith("podio::LinkCollection"):
        ends = [f"<{link['From']},{link['To']}>" for link in model["links"].values()]
        assert datatype.removeprefix("podio::LinkCollection") in ends
        found = vector(name, "podio::LinkData", [("float", "weight")])
        return (
            found
            | vector(f"_{name}_from", "podio::ObjectID")
            | vector(f"_{name}_to", "podio::ObjectID")
        )
    kind = datatype.removesuffix("Collection")
    parts = {
        key: [*map(declared, lines)]
        for key, lines in model["datatypes"][kind].items()
        if "Members" in key or "Relations" in key
    }
    spanned = [member for _, member in parts["VectorMembers"] + parts["OneToManyRelations"]]
    spans = [("std::uint32_t", f"{member}_{end}") for member in spanned for end in ("begin", "end")]
    found = vector(name, f"{kind}Data", parts["Members"] + spans)
    for own, member in parts["VectorMembers"]:
        found |= vector(f"_{name}_{member}", own)
    for _, member in parts["OneToManyRelations"] + parts["OneToOneRelations"]:
        found |= vector(f"_{name}_{member}", "podio::ObjectID")
    return found


def test_every_field_is_as_podio_defines_and_writes_it(silicon, particles, reference_data):
    with uproot.open(reference_data / "edm4hep/podio-rntuple.root") as file:
        model = json.loads(file["podio_metadata"]["EDMDefinitions"].array()[0, 0]["1"])
        their_events, their_metadata = (stored_types(file[k]) for k in ("events", "podio_metadata"))
    parameters = {path: kind for path, kind in their_events.items() if path.startswith("GP")}
    sample = [
        expected_types(model, k, f"edm4hep::{v}Collection")
        for k, v in (("Tracks", "Track"), ("Vertices", "Vertex"))
    ]
    assert their_events == parameters | sample[0] | sample[1]
    for path in (silicon, particles.path):
        with uproot.open(path) as file:
            wanted = dict(parameters)
            for info in file["podio_metadata"]["events___CollectionTypeInfo"].array()[0]:
                wanted |= expected_types(model, info["name"], info["dataType"])
                assert wanted[info["name"]] == info["storageType"]
                assert info["collectionID"] == collection_id(info["name"])
            assert stored_types(file["events"]) == wanted
            assert stored_types(file["metadata"]) == parameters
            assert their_metadata.items() <= stored_types(file["podio_metadata"]).items()


def test_collection_ids_are_podios(reference_data):
    with uproot.open(reference_data / REAL) as file:
        table = file["podio_metadata"]["events___idTable"]
        names, ids = (table[k].array(library="np")[0] for k in ("m_names", "m_collectionIDs"))
    assert [*map(collection_id, names)] == list(ids)


def centre_of(state):
    """LCIO's formula, as x + iy."""
    reference = state.referencePoint.x + 1j * state.referencePoint.y
    return reference - 1j * (1 / state.omega - state.D0) * np.exp(1j * state.phi)


def test_each_state_is_a_helix_through_the_tracks_hits(silicon):
    event = frames(silicon)[7]
    assert len(event.Tracks) > 10
    for row in range(len(event.Tracks)):
        states, hits = (
            listed(event, "Tracks", row, "trackStates"),
            related(event, "Tracks", row, "trackerHits"),
        )
        assert states.location.to_list() == [1, 2, 3]
        points = np.array([xyz(hit.position) for hit in hits])
        for state, point in zip(states, points[[0, 0, -1]], strict=True):
            centre, place = centre_of(state), point[0] + 1j * point[1]
            assert abs(place - centre) == pytest.approx(1 / abs(state.omega), abs=0.2)
            start = 1j * np.exp(1j * state.phi) * state.omega
            arc = -np.angle((place - centre) / start) / state.omega
            z = state.referencePoint.z + state.Z0 + arc * state.tanLambda
            assert z == pytest.approx(point[2], abs=0.2)


def test_the_covariance_at_the_perigee_describes_the_errors(silicon):
    """With the parameters in another order, or one sign wrong, chi2 would be far above 5."""
    path, chi2 = silicon, []
    fitted = own(path).tracks
    for number, event in enumerate(frames(path)):
        for row, particle_id in enumerate(fitted.slice(number, number + 1)["track_id"]):
            true, state = (
                event.MCParticles[particle_id - 1],
                listed(event, "Tracks", row, "trackStates")[0],
            )
            (x, y, z), (px, py, pz) = xyz(true.vertex), xyz(true.momentum)
            omega, dip = (
                0.299792458e-3 * TESLA * true.charge / np.hypot(px, py),
                pz / np.hypot(px, py),
            )
            centre = x + 1j * y - 1j * np.exp(1j * np.arctan2(py, px)) / omega
            phi, d0 = np.angle(1j * centre * omega), 1 / omega - np.sign(omega) * abs(centre)
            z0 = z - dip * np.angle(np.exp(1j * (phi - np.arctan2(py, px)))) / omega
            error = [
                state.D0 - d0,
                np.sin(state.phi - phi),
                state.omega - omega,
                state.Z0 - z0,
                state.tanLambda - dip,
            ]
            lower = np.zeros((6, 6))
            lower[np.tril_indices(6)] = state.covMatrix["values"].to_numpy()
            covariance = (lower + np.tril(lower, -1).T)[:5, :5]
            chi2.append(error @ np.linalg.solve(covariance, error))
    assert len(chi2) > 200 and np.median(chi2) == pytest.approx(4.35, abs=0.8)


def test_vertices_decays_and_jets_point_at_their_particles(silicon):
    event, ours = frames(silicon)[6], own(silicon).slice(6, 7)
    (vertex,), (decay,) = event.PrimaryVertices, event.Decays
    assert (vertex["type"], vertex.ndf, *xyz(vertex.position)) == (2, 11, 7, 8, 9)
    assert vertex.covMatrix["values"].to_list() == [14, 32, 77, 50, 122, 194]
    members = related(event, "PrimaryVertices", 0, "particles")
    assert [p.momentum.x for p in members] == pytest.approx(ours.tracks["perigee_px"][[2, 0, 1]])
    assert [p.PDG for p in members] == (-13 * ours.tracks["charge"][[2, 0, 1]]).tolist()
    assert (decay.PDG, decay.mass, event.DecayVertices[0]["type"]) == (3122, 15, 4)
    assert event["_Decays_decayVertex"].to_list() == [
        {"index": 0, "collectionID": collection_id("DecayVertices")}
    ]
    daughters = related(event, "DecayVertices", 0, "particles")
    assert [p.PDG for p in daughters] == [
        2212 if q > 0 else -211 for q in ours.tracks["charge"][[4, 3]]
    ]
    assert xyz(daughters[1].momentum).tolist() == [0, 1, 2]
    assert [t.chi2 for t in related(event, "Decays", 0, "tracks")] == pytest.approx(
        ours.tracks["chi2"][[4, 3]]
    )
    assert_jets_are_sums(event)


def assert_jets_are_sums(event):
    assert len(event.Jets) > 1
    for row, jet in enumerate(event.Jets):
        members = related(event, "Jets", row, "particles")
        assert sum(xyz(p.momentum) for p in members) == pytest.approx(xyz(jet.momentum), abs=1e-4)
        assert sum(p.energy for p in members) == pytest.approx(jet.energy)
        assert sum(p.charge for p in members) == jet.charge


def test_candidates_point_at_their_tracks_and_clusters(particles):
    (event,) = frames(particles.path)
    assert_jets_are_sums(event)
    assert len(event.ReconstructedParticles) == particles.n_candidates
    for row, particle in enumerate(event.ReconstructedParticles):
        tracks = listed(event, "ReconstructedParticles", row, "tracks")
        assert len(tracks) == abs(particle.charge)
        for pointer in tracks:
            assert (
                listed(event, "Tracks", pointer.index, "trackStates")[0].omega * particle.charge > 0
            )
        if particle.PDG == 22:
            place = xyz(related(event, "ReconstructedParticles", row, "clusters")[0].position)
            assert place @ xyz(particle.momentum) / particle.energy > 0.99 * np.linalg.norm(place)
    first = related(event, "Clusters", 0, "hits")
    clusters = own(particles.path).flow["clusters"]
    deposited = sum(clusters[f"energy_{part}"][0] for part in ("ecal", "hcal", "other"))
    assert sum(hit.energy for hit in first) == pytest.approx(deposited, rel=1e-5)


def test_a_wires_circle_touches_the_true_track(chamber):
    event, hits = frames(chamber.path)[0], chamber.to_arrow()["hits"][0].as_py()
    wires = [hit for hit in hits if hit["subdetector"] == "cdc"]
    assert len(event.WireHits) == len(wires) and len(event.TrackerHits) == len(hits) - len(wires)
    misses = []
    for theirs, ours in zip(event.WireHits, wires, strict=True):
        assert (theirs.cellID & 0xFFFF, theirs.cellID >> 16) == (ours["layer"], ours["wire"])
        if ours["track_id"] >= 0:
            stereo, phi = theirs.wireStereoAngle, theirs.wireAzimuthalAngle
            along = [np.sin(stereo) * np.sin(phi), -np.sin(stereo) * np.cos(phi), np.cos(stereo)]
            assert np.cos(phi - np.arctan2(theirs.position.y, theirs.position.x)) > 0.99
            offset = [ours[f"true_{k}"] for k in "xyz"] - xyz(theirs.position)
            misses.append(np.linalg.norm(np.cross(offset, along)) - theirs.distanceToWire)
    assert len(misses) > 50 and np.median(np.abs(misses)) < 0.15
    on_tracks = [related(event, "Tracks", row, "trackerHits") for row in range(len(event.Tracks))]
    assert {"du" in hit.fields for hit in on_tracks[0]} == {True, False}


def test_only_tracks_with_charges_have_a_dqdx(chamber, silicon):
    event, tracks = frames(chamber.path)[0], chamber.to_arrow()["tracks"][0].as_py()
    dedx = np.array([track["dedx"] for track in tracks], float)
    assert len(event.Tracks_dQdx) > 0
    assert event.Tracks_dQdx.dQdx.value.tolist() == pytest.approx(dedx[np.isfinite(dedx)])
    assert "Tracks_dQdx" not in frames(silicon).fields


def test_hitweave_reads_all_of_it_back(chamber, tmp_path):
    plain = hitweave.reconstruct(chamber, tmp_path / "plain.root", groups="truth")
    assert hitweave.evaluate(chamber).to_dict() == hitweave.evaluate(plain).to_dict()
    assert chamber.to_arrow().schema == plain.to_arrow().schema


def test_tracks_hits_and_vertices_come_back_from_podios_part_alone(silicon):
    theirs, ours = as_foreign(silicon), own(silicon)
    assert theirs.tracks.offsets.tolist() == ours.tracks.offsets.tolist()
    for name in {*theirs.tracks.columns} & {*ours.tracks.columns} - {"track_id", "mass", "ndf"}:
        np.testing.assert_allclose(
            theirs.tracks[name], ours.tracks[name], 1e-4, 1e-5 * ("cov" not in name), err_msg=name
        )
    np.testing.assert_array_equal(theirs.hits["z"], ours.hits["z"])
    np.testing.assert_allclose(theirs.hits["sigma_v"], 0.03)
    np.testing.assert_array_equal(theirs.hits["track_id"] + 1, ours.hits["track_id"].clip(0))
    assert theirs.track_hits.offsets.tolist() == ours.track_hits.offsets.tolist()
    for name in (*"xyz", "covariance", "chi2", "ndf"):
        np.testing.assert_array_equal(theirs.flow["vertices"][name], ours.flow["vertices"][name])
    assert theirs.flow["vertices.track_id"]["value"].tolist() == [2, 0, 1] * len(ours)


def test_wires_from_podios_part_give_the_same_tracks_without_a_description(chamber):
    events = as_foreign(chamber.path)
    groups = {
        "event_id": events.event_id[events.hits.group],
        **events.hits.only(["hit_id", "track_id"]).columns,
    }
    refitted = hitweave.reconstruct(
        to_arrow(events),
        detector="undescribed",
        field=1.5,
        groups=groups_file(chamber.path.parent, groups),
    )
    again, first = own(refitted.table).tracks, events.tracks
    long = events.track_hits.counts > 30
    assert long.sum() >= 5
    assert np.median(np.abs(again["q_over_pt"] / first["q_over_pt"] - 1)[long]) < 0.01


def groups_file(folder, columns):
    ak.to_parquet(ak.Array(columns), folder / "groups.parquet", extensionarray=False)
    return folder / "groups.parquet"


@pytest.mark.parametrize("form", ["ttree", "rntuple"])
def test_podios_own_samples_are_read(reference_data, form, caplog):
    """Track k has D0 = k/4, phi = k/8, omega = k/1024, Z0 = -k and tanLambda = k/2."""
    path, k = reference_data / f"edm4hep/podio-{form}.root", np.arange(5)
    events = own(hitweave.convert(path, field=2).table)
    tracks, vertices = events.tracks, events.flow["vertices"]
    assert tracks.counts.tolist() == vertices.counts.tolist() == [2, 0, 3]
    assert tracks["d0"].tolist() == (k / 4).tolist() and tracks["z"].tolist() == [2] * 5
    np.testing.assert_allclose(
        np.hypot(tracks["px"], tracks["py"])[1:], 0.599585 * 1.024 / k[1:], 1e-5
    )
    assert np.isnan(tracks["px"][0]) and tracks["charge"].tolist() == [0, 1, 1, 1, 1]
    assert tracks["perigee_covariance"][:, 1].tolist() == (k + 6 / 32).tolist()  # of D0 and Z0
    assert vertices["y"].tolist() == (k + 1).tolist() and vertices["covariance"][2, 5] == 2 + 4 / 32
    assert np.isnan(own(hitweave.convert(path).table).tracks["px"]).all()
    assert "states no field" in caplog.text
    with pytest.raises(InputError, match="no tracker hits"):
        hitweave.reconstruct(path, detector="cld", model="weave")


def test_only_an_earlier_output_is_replaced(chamber, reference_data, tmp_path):
    out = tmp_path / NAME
    shutil.copyfile(reference_data / "edm4hep/podio-rntuple.root", out)
    with pytest.raises(InputError, match="not a file that hitweave wrote"):
        hitweave.reconstruct(chamber, out, groups="truth")
    write_root(out, [chamber.to_arrow()], chamber.metadata)  # as release 0.1.0 did for this name
    assert hitweave.convert(out).n_tracks == chamber.n_tracks
    for n_events in (1, 0):
        hitweave.reconstruct(chamber, out, groups="truth", events=n_events)
        with uproot.open(out) as file:
            assert file["events"].num_entries == n_events and "podio_metadata" in file
    with pytest.raises(InputError, match="not an output of this command"):
        hitweave.simulate(out, events=1)


def test_a_detector_without_a_beam_axis_is_refused(tmp_path):
    with pytest.raises(InputError, match="field along it"):
        hitweave.simulate(tmp_path / NAME, detector="redvid", events=1)
    assert not [*tmp_path.iterdir()]
