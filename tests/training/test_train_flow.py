from itertools import pairwise, permutations

import numpy as np
import pytest
from scipy.special import log_expit, log_softmax

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.flow.encoding import encode_set
from hitweave.flow.learned.nodes import nodes_of
from hitweave.models.folder import load_model, read_card
from hitweave.pipeline.simulated import completed
from hitweave.simulation.simulate import simulate_events
from hitweave.training.flow.check import holding_out
from hitweave.training.flow.labels import labelled
from hitweave.training.flow.matching import hungarian
from hitweave.training.flow.samples import Sample


def test_fine_tuning_on_mlpf_data_gives_a_model_for_that_representation_alone(tmp_path):
    events = hitweave.simulate(tmp_path / "events.parquet", detector="cld", events=24, seed=3)
    data = tmp_path / "cld_edm_qq_pf"
    hitweave.convert(events, data, format="tfds")
    folder = hitweave.train("flow-set", tmp_path / "m", steps=10, data=data, start_from="flow")
    entry = read_card(folder).networks["flow"]
    *earlier, run = entry.training
    assert tuple(earlier) == load_model("flow").card.networks["flow"].training
    assert run.steps == 10 and "--from flow" in run.command
    assert entry.figures["reconstructed from objects: efficiency"] > 0.7

    result = hitweave.reconstruct(events, model=folder)
    assert hitweave.evaluate(result).candidates.particles.f1.value > 0.8
    # No target of that file is pile-up, so the model must not claim to know any.
    assert "pileup" not in result.to_awkward().candidates.fields
    with pytest.raises(InputError, match="trained on objects, so it cannot take hits"):
        hitweave.reconstruct(events, model=folder, flow_inputs="hits")


@pytest.mark.parametrize(("sizes", "held"), [([1], 0), ([2], 1), ([1] * 9, 2), ([7, 90, 30], 24)])
def test_no_event_is_both_trained_on_and_held_out(sizes, held):
    n, held_out = sum(sizes), []
    events = Events("", np.arange(n), np.zeros(n), Collection.empty(n, {}))
    batches = [events.slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]))]
    used = list(holding_out(batches, held_out))
    assert sum(map(len, held_out)) == held
    assert sorted(k for part in used + held_out for k in part.event_id) == list(range(n))


def test_labels_from_cells_agree_with_the_targets_own():
    cld = load_detector("cld")
    events = completed(simulate_events(cld, "jets", events=range(6), seed=2), cld, 2, False)
    hits = events.hits.with_columns(track_id=np.full(len(events.hits), -1))
    nodes = nodes_of(events, cld, "objects")
    given = labelled(nodes, events, "objects")
    derived = labelled(nodes, type(events)(**vars(events) | {"hits": hits}), "chain")
    neutral = given["representative"] & ~nodes["is_track"]
    assert neutral.sum() > 50
    same = derived["representative"] & (derived["target"] == given["target"])
    assert same[neutral].mean() > 0.85


def test_the_matching_has_the_least_cost_of_all():
    rng, n, m = np.random.default_rng(0), 6, 4

    def momenta(k):
        pt, eta, phi = rng.uniform(1, 1.8, k), *rng.uniform(-0.06, 0.06, (2, k))
        return {"pt": pt, "eta": eta, "phi": phi + np.pi, "energy": pt}

    found, true = momenta(n), momenta(m)
    loose = {
        "target": np.full(n, -1),
        **dict.fromkeys(("is_track", "representative"), np.zeros(n, bool)),
    }
    targets = Collection(np.array([0, m]), true | {"pdg": np.array([22, 130, 22, 22])})
    presence, classes = rng.normal(size=n), rng.normal(size=(n, 5))

    def cost(slots):
        angle = np.hypot(*(found[k][slots] - true[k] for k in ("eta", "phi")))
        belief = log_expit(presence[slots]) + log_softmax(classes, 1)[slots, [2, 1, 2, 2]]
        return (angle / 0.1 + abs(np.log2(found["pt"][slots] / true["pt"])) - belief).sum()

    best = min(map(list, permutations(range(n), m)), key=cost)
    sample = Sample(Collection(np.array([0, n]), loose), targets, *2 * [Collection.empty(1, {})])
    matched = hungarian(sample, np.arange(n), presence, classes, encode_set(found))
    assert matched[best].tolist() == list(range(m)) and (matched >= 0).sum() == m
