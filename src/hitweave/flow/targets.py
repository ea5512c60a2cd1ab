"""The particles that particle flow should find, and the elements that stand for them.

These are MLPF's rules, with one exception: see `families.tracked_descendants`.
"""

from dataclasses import replace

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.flow import RAW_TRUTH, STORED
from hitweave.events.indexing import marked, pick, rows_at
from hitweave.flow.contributions import Contributions
from hitweave.flow.families import (
    NOTHING,
    TRACK_WEIGHT,
    Lineage,
    stable_particles,
    surrogates,
    tracked_descendants,
    without_descendants,
)
from hitweave.flow.jets import find_jets, is_pileup, jets_without_pileup
from hitweave.flow.kinematics import missing_momentum, polar
from hitweave.formats.mlpf.classes import particle_class
from hitweave.formats.rows import find_rows

VISIBLE_FRACTION = 0.1  # of a particle's energy, deposited
VISIBLE_DEPOSIT = 0.5  # GeV, for a charged particle: a muon leaves no more at any energy
ENDED = 0x0F000000  # the simulator's status bits for where a particle ended; none: never simulated
# With no tracks in the file, a charged particle counts as tracked from this pT, hits and layers on.
TRACKED_PT, TRACKED_HITS, TRACKED_LAYERS = 0.1, 4, 3
_USUAL_DEPOSIT = 3e-5  # GeV in a tracker hit, where the input gives none


def with_targets(events: Events) -> Events:
    """Targets, their jets and the elements' labels in place of the raw truth."""
    flow = {k: Collection.empty(len(events), v) for k, v in (STORED | RAW_TRUTH).items()}
    flow |= events.flow
    generated, cells, clusters = flow["generated"], flow["cells"], flow["clusters"]
    start, n = generated.offsets[flow["lineage"].group], len(generated)
    lineage = Lineage(start + flow["lineage"]["parent"], start + flow["lineage"]["child"])
    momenta = np.stack([generated[name] for name in ("px", "py", "pz")], axis=1)
    whole = np.column_stack([momenta, np.sqrt((momenta**2).sum(1) + generated["mass"] ** 2)])
    own_hits = _deposits(events.hits, flow)
    has_tracks = "helices" in events.flow
    own_tracks = _track_contributions(flow) if has_tracks else _ideal_tracks(events.hits, flow)

    stable = stable_particles(generated)
    stand_ins = surrogates(stable, lineage, own_hits.totals() > 0)
    root = lineage.heads(stable | stand_ins)
    parted = tracked_descendants(root, lineage, own_tracks, whole[:, 3])
    is_parted, is_rest = marked(parted, n), marked(root[parted], n)
    head = lineage.heads(stable | stand_ins | is_parted)
    vectors = without_descendants(whole, parted, root[parted])

    hits, tracks = own_hits.credited_to(head), own_tracks.credited_to(head)
    deposit, charged = hits.totals(), generated["charge"] != 0
    accepted = (deposit > VISIBLE_FRACTION * whole[:, 3]) | (charged & (deposit > VISIBLE_DEPOSIT))
    accepted = np.where(
        is_rest, vectors[:, 3] >= NOTHING, accepted | (tracks.largest() >= TRACK_WEIGHT)
    )
    hits, tracks = hits.where(accepted[hits.particle]), tracks.where(accepted[tracks.particle])
    cluster_of = find_rows(cells.group, cells["cluster_id"], clusters.group, clusters["cluster_id"])
    cluster_of = np.concatenate([np.full(len(events.hits), -1), cluster_of])
    showers = hits.gathered(cluster_of, len(clusters))
    # An ancestor's remainder that finds no place of its own keeps one among its descendants'.
    lent = hits.where(is_parted[hits.particle]).credited_to(root)

    order = np.flatnonzero(accepted)
    order = order[np.argsort(-vectors[order, 3], kind="stable")]
    on_track = _owners(order, _own(tracks, own_tracks, root), first=is_parted)
    tracked = marked(on_track, n)
    on_cluster = _owners(order[~tracked[order]], showers, lent.gathered(cluster_of, len(clusters)))
    kept = tracked | marked(on_cluster, n)
    on_hit = _owners(order, hits, lent)
    if "clusters" in events.flow:
        host = pick(on_cluster, showers.favourites(), -1)
        guests = np.flatnonzero(accepted & ~kept & (host >= 0))
        np.add.at(vectors, host[guests], vectors[guests])
        in_calorimeter = showers
    else:  # nothing is known to overlap
        kept |= marked(on_hit, n)
        in_calorimeter = hits.where(hits.element >= len(events.hits))

    # Without tracks to say which particles were measured as charged, each keeps its own class.
    as_charged = tracked if has_tracks else charged
    rows = np.flatnonzero(kept)
    targets = generated.only(["generator_status", "simulator_status"]).take(rows)
    targets = targets.with_columns(
        particle_number=targets.place + 1,
        pdg=particle_class(generated["pdg"], as_charged)[rows],
        charge=np.where(as_charged, generated["charge"], 0.0)[rows],
        **polar(vectors[rows]),
        ispu=generated["ispu"][root[rows]],
        track_weight=tracks.largest()[rows],
        cluster_weight=in_calorimeter.totals()[rows],
    )
    number = np.zeros(n + 1, np.int64)
    number[rows] = targets["particle_number"]
    on_hits, cut = _labels(number, on_hit, hits), len(events.hits)
    labels = {
        "cells": {name: values[cut:] for name, values in on_hits.items()},
        "helices": _labels(number, on_track, tracks),
        "clusters": _labels(number, on_cluster, showers),
    }
    made = {k: v.with_columns(**labels.get(k, {})) for k, v in events.flow.items()}
    simulated = (stable & (generated["simulator_status"] & ENDED != 0)) | stand_ins
    made |= _with_jets(targets) | _true_sums(generated, whole, simulated)
    return replace(
        events,
        hits=events.hits.with_columns(**{name: values[:cut] for name, values in on_hits.items()}),
        flow={name: rows for name, rows in made.items() if name not in RAW_TRUTH},
    )


