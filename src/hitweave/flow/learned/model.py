"""Run `flow` or `flow-set`, and turn the answer into candidates."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.flow import CLASSES
from hitweave.events.indexing import marked, pick
from hitweave.flow.encoding import decode_elementwise, decode_set
from hitweave.flow.kinematics import on_mass_shell
from hitweave.flow.learned.balance import balanced, remainders
from hitweave.flow.learned.domain import Domain, require_detector
from hitweave.flow.learned.graph import FEATURES, graph_of, slots_of, with_features
from hitweave.flow.learned.hit_graph import CHOICE_FEATURES, HIT_FEATURES, hit_graph_of
from hitweave.flow.learned.hits import TRACKER, hits_of
from hitweave.flow.learned.nodes import nodes_of
from hitweave.flow.learned.verify import verified
from hitweave.flow.track_origin import missed_tracks
from hitweave.formats.mlpf.classes import signed_class
from hitweave.models.card import Features
from hitweave.models.folder import Model

ELEMENTWISE, SET, NETWORK = "flow", "flow-set", "flow"
_HIT_NAMES = {"hits": HIT_FEATURES, "choice_edges": CHOICE_FEATURES}


class Predicted(NamedTuple):
    candidates: Collection  # with the node that was the `seed` of each
    node_owner: Array  # rows of `candidates`, or -1
    hit_owner: Array


class LearnedFlow:
    def __init__(self, model: Model, detector: Detector) -> None:
        self.model, self.detector, self.domain = model, detector, Domain.of(model)
        features_of(model)
        require_detector(model, self.domain.detectors, detector)

    def __call__(self, events: Events, inputs: str) -> Events:
        """Add `candidates`, from helices and clusters of the kind that `inputs` names."""
        if inputs not in self.domain.inputs:
            raise InputError(
                f"The model {self.model.folder} was trained on {' and '.join(self.domain.inputs)},"
                f" so it cannot take {inputs}."
            )
        nodes = nodes_of(events, self.detector, inputs)
        hits = hits_of(events, nodes, self.detector, inputs)
        candidates, owner, hit_owner = predict(self.model, self.domain, nodes, hits)
        seed = candidates["seed"]
        helices, clusters = events.flow["helices"], events.flow["clusters"]
        # The ids of tracks and of clusters, with -1 for a node of the other kind.
        ids = {}
        for name, rows, own in (
            ("track_id", helices, nodes["is_track"]),
            ("cluster_id", clusters, ~nodes["is_track"]),
        ):
            ids[name] = np.full(len(nodes), -1)
            ids[name][own] = rows[name][nodes["row"][own]]
        # A track's leading cluster is its largest, and nodes run by falling energy.
        behind = np.flatnonzero((owner >= 0) & ~nodes["is_track"])
        leading, first = np.unique(owner[behind], return_index=True)
        cluster_id = ids["cluster_id"][seed]
        cluster_id[leading] = np.where(
            cluster_id[leading] < 0, ids["cluster_id"][behind[first]], cluster_id[leading]
        )
        candidate = np.full(len(clusters), -1)
        candidate[nodes["row"][behind]] = candidates.place[owner[behind]]
        kept = candidates.only([name for name in candidates.columns if name != "seed"])
        if inputs == "hits":
            cells, place = events.flow["cells"], pick(candidates.place, hit_owner, -1)
            is_cell, of_cell = hits["part"] != TRACKER, np.full(len(cells), -1)
            of_cell[(cells.offsets[hits.group] + hits["row"])[is_cell]] = place[is_cell]
            events = events.with_flow(cells=cells.with_columns(candidate=of_cell))
        return events.with_flow(
            candidates=kept.with_columns(track_id=ids["track_id"][seed], cluster_id=cluster_id),
            clusters=clusters.with_columns(candidate=candidate),
        )


def features_of(model: Model) -> Features:
    """The model's own, which may be fewer than this version computes."""
    network = model.card.networks.get(NETWORK)
    names = network.features.names if network else {}
    known = {k: tuple(n for n in names.get(k, ()) if n in own) for k, own in FEATURES.names.items()}
    features = FEATURES.model_copy(update={"names": known})
    features = with_hit_features(features) if "hits" in names else features
    model.require({NETWORK: features}, None)
    return features


def with_hit_features(features: Features) -> Features:
    return features.model_copy(update={"names": features.names | _HIT_NAMES})


def network_inputs(
    nodes: Collection, hits: Collection, kind: str, features: Features
) -> dict[str, Array]:
    inputs = with_features(graph_of(nodes), features)._asdict()
    if "hits" in features.names:
        inputs |= hit_graph_of(hits, nodes, inputs["near"])._asdict()
    return inputs | ({"slots": slots_of(nodes)} if kind == SET else {})


