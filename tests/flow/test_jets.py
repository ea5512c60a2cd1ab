import fastjet
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitweave.events.collection import Collection, offsets_of
from hitweave.flow.jets import find_jets
from hitweave.flow.kinematics import cartesian, missing_momentum, polar


def sprays(rng, counts):
    n = sum(counts)
    axes = rng.normal(size=(4, 3))[rng.integers(4, size=n)] + 0.3 * rng.normal(size=(n, 3))
    momentum = axes * rng.lognormal(0, 1.2, (n, 1))
    energy = np.hypot(np.linalg.norm(momentum, axis=1), 0.14)
    return Collection(offsets_of(np.array(counts)), polar(np.column_stack([momentum, energy])))


@given(st.integers(0, 10**6), st.lists(st.integers(0, 120), min_size=1, max_size=3))
def test_jets_and_their_members_are_fastjets(seed, counts):
    particles = sprays(np.random.default_rng(seed), counts)
    jets, member_of = find_jets(particles)
    definition = fastjet.JetDefinition(fastjet.ee_genkt_algorithm, 0.4, -1.0)
    for event in range(len(counts)):
        inputs = [fastjet.PseudoJet(*row) for row in cartesian(particles.slice(event, event + 1))]
        for number, particle in enumerate(inputs):
            particle.set_user_index(number)
        sequence = fastjet.ClusterSequence(inputs, definition) if inputs else None
        theirs = fastjet.sorted_by_pt(sequence.inclusive_jets(5.0)) if inputs else []
        wanted = np.reshape([[j.px(), j.py(), j.pz(), j.e()] for j in theirs], (-1, 4))
        np.testing.assert_allclose(cartesian(jets.slice(event, event + 1)), wanted, atol=1e-8)
        members = np.full(counts[event], -1)
        for number, jet in enumerate(theirs):
            members[[particle.user_index() for particle in jet.constituents()]] = number
        np.testing.assert_array_equal(member_of[particles.group == event], members)


def test_missing_momentum_balances_each_event_and_is_zero_for_none():
    rows = np.array([[3.0, 0, 2, 9], [0, 4, 10, 11]])
    missing = missing_momentum(Collection(np.array([0, 0, 2]), polar(rows)))
    assert cartesian(missing) == pytest.approx(np.array([[0, 0, 0, 0], [-3, -4, -12, 13]]))
