import fastjet
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitweave.errors import InputError
from hitweave.events.collection import Collection, offsets_of
from hitweave.flow.jet_definition import JetDefinition
from hitweave.flow.jets import cluster, find_jets
from hitweave.flow.kinematics import cartesian, missing_momentum, polar


def sprays(rng, counts):
    n = sum(counts)
    axes = rng.normal(size=(4, 3))[rng.integers(4, size=n)] + 0.3 * rng.normal(size=(n, 3))
    momentum = axes * rng.lognormal(0, 1.2, (n, 1))
    energy = np.hypot(np.linalg.norm(momentum, axis=1), 0.14)
    return Collection(offsets_of(np.array(counts)), polar(np.column_stack([momentum, energy])))


def sequence_of(vectors, *definition):
    inputs = [fastjet.PseudoJet(*row) for row in vectors]
    for number, particle in enumerate(inputs):
        particle.set_user_index(number)
    # FastJet's own classes: the Python wrapper's definition insists on a radius.
    return fastjet.ClusterSequence(inputs, fastjet._swig.JetDefinition(*definition))


def assert_same(vectors, member_of, theirs):
    theirs = fastjet.sorted_by_pt(theirs)
    wanted = np.reshape([[j.px(), j.py(), j.pz(), j.e()] for j in theirs], (-1, 4))
    np.testing.assert_allclose(vectors, wanted, atol=1e-8)
    members = np.full(len(member_of), -1)
    for number, jet in enumerate(theirs):
        members[[particle.user_index() for particle in jet.constituents()]] = number
    np.testing.assert_array_equal(member_of, members)


@given(st.integers(0, 10**6), st.lists(st.integers(0, 120), min_size=1, max_size=3))
def test_jets_and_their_members_are_fastjets(seed, counts):
    particles = sprays(np.random.default_rng(seed), counts)
    jets, member_of = find_jets(particles)
    for event in range(len(counts)):
        vectors = cartesian(particles.slice(event, event + 1))
        sequence = sequence_of(vectors, fastjet.ee_genkt_algorithm, 0.4, -1.0)
        ours = cartesian(jets.slice(event, event + 1)), member_of[particles.group == event]
        assert_same(*ours, sequence.inclusive_jets(5.0))


def inclusive(sequence):
    return sequence.inclusive_jets()


def within_cuts(sequence):
    return [j for j in sequence.inclusive_jets(2.0) if abs(j.eta()) < 1.2 and j.e() > 4]


DURHAM = (fastjet.ee_kt_algorithm,)
DEFINITIONS = {
    "anti-kt": ((fastjet.antikt_algorithm, 0.4), inclusive),
    "anti-kt,radius=1.5": ((fastjet.antikt_algorithm, 1.5), inclusive),
    "anti-kt,min_pt=2,max_eta=1.2,min_energy=4": ((fastjet.antikt_algorithm, 0.4), within_cuts),
    "kt,radius=0.1": ((fastjet.kt_algorithm, 0.1), inclusive),
    "kt,radius=2.5": ((fastjet.kt_algorithm, 2.5), inclusive),
    "kt,radius=1,n_jets=3": ((fastjet.kt_algorithm, 1.0), lambda s: s.exclusive_jets_up_to(3)),
    "kt,radius=0.7,d_cut=9": ((fastjet.kt_algorithm, 0.7), lambda s: s.exclusive_jets(9.0)),
    "cambridge-aachen,radius=0.8": ((fastjet.cambridge_algorithm, 0.8), inclusive),
    "genkt,power=0.5,radius=0.6": ((fastjet.genkt_algorithm, 0.6, 0.5), inclusive),
    "genkt,power=-2": ((fastjet.genkt_algorithm, 0.4, -2.0), inclusive),
    "ee-anti-kt,radius=0.2": ((fastjet.ee_genkt_algorithm, 0.2, -1.0), inclusive),
    "ee-genkt,power=0,radius=1": ((fastjet.ee_genkt_algorithm, 1.0, 0.0), inclusive),
    "ee-genkt,power=0.5,radius=4": ((fastjet.ee_genkt_algorithm, 4.0, 0.5), inclusive),
    "ee-genkt,power=1,radius=1.1,n_jets=4": (
        (fastjet.ee_genkt_algorithm, 1.1, 1.0),
        lambda s: s.exclusive_jets_up_to(4),
    ),
    "durham,n_jets=2": (DURHAM, lambda s: s.exclusive_jets_up_to(2)),
    "durham,n_jets=6": (DURHAM, lambda s: s.exclusive_jets_up_to(6)),
    "durham,y_cut=0.002": (DURHAM, lambda s: s.exclusive_jets_ycut(0.002)),
    "durham,d_cut=25": (DURHAM, lambda s: s.exclusive_jets(25.0)),
}


@pytest.mark.parametrize("text", DEFINITIONS)
def test_each_algorithm_gives_fastjets_jets(text):
    rng, (definition, select) = np.random.default_rng(len(text)), DEFINITIONS[text]
    particles = sprays(rng, [1, 0, 2, 5, 17, 60, 200, 700])
    # A third are spread as in a hadron collision, out to beyond the last tiles.
    spread, eta = rng.random(len(particles)) < 1 / 3, rng.uniform(-7, 7, len(particles))
    eta = np.where(spread, eta, particles["eta"])
    energy = np.hypot(particles["pt"] * np.cosh(eta), 0.14)
    vectors = cartesian(particles.with_columns(eta=eta, energy=energy))
    jets, member_of = cluster(vectors, particles.offsets, JetDefinition.parse(text))
    for event in range(len(particles.counts)):
        rows = particles.group == event
        sequence = sequence_of(vectors[rows], *definition)
        assert_same(jets["vector"][jets.group == event], member_of[rows], select(sequence))


@pytest.mark.parametrize("text", ["anti-kt", "kt,radius=2.5", "durham,n_jets=2"])
def test_particles_along_the_beam_and_twice_over_are_clustered_and_a_nan_is_not(text):
    odd = [[0, 0, 7, 7], [1, 2, 3, 4], [1, 2, 3, 4], [0, 3, 4, 4.9], [np.nan, 1, 1, 2]]
    vectors = np.vstack([cartesian(sprays(np.random.default_rng(1), [30])), odd])
    jets, member_of = cluster(vectors, np.array([0, 35]), JetDefinition.parse(text))
    definition, select = DEFINITIONS[text]
    sequence = sequence_of(vectors[:-1], *definition)
    assert_same(jets["vector"], member_of, select(sequence))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("antikt", "one of anti-kt"),
        ("anti-kt,R=0.4", "are radius, n_jets"),
        ("anti-kt,0.4", "looks like"),
        ("anti-kt,radius=0", "positive"),
        ("anti-kt,radius=nan", "finite"),
        ("anti-kt,radius=1,radius=2", "twice"),
        ("anti-kt,n_jets=2", "softest"),
        ("genkt", "needs its power"),
        ("durham", "needs n_jets"),
        ("durham,n_jets=2,radius=1", "not 'radius'"),
        ("durham,n_jets=2.5", "whole number"),
        ("durham,n_jets=2,y_cut=0.1", "only one"),
    ],
)
def test_a_bad_definition_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        JetDefinition.parse(text)


def test_missing_momentum_balances_each_event_and_is_zero_for_none():
    rows = np.array([[3.0, 0, 2, 9], [0, 4, 10, 11]])
    missing = missing_momentum(Collection(np.array([0, 0, 2]), polar(rows)))
    assert cartesian(missing) == pytest.approx(np.array([[0, 0, 0, 0], [-3, -4, -12, 13]]))
