"""ACTS's Kalman and Gaussian sum fits of true groups of hits, started from the true parameters."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import acts
import acts.examples as ex
import numpy as np
import pandas as pd

from hitweave.events.collection import Array
from hitweave.peers.acts_detector import (
    FIELD,
    MOMENTUM,
    PARTICLE_COLUMNS,
    POSITION,
    QUIET,
    GenericDetector,
    particle_reader,
    sequencer,
)
from hitweave.peers.acts_steps import Collect, best_first, container_of
from hitweave.physics.units import MASSES

_POSITIVE = {"pion": 211, "electron": -11}
_EXACT = ("Loc0", "Loc0PtA", "Loc1", "Loc1PtA", "Time", "Phi", "Theta", "PtRel")
_DEGREE = acts.UnitConstants.degree


def fit_groups(
    detector: GenericDetector,
    measurements: pd.DataFrame,
    group: Array,
    particles: Mapping[str, Array],
) -> tuple[int, float]:
    """How many hits ACTS's fits use, and their CPU seconds. `group` is a hit's particle, or -1."""
    collect = Collect()
    seconds = _run(detector, measurements, group, particles, "pion", _kalman(detector), collect)
    return sum(map(len, collect.tracks)), seconds


def fit_electrons(
    detector: GenericDetector,
    measurements: pd.DataFrame,
    group: Array,
    particles: Mapping[str, Array],
    bethe_heitler: Path,
    components: int,
) -> tuple[Array, float]:
    """Each group's pT at the beam line by the Gaussian sum fit, or NaN; and the CPU seconds."""
    collect, fit = _CollectMomenta(), _gaussian_sum(detector, bethe_heitler, components)
    seconds = _run(detector, measurements, group, particles, "electron", fit, collect)
    pt = np.full(len(particles["charge"]), np.nan)
    pt[group[group >= 0][[hits[0] for hits in collect.tracks]]] = collect.pt
    return pt, seconds


def _run(
    detector: GenericDetector,
    measurements: pd.DataFrame,
    group: Array,
    particles: Mapping[str, Array],
    species: str,
    fit: Any,
    collect: Collect,
) -> float:
    charge = particles["charge"]
    table = pd.DataFrame({name: particles[name] for name in (*POSITION, *MOMENTUM)}).assign(
        # ACTS sorts particles by vertex, and starts all those of one vertex from the same point.
        particle_id_pv=np.arange(len(charge)) + 1,
        particle_id_part=1,
        particle_type=_POSITIVE[species] * np.sign(charge).astype(int),
        m=MASSES[species],
        q=charge,
    )
    feed = _FeedGroups(measurements[group >= 0], group[group >= 0])
    steps = sequencer(detector.scratch)
    steps.addReader(
        particle_reader(table.reindex(columns=PARTICLE_COLUMNS, fill_value=0), detector.scratch)
    )
    for algorithm in (*_true_starts(), feed, _fitter(fit), collect):
        steps.addAlgorithm(algorithm)
    steps.run()
    return collect.clock - feed.clock


class _CollectMomenta(Collect):
    def execute(self, context: Any) -> Any:
        done = super().execute(context)
        self.pt = [
            track.transverseMomentum for track in best_first(self.source(context.eventStore))
        ]
        return done


class _FeedGroups(ex.IAlgorithm):
    """Hands ACTS the "hits" and their "groups", then starts the clock."""

    def __init__(self, measurements: pd.DataFrame, group: Array) -> None:
        ex.IAlgorithm.__init__(self, "FeedGroups", QUIET)
        self.hits, self.clock = container_of(measurements), 0.0
        rows = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
        self.groups = ex.ProtoTrackContainer([ex.ProtoTrack(own.tolist()) for own in rows])
        self.write_hits = ex.WriteDataHandle(self, ex.MeasurementContainer, "hits")
        self.write_groups = ex.WriteDataHandle(self, ex.ProtoTrackContainer, "groups")
        self.write_hits.initialize("hits")
        self.write_groups.initialize("groups")

    def execute(self, context: Any) -> Any:
        self.write_hits(context, self.hits)
        self.write_groups(context, self.groups)
        self.clock = time.process_time()
        return ex.ProcessCode.SUCCESS


def _true_starts() -> list[ex.IAlgorithm]:
    return [
        ex.ParticleTrackParamExtractor(
            level=QUIET, inputParticles="generated", outputTrackParameters="true"
        ),
        ex.TrackParameterSmearing(  # smears nothing: it only adds a wide covariance
            level=QUIET,
            inputTrackParameters="true",
            outputTrackParameters="starts",
            randomNumbers=ex.RandomNumbers(seed=0),
            **{f"sigma{name}": 0.0 for name in _EXACT},
            initialSigmas=[1.0, 1.0, _DEGREE, _DEGREE, 0.0, acts.UnitConstants.ns],
            initialSigmaQoverPt=0.1,
            initialSigmaPtRel=0.1,
            initialVarInflation=[1.0] * 6,
        ),
    ]


def _kalman(detector: GenericDetector) -> Any:
    """With the defaults of ACTS's own `addKalmanTracks`."""
    return ex.makeKalmanFitterFunction(
        detector.geometry,
        FIELD,
        multipleScattering=True,
        energyLoss=True,
        reverseFilteringMomThreshold=0.0,
        reverseFilteringCovarianceScaling=100.0,
        freeToBoundCorrection=ex.FreeToBoundCorrection(False),
        chi2Cut=math.inf,
        useJosephFormulation=False,
        level=QUIET,
    )


def _gaussian_sum(detector: GenericDetector, bethe_heitler: Path, components: int) -> Any:
    """With the settings of ACTS's own `addTruthTrackingGsf`, but for the number of components."""
    mixture = ex.loadBetheHeitlerApproxFromJson(
        str(bethe_heitler), clamp_to_range=True, no_change_limit=1e-4, single_gaussian_limit=0.002
    )
    return ex.makeGsfFitterFunction(
        detector.geometry,
        FIELD,
        betheHeitlerApprox=mixture,
        maxComponents=components,
        weightCutoff=1e-4,
        componentMergeMethod=ex.ComponentMergeMethod.maxWeight,
        mixtureReductionAlgorithm=ex.MixtureReductionAlgorithm.KLDistance,
        reverseFilteringCovarianceScaling=100.0,
        level=QUIET,
    )


def _fitter(fit: Any) -> ex.IAlgorithm:
    return ex.TrackFittingAlgorithm(
        level=QUIET,
        inputMeasurements="hits",
        inputProtoTracks="groups",
        inputInitialTrackParameters="starts",
        outputTracks="tracks",
        fit=fit,
        calibrator=ex.makePassThroughCalibrator(),
        referenceSurface=acts.Surface.createPerigee(acts.Vector3(0, 0, 0)),
    )
