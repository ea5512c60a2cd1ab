"""Particle flow's figures, on events built by hand."""

import json
import math
import pickle
from itertools import permutations

import numpy as np
import pytest
from pytest import approx

from hitweave.errors import InputError
from hitweave.evaluation.flow import FlowTally, evaluate_flow
from hitweave.evaluation.pairing import match_jets, match_particles
from hitweave.evaluation.spreads import Spread
from hitweave.events.collection import Collection, offsets_of
from hitweave.events.events import Events


def rows(*events, **more):
    """Massless particles, each (pt, eta, phi, pdg, charge)."""
    pt, eta, phi, pdg, charge = np.reshape([p for event in events for p in event], (-1, 5)).T
    columns = {"pt": pt, "eta": eta, "phi": phi, "energy": pt * np.cosh(eta)}
    columns |= {"pdg": pdg.astype(int), "charge": charge} | {k: np.array(more[k]) for k in more}
    return Collection(offsets_of([len(event) for event in events]), columns)


def batch(**flow):
    n = len(next(iter(flow.values())).counts)
    return Events("made", np.arange(n), np.zeros(n), Collection.empty(n, {}), flow=flow)


def test_matches_overall_and_by_class():
    targets = [
        (10, 0, 3.13, 211, 1),
        (2, 1, 0, 211, -1),
        (3, -1, 1, 22, 0),
        (4, 0, -1, 130, 0),
        (20, 2, 2, 13, -1),
    ]
    found = [
        (14.9, 0, -3.13, 211, 1),  # across the seam in phi, and just within 50%
        (2, 1.05, 0.05, 211, 1),  # the wrong charge
        (3, -1, 1, 2112, 0),  # the wrong class
        (4, 0.08, -1.08, 130, 0),  # too far
        (30.1, 2, 2, 13, -1),  # too hard
        (1, -2, -2, 22, 0),
    ]
    evaluation = evaluate_flow([batch(candidates=rows(found), targets=rows(targets))])
    figures, pions = evaluation.candidates, evaluation.candidates.classes["charged hadron"]
    assert evaluation.reference is None
    assert (figures.particles.efficiency.value, figures.particles.fakes.value) == (3 / 5, 3 / 6)
    assert figures.particles.f1.value == approx(6 / 11)
    assert (figures.right_class.value, figures.right_charge.value) == (2 / 3, 1 / 2)
    assert (pions.f1.value, pions.pt_error.value) == (1, approx(0.49, rel=0.012))
    assert [(c.efficiency.total, c.fakes.count, c.f1.value) for c in figures.classes.values()] == [
        (2, 0, 1),
        (1, 2, 0),
        (1, 1, 0),
        (0, 0, None),
        (1, 1, 0),
    ]
    assert {b.low: b.figures.efficiency.total for b in pions.by_energy if b.figures.f1.value} == {
        2: 1,
        10: 1,
    }
    assert figures.pileup_found.total == figures.gen_jets.matched.total == 0
    json.dumps(evaluation.to_dict(), allow_nan=False)


def test_the_assignment_is_the_cheapest_of_all():
    rng = np.random.default_rng(0)
    events = [
        [rng.uniform((1, 0, 0, 22, 0), (2, 0.25, 0.25, 22, 0), (n, 5)) for n in (4, 5)]
        for _ in range(20)
    ]
    expected = set()
    for k, (ours, theirs) in enumerate(events):
        dr = np.linalg.norm(ours[:, None, 1:3] - theirs[:, 1:3], axis=2)
        ratio = ours[:, None, 0] / theirs[:, 0]
        cost = (dr / 0.1) ** 2 + (np.log(ratio) / math.log(2)) ** 2
        best = min(permutations(range(5), 4), key=lambda order: cost[range(4), order].sum())
        good = (dr < 0.1) & (np.abs(ratio - 1) < 0.5)
        expected |= {(4 * k + i, 5 * k + j) for i, j in enumerate(best) if good[i, j]}
    found = match_particles(*(rows(*side) for side in zip(*events, strict=True)))
    assert set(zip(*found, strict=True)) == expected and 10 < len(expected) < 70


def test_a_fake_and_a_loss_spoil_the_pairs_between_them_unless_the_cuts_come_first():
    chain = [(5, 0.15 * k, 0, 211, (-1) ** k) for k in range(4)]
    events = batch(candidates=rows(chain[1:]), targets=rows(chain[:-1]))
    figures = evaluate_flow([events]).candidates
    assert (figures.particles.f1.value, figures.cuts_first.f1.value) == (0, approx(2 / 3))
    assert (figures.cuts_first.right_charge.count, figures.cuts_first.right_class.total) == (2, 2)


