"""The collections of particle flow, which `Events.flow` holds by name. Each is grouped by event.

Ids count within an event, and -1 names nothing. A reader may add columns of its own.
"""

import numpy as np

ECAL, HCAL, OTHER = range(3)  # a cell's `subdetector`; the last is the muon system and LumiCal
CLASSES = (0, 211, 130, 22, 11, 13)  # the unsigned `pdg` of each class; the first is no particle
CLASS_NAMES = ("none", "charged hadron", "neutral hadron", "photon", "electron", "muon")


def _floats(*names: str) -> dict[str, type]:
    return dict.fromkeys(names, np.float64)


def _ids(*names: str) -> dict[str, type]:
    return dict.fromkeys(names, np.int64)


MOMENTUM = _floats("pt", "eta", "phi", "energy")
# With truth, tracker hits, cells, helices and clusters have these. Number 0 is no target. Each
# target has one representative among helices and clusters, and at most one among hits and cells.
LABELS: dict[str, type] = {"particle_number": np.int64, "representative": np.bool_}
# What `Events.hits` has beside x, y and z. The last three are decoded from the readout's id.
DEPOSIT = _floats("energy", "time") | _ids("type", "system", "side", "readout_layer")

CELLS = {**_ids("cell_id", "cluster_id"), "subdetector": np.int8, **_floats(*"xyz"), **DEPOSIT}
# A track at its perigee, in EDM4hep's convention: `omega` is the curvature, signed as the charge.
HELICES = _ids("track_id") | _floats(
    *("pt", "eta", "phi", "p", "chi2", "ndf", "dedx", "dedx_error", "inner_radius"),
    *("tan_lambda", "d0", "omega", "z0", "time"),
)
# `eta`, `phi` and `theta` are of the shower's axis. `energy` may be corrected; its parts are not.
CLUSTERS = _ids("cluster_id") | _floats(
    *("eta", "phi", "theta", "energy", "x", "y", "z", "energy_ecal", "energy_hcal"),
    *("energy_other", "n_hits", "sigma_x", "sigma_y", "sigma_z"),
)
# `pdg` is signed, as in -211 or -11. `cluster_id` is the candidate's leading cluster; after
# reconstruction, each cluster's `candidate` is the row of its own within the event.
CANDIDATES = {"pdg": np.int64, "charge": np.int8, **MOMENTUM, **_ids("track_id", "cluster_id")}
# Two for each converted photon, whose row within the event is their `candidate`.
CONVERSION_ELECTRONS = "conversion_electrons"
# `pdg` is the class, unsigned. `jet` is a row of the event's `target_jets`. `ispu` is 1 or 0.
TARGETS = {
    **_ids("particle_number", "pdg"),
    **_floats("charge"),
    **MOMENTUM,
    **_floats("ispu", "track_weight", "cluster_weight"),
    **_ids("generator_status", "simulator_status", "jet"),
}

STORED = {
    "cells": CELLS,
    "helices": HELICES,
    "clusters": CLUSTERS,
    "candidates": CANDIDATES,
    CONVERSION_ELECTRONS: CANDIDATES | _ids("candidate"),
    "jets": MOMENTUM,
    "met": MOMENTUM,
    "reference": CANDIDATES,  # Pandora's particles, or in our simulation those of `flow-rules`
    "targets": TARGETS,
    "target_jets": MOMENTUM,
    "gen_jets": MOMENTUM,
    "gen_met": _floats("pt"),
}
RECONSTRUCTED = ("candidates", CONVERSION_ELECTRONS, "jets", "met")
SINGLE = ("met", "gen_met")  # one row an event

# The truth that targets are made from, which is not stored. `particle`, `parent` and `child` are
# rows of the event's `generated`. A cell's weights are shares of its energy, once normalised.
RAW_TRUTH = {
    "generated": {
        **_ids("pdg", "generator_status", "simulator_status"),
        **_floats("charge", "px", "py", "pz", "mass", "ispu"),
    },
    "lineage": _ids("parent", "child"),
    "hit_links": _ids("hit_id", "particle"),
    "cell_links": _ids("cell_id", "particle") | _floats("weight"),
    "track_links": _ids("track_id", "particle") | _floats("weight"),
}
