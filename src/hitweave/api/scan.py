"""Scan detectors with a particle gun."""

import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from hitweave.detectors.requirements import require_transport
from hitweave.errors import InputError
from hitweave.evaluation.scan import Scan
from hitweave.execution.inputs import Inputs, choose_setup, load_setup
from hitweave.execution.locating import listed
from hitweave.execution.objects import AnyDetector
from hitweave.execution.reco_config import chosen_model
from hitweave.execution.result import Progress
from hitweave.execution.stored_setup import without_folder
from hitweave.models.folder import is_flow
from hitweave.reporting.reports import Outputs, report_files
from hitweave.simulation.source import BEAMS
from hitweave.studies.scan import Shot, material_points, scan_points, usual_grid

Numbers: TypeAlias = float | Sequence[float] | None
NO_FINDER = "none"
_HIGHEST_MOMENTUM = 1e5  # GeV


def scan(
    detectors: AnyDetector | Sequence[AnyDetector],
    out: Outputs = None,
    *,
    pt: Numbers = None,
    p: Numbers = None,
    theta: Numbers = None,
    species: str | Sequence[str] = "muon",
    particles: int = 300,
    model: str | Path = "weave",
    field: float | None = None,
    plot: str | Path | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Scan:
    """The resolutions, the efficiency and the material of each detector.

    So many `particles` are shot for each `species`, each `pt` or else `p` in GeV, and each polar
    angle `theta` in degrees. Resolutions come from fits to the true hits. The efficiency is that
    of the finder `model`, which "none" leaves out. `out` is a page or the figures as `.json`.
    """
    given = listed(detectors)
    if not given or particles < 1 or seed < 0:
        raise InputError("A scan needs a detector, one particle or more, and a seed from 0 up.")
    setups = [choose_setup(one, None, field=field) for one in given]
    opened = [Inputs([], setup, load_setup(setup)) for setup in setups]
    for one in opened:
        require_transport(one.detector, "A scan")
    variable, shots = _shots(usual_grid(opened[0].detector), pt, p, theta, species)
    finder = (
        None if model == NO_FINDER else chosen_model(model, opened[0].detector, False, False, None)
    )
    if finder is not None and is_flow(finder):
        raise InputError(f"A scan is of tracks, and {finder} finds particles.")
    labelled = dict(zip(_labels(opened), (one.detector for one in opened), strict=True))
    with report_files(out, plot, [file for one in opened for file in one.files]) as save:
        runs = [scan_points(k, one, shots, finder, particles, seed) for k, one in labelled.items()]
        found = Scan(variable, particles, seed, [], [])
        for (label, detector), run in zip(labelled.items(), runs, strict=True):
            found.material.extend(material_points(label, detector, [s.theta for s in shots]))
            for point in run:
                found.points.append(point)
                if progress is not None:
                    progress(np.full(particles, round(point.hits)))
        save(found)
    return found


def _labels(opened: Sequence[Inputs]) -> list[str]:
    """Descriptions that share a name are told apart by their files, or else by their place."""
    names = [one.detector.name for one in opened]
    files = [str(without_folder(one.setup.detector)) for one in opened]
    labels = [
        file if names.count(name) > 1 else name for name, file in zip(names, files, strict=True)
    ]
    return [f"{own} ({k})" if labels.count(own) > 1 else own for k, own in enumerate(labels, 1)]


def _shots(
    usual: tuple[str, Sequence[float], Sequence[float]],
    pt: Numbers,
    p: Numbers,
    theta: Numbers,
    species: str | Sequence[str],
) -> tuple[str, list[Shot]]:
    if pt is not None and p is not None:
        raise InputError("Give the momenta as either --pt or --p.")
    variable, values = ("pt", pt) if pt is not None else ("p", p) if p is not None else usual[:2]
    momenta, angles = (
        _numbers(variable, values),
        _numbers("theta", usual[2] if theta is None else theta),
    )
    if not 0 < momenta[0] <= momenta[-1] <= _HIGHEST_MOMENTUM:
        raise InputError(f"--{variable} is in GeV, above 0 and up to {_HIGHEST_MOMENTUM:,.0f}.")
    if angles[0] < 0 or angles[-1] > 180 or (variable == "pt" and {0, 180} & {*angles}):
        raise InputError("--theta is in degrees, between 0 and 180. Along the beam, give --p.")
    names = dict.fromkeys([species] if isinstance(species, str) else species)
    if not names or not names.keys() <= BEAMS.keys():
        raise InputError(f"A species is one of {', '.join(BEAMS)}, not {species!r}.")
    share = {a: math.sin(math.radians(a)) if variable == "pt" else 1.0 for a in angles}
    return variable, [Shot(k, size / share[a], a) for k, a, size in product(names, angles, momenta)]


def _numbers(name: str, given: Any) -> list[float]:
    try:
        values = np.unique(np.array(given, float))
    except (TypeError, ValueError):
        values = np.zeros(0)
    if not len(values) or not np.isfinite(values).all():
        raise InputError(
            f"--{name} takes one number or several, as in 1,10,100, and not {given!r}."
        )
    return list(values.tolist())
