"""Cells and clusters in other units than GeV and mm are refused."""

from dataclasses import replace

import numpy as np
import pytest
from particle_gun import shoot
from test_learned_flow import CLD, simulated

from hitweave.errors import InputError
from hitweave.events.flow import HCAL
from hitweave.flow.calorimeter_units import require_units
from hitweave.flow.clustering import CHAIN, with_clusters
from hitweave.pipeline.flow import FlowReconstruction
from hitweave.training.flow.samples import from_files

ENERGIES, PLACES = ("energy", "energy_ecal", "energy_hcal"), ("x", "y", "z")


@pytest.fixture(scope="module")
def jets():
    return simulated("jets", 2)


def scaled(events, name, columns, factor):
    rows = events.flow[name]
    wrong = {k: values * factor for k, values in rows.only(columns).columns.items()}
    return events.with_flow(**{name: rows.with_columns(**wrong)})


@pytest.mark.parametrize(
    ("columns", "factor", "unit"),
    [
        *[(ENERGIES, 1e3, "MeV"), (ENERGIES, 1e6, "keV"), (ENERGIES, 1e-3, "TeV")],
        *[(PLACES, 0.1, "cm"), (PLACES, 1e-3, "m"), (PLACES, 1e3, "um")],
    ],
)
@pytest.mark.parametrize(("name", "inputs"), [("cells", "chain"), ("clusters", "objects")])
@pytest.mark.parametrize("model", ["flow", "flow-rules"])
def test_the_unit_is_named(jets, model, name, inputs, columns, factor, unit):
    with pytest.raises(InputError, match=f"event 0: its .*{name} .* seem to be in {unit},"):
        FlowReconstruction(CLD, model, inputs)(scaled(jets, name, columns, factor))


def test_one_calorimeter_in_mev_is_refused_in_training_too(jets):
    factor = np.where(jets.flow["cells"]["subdetector"] == HCAL, 1e3, 1)
    with pytest.raises(InputError, match=r"HCAL cells .* MeV"):
        next(from_files([scaled(jets, "cells", ENERGIES, factor)], CLD))


def test_clusters_that_count_no_hits_are_judged_by_their_sum(jets):
    uncounted = scaled(jets, "clusters", ["n_hits"], 0)
    require_units(uncounted, CLD.calorimeter)
    with pytest.raises(InputError, match="MeV"):
        require_units(scaled(uncounted, "clusters", ENERGIES, 1e3), CLD.calorimeter)


@pytest.mark.parametrize(("pdg", "p"), [(22, 0.2), (13, 5), (22, 1500), (211, 1500)])
def test_soft_sparse_empty_and_energetic_events_pass_and_fail_in_mev(pdg, p):
    events = with_clusters(shoot(pdg, p, 5), CLD, CHAIN)
    cells = events.flow["cells"]
    hottest = np.sort(np.argsort(cells["energy"])[-3:])
    for rows in (np.arange(len(cells)), hottest, hottest[:0]):
        require_units(events.with_flow(cells=cells.take(rows)), CLD.calorimeter)
    wrong = scaled(replace(events, flow={"cells": cells}), "cells", ENERGIES, 1e3)
    with pytest.raises(InputError, match="MeV"):
        require_units(wrong, CLD.calorimeter)