def test_a_jet_matches_once_and_within_its_event():
    true = rows([(9, 0, 0, 0, 0), (9, 0.05, 0, 0, 0), (9, 1, 1, 0, 0)], [(9, 1, 1, 0, 0)], [])
    found = rows([(9, 1, 1.11, 0, 0), (9, 0.04, 0, 0, 0)], [], [(9, 1, 1, 0, 0)])
    assert match_jets(found, true).tolist() == [-1, 1, -1, -1]


def scaled_pairs():
    """Back-to-back photons of 20 GeV, one of which is seen from 0.9 to 1.1 times as hard."""
    scales = np.linspace(0.9, 1.1, 101)
    true = rows(*[[(20, 0, 0, 22, 0), (20, 0, math.pi, 22, 0)]] * len(scales))
    found = rows(*([(20 * s, 0, 0, 22, 0), (20, 0, math.pi, 22, 0)] for s in scales))
    first = true.take(np.arange(0, len(true), 2))
    met = Collection(np.arange(102), {"pt": np.full(101, 3.0)})
    return batch(
        candidates=found,
        reference=true,
        targets=true,
        gen_jets=first,
        target_jets=true,
        gen_met=met,
    )


def test_jets_and_sums():
    evaluation = evaluate_flow([scaled_pairs()])
    figures, jets = evaluation.candidates, evaluation.candidates.gen_jets
    spread = jets.response
    assert (spread.median, spread.iqr, spread.resolution) == approx((1, 0.1, 0.1), rel=1e-5)
    assert spread.median_error == approx(0.2 * 0.5 / 101**0.5, rel=1e-4)  # a uniform density's
    assert (jets.matched.value, jets.unmatched.value, sum(jets.histogram.counts)) == (1, 0.5, 101)
    assert [cell.low for cell in jets.by_pt if cell.figures.total] == [20]
    assert figures.target_jets.response.total == 202
    assert figures.visible_energy.spread.iqr == approx(0.05, rel=1e-5)
    assert figures.visible_mass.spread.iqr == approx(1.05**0.5 - 0.95**0.5, rel=1e-5)
    assert figures.missing_momentum.spread.median == approx(1, rel=1e-5)
    assert figures.missing_pt.spread.median == approx(1 - 3, rel=1e-5)
    assert evaluation.reference.gen_jets.response.iqr == approx(0, abs=1e-6)
    assert evaluation.to_arrow()["side"].to_pylist() == ["candidates", "reference"]


def test_merged_tallies_give_the_same_figures():
    events, merged = scaled_pairs(), FlowTally()
    for start, stop in ((60, 101), (0, 7), (7, 7), (7, 60)):
        part = FlowTally()
        part.add(events.slice(start, stop))
        merged.merge(pickle.loads(pickle.dumps(part)))
    assert merged.evaluation() == evaluate_flow([events])


def test_the_errors_of_a_spread_are_its_scatter():
    samples = np.random.default_rng(1).laplace(2, 0.1, (400, 1000))
    spreads = [Spread.of(sample) for sample in samples]
    for name in ("median", "iqr", "resolution"):
        errors = [getattr(spread, f"{name}_error") for spread in spreads]
        assert np.mean(errors) == approx(np.std([getattr(s, name) for s in spreads]), rel=0.12)


def test_pileup_is_graded_and_left_out_of_the_sums():
    particles = [(10, 0, 0, 22, 0), (8, 0, 1, 22, 0), (6, 0, 2, 22, 0), (7, 0, 3, 22, 0)]
    targets = rows(particles, ispu=[0, 0, 1, 1.0])
    found = rows(particles, pileup=[0.1, 0.5, 0.9, 0.2])
    evaluation = evaluate_flow(
        [batch(candidates=found, reference=rows(particles), targets=targets)]
    )
    figures = evaluation.candidates
    assert (figures.pileup_found.value, figures.pileup_lost.value) == (0.5, 0)
    assert figures.particles.f1.value == 1
    assert figures.visible_energy.spread.median == approx(25 / 18)
    assert evaluation.reference.visible_energy.spread.median == approx(31 / 18)
    assert evaluation.reference.pileup_found.value is None


def test_empty_events_and_bad_input():
    one, none = [(10, 0, 0, 22, 0)], rows([], [], [])
    events = batch(reference=rows([], one, []), targets=rows(one, [], []), gen_jets=none)
    figures = evaluate_flow([events]).reference
    assert (figures.particles.f1.value, figures.gen_jets.unmatched.value) == (0, 1)
    assert (figures.visible_energy.spread.median, figures.visible_mass.spread.total) == (0, 0)
    assert evaluate_flow([]).sides == {}
    for flow, words in (
        ({"candidates": none}, "no truth"),
        ({"targets": none}, "reconstruct it first"),
        (
            {"targets": none, "candidates": rows([], [(1, np.nan, 0, 22, 0)], [])},
            "event 1: the eta",
        ),
    ):
        with pytest.raises(InputError, match=words):
            evaluate_flow([batch(**flow)])