def _linked(
    links: Collection, generated: Collection, elements: Collection, key: str
) -> list[Array]:
    """The rows that the links name, or -1."""
    particle = rows_at(generated, links.group, links["particle"])
    element = find_rows(links.group, links[key], elements.group, elements[key])
    return [particle, element]


def _deposits(hits: Collection, flow: dict[str, Collection]) -> Contributions:
    """In GeV. The elements are the tracker's hits, then the cells."""
    generated, cells = flow["generated"], flow["cells"]
    tracked, hit = _linked(flow["hit_links"], generated, hits, "hit_id")
    showering, cell = _linked(flow["cell_links"], generated, cells, "cell_id")
    weight = flow["cell_links"]["weight"]
    total = np.bincount(cell + 1, weight, len(cells) + 1)[cell + 1]
    fraction = np.divide(weight, total, out=np.zeros(len(weight)), where=total > 0)
    in_tracker = pick(hits.columns.get("energy", np.full(len(hits), _USUAL_DEPOSIT)), hit, 0.0)
    return Contributions.summed(
        np.concatenate([tracked, showering]),
        np.concatenate([hit, cell + len(hits)]),
        np.concatenate([in_tracker, fraction * pick(cells["energy"], cell, 0.0)]),
        (len(generated), len(hits) + len(cells)),
    )


def _track_contributions(flow: dict[str, Collection]) -> Contributions:
    links, generated, helices = flow["track_links"], flow["generated"], flow["helices"]
    particle, track = _linked(links, generated, helices, "track_id")
    return Contributions.summed(particle, track, links["weight"], (len(generated), len(helices)))


def _ideal_tracks(hits: Collection, flow: dict[str, Collection]) -> Contributions:
    """A perfect track for each particle that left enough hits itself, with the particle's row."""
    generated, n = flow["generated"], len(flow["generated"])
    particle, hit = _linked(flow["hit_links"], generated, hits, "hit_id")
    direct = (particle >= 0) & (hit >= 0)
    if "particle_id" in hits:  # any other hit is of a secondary that the simulation did not keep
        direct &= pick(hits["particle_id"], hit, 0) > 0
    particle, layer = particle[direct], hits.columns.get("layer", hits.place)[hit[direct]]
    n_layers = np.bincount(np.unique([particle, layer], axis=1)[0], minlength=n)
    seen = (np.bincount(particle, minlength=n) >= TRACKED_HITS) & (n_layers >= TRACKED_LAYERS)
    stiff = np.hypot(generated["px"], generated["py"]) > TRACKED_PT
    rows = np.flatnonzero(seen & stiff & (generated["charge"] != 0))
    return Contributions(rows, rows, np.ones(len(rows)), (n, n))


def _own(tracks: Contributions, direct: Contributions, root: Array) -> Contributions:
    """The tracks that may stand for a particle: it left hits there, and no relative leads them."""
    width, leader = direct.shape[1], direct.leaders()[tracks.element]
    made = np.isin(
        tracks.particle * width + tracks.element, direct.particle * width + direct.element
    )
    return tracks.where(
        made & ((leader == tracks.particle) | (root[leader] != root[tracks.particle]))
    )


def _owners(
    order: Array,
    own: Contributions,
    fallback: Contributions | None = None,
    first: Array | None = None,
) -> Array:
    """The particle that each element stands for, or -1."""
    owner = np.full(own.shape[1], -1)
    if first is not None:
        order = order[np.argsort(~first[order], kind="stable")]
    own.claim(order, owner)
    if fallback is not None:
        fallback.claim(order[~marked(owner, own.shape[0])[order]], owner)
    return owner


def _labels(number: Array, owner: Array, own: Contributions) -> dict[str, Array]:
    """`number` ends with a 0, which is what row -1 reads."""
    representative = number[owner] > 0
    particle = np.where(representative, owner, own.leaders())
    return {"particle_number": number[particle], "representative": representative}


def _with_jets(targets: Collection) -> dict[str, Collection]:
    jets, jet = jets_without_pileup(targets)
    targets = targets.with_columns(jet=jet).only(list(STORED["targets"]))
    return {"targets": targets, "target_jets": jets}


def _true_sums(generated: Collection, vectors: Array, simulated: Array) -> dict[str, Collection]:
    counted = simulated & ~is_pileup(generated) & vectors[:, :3].any(axis=1)
    particles = Collection(generated.offsets, polar(vectors)).take(np.flatnonzero(counted))
    return {
        "gen_jets": find_jets(particles)[0],
        "gen_met": missing_momentum(particles).only(["pt"]),
    }