def predict(model: Model, domain: Domain, nodes: Collection, hits: Collection) -> Predicted:
    inputs = network_inputs(nodes, hits, model.card.kind, model.card.networks[NETWORK].features)
    slots = inputs.get("slots", np.arange(len(nodes)))
    presence, classes, flipped, pileup, momentum, grouping, *of_hits = _run(model, inputs)
    probability = expit(presence.astype(np.float64))
    kept = probability > model.card.networks[NETWORK].thresholds["presence"]
    missed = missed_tracks(nodes, marked(slots[kept], len(nodes)) & nodes["is_track"])
    probability[missed] = 1.0  # a track's only slot has the track's row
    taken = np.union1d(np.flatnonzero(kept), missed)
    taken = taken[np.argsort(slots[taken], kind="stable")]
    seed, momentum = slots[taken], momentum[taken].astype(np.float64)
    kinematics = (
        decode_set(momentum)
        if model.card.kind == SET
        else decode_elementwise(momentum, nodes["pt"][seed], nodes["p"][seed])
    )
    pdg = np.array(CLASSES[1:])[classes[taken].argmax(axis=1)]
    charge = (nodes["sign"][seed] * np.where(flipped[taken] > 0, -1, 1)).astype(np.int8)
    of_slots = {"probability": probability}
    if domain.pileup:
        of_slots["pileup"] = expit(pileup.astype(np.float64))
    columns = {"pdg": pdg, "charge": charge, **kinematics, "seed": seed}
    columns |= {name: values[taken] for name, values in of_slots.items()}
    counts = np.bincount(nodes.group[seed], minlength=len(nodes.counts))
    owner = _owners(seed, inputs["near"], grouping[: len(nodes)])
    found, owner = verified(Collection(offsets_of(counts), columns), kept[taken], nodes, owner)
    found = on_mass_shell(found.with_columns(pdg=signed_class(found["pdg"], found["charge"])))
    if not (of_hits and len(hits)):  # a model of an earlier release, or tracks and clusters
        return Predicted(found, owner, owner[nodes.offsets[hits.group] + hits["node"]])
    untracked, membership = of_hits
    expected = untracked * nodes["p"]
    shared = balanced(found, nodes, expected)
    more = remainders(found, shared, nodes, expected)
    more = more.with_columns(**{name: values[more["seed"]] for name, values in of_slots.items()})
    found, owner = _with_more(shared, more, owner)
    choices, membership = inputs["choices"][: len(hits)], membership[: len(hits)]
    return Predicted(found, owner, _hit_owners(owner[choices], membership))


def _with_more(found: Collection, more: Collection, owner: Array) -> tuple[Collection, Array]:
    """Each event's list goes on with `more`, which take their seeds unless those have an owner."""
    places = found.offsets[1:][more.group]
    columns = {k: np.insert(values, places, more[k]) for k, values in found.columns.items()}
    owner = pick(np.arange(len(found)) + more.offsets[found.group], owner, -1)
    seed = more["seed"]
    owner[seed] = np.where(owner[seed] < 0, places + np.arange(len(more)), owner[seed])
    return Collection(found.offsets + more.offsets, columns), owner


def _hit_owners(offered: Array, membership: Array) -> Array:
    """The likeliest of the candidates that each hit is `offered`. Nodes of one candidate add up."""
    offered = np.concatenate([np.full((1, len(offered)), -1), offered.T])
    odds = softmax(np.ascontiguousarray(membership.T), axis=0)
    total = np.stack([(odds * (offered == one)).sum(axis=0) for one in offered])
    return np.asarray(offered[total.argmax(axis=0), np.arange(offered.shape[1])])


def _run(model: Model, inputs: dict[str, Array]) -> list[Array]:
    session = model.sessions[NETWORK]
    if not len(inputs["nodes"]):
        return [np.zeros((0, *out.shape[1:]), np.float32) for out in session.get_outputs()]
    outputs = model.run(NETWORK, **inputs)
    if not all(np.isfinite(values).all() for values in outputs):
        raise InputError(f"The model {model.folder} gave a value that is not finite.")
    return outputs


def _owners(seed: Array, near: Array, grouping: Array) -> Array:
    """A node that seeds a candidate is its own. Any other joins its likeliest neighbour's."""
    own = np.full(len(near), -1)
    seeding, first = np.unique(seed, return_index=True)
    own[seeding] = first
    choices = np.column_stack([np.full(len(near), -1), own[near]])
    grouping[:, 1:][choices[:, 1:] < 0] = -np.inf
    return np.where(own >= 0, own, choices[np.arange(len(near)), grouping.argmax(axis=1)])
