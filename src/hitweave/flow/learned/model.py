"""Run `flow` or `flow-set`, and turn the answer into candidates."""

import numpy as np
from scipy.special import expit

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.flow import CLASSES
from hitweave.events.indexing import marked
from hitweave.flow.encoding import decode_elementwise, decode_set
from hitweave.flow.kinematics import on_mass_shell
from hitweave.flow.learned.domain import Domain, require_detector
from hitweave.flow.learned.graph import FEATURES, graph_of, slots_of, with_features
from hitweave.flow.learned.nodes import nodes_of
from hitweave.flow.learned.verify import verified
from hitweave.flow.track_origin import missed_tracks
from hitweave.formats.mlpf.classes import signed_class
from hitweave.models.card import Features
from hitweave.models.folder import Model

ELEMENTWISE, SET, NETWORK = "flow", "flow-set", "flow"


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
        candidates, owner = predict(self.model, self.domain, nodes)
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
    model.require({NETWORK: features}, None)
    return features


def network_inputs(nodes: Collection, kind: str, features: Features) -> dict[str, Array]:
    graph = with_features(graph_of(nodes), features)
    return graph._asdict() | ({"slots": slots_of(nodes)} if kind == SET else {})


def predict(model: Model, domain: Domain, nodes: Collection) -> tuple[Collection, Array]:
    """The candidates, with the node that seeded each; and each node's candidate, or -1."""
    inputs = network_inputs(nodes, model.card.kind, model.card.networks[NETWORK].features)
    slots = inputs.get("slots", np.arange(len(nodes)))
    presence, classes, flipped, pileup, momentum, grouping = _run(model, inputs)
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
    columns = {"pdg": pdg, "charge": charge, **kinematics, "seed": seed}
    columns["probability"] = probability[taken]
    if domain.pileup:
        columns["pileup"] = expit(pileup[taken].astype(np.float64))
    counts = np.bincount(nodes.group[seed], minlength=len(nodes.counts))
    owner = _owners(seed, inputs["near"], grouping[: len(nodes)])
    found, owner = verified(Collection(offsets_of(counts), columns), kept[taken], nodes, owner)
    return on_mass_shell(found.with_columns(pdg=signed_class(found["pdg"], found["charge"]))), owner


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
