"""ACTS's Kalman fit of true groups of hits, started from the true parameters."""

import math
import time
from collections.abc import Mapping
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
from hitweave.peers.acts_steps import Collect, container_of
from hitweave.physics.units import MASSES

_PION = 211
_EXACT = ("Loc0", "Loc0PtA", "Loc1", "Loc1PtA", "Time", "Phi", "Theta", "PtRel")
_DEGREE = acts.UnitConstants.degree


def fit_groups(
    detector: GenericDetector,
    measurements: pd.DataFrame,
    group: Array,
    particles: Mapping[str, Array],
) -> tuple[int, float]:
    """How many hits ACTS's fits use, and their CPU seconds. `group` is a hit's particle, or -1."""
    charge = particles["charge"]
    table = pd.DataFrame({name: particles[name] for name in (*POSITION, *MOMENTUM)}).assign(
        # ACTS sorts particles by vertex, and starts all those of one vertex from the same point.
        particle_id_pv=np.arange(len(charge)) + 1,
        particle_id_part=1,
        particle_type=_PION * np.sign(charge).astype(int),
        m=MASSES["pion"],
        q=charge,
    )
    feed, collect = _FeedGroups(measurements[group >= 0], group[group >= 0]), Collect()
    steps = sequencer(detector.scratch)
    steps.addReader(
        particle_reader(table.reindex(columns=PARTICLE_COLUMNS, fill_value=0), detector.scratch)
    )
    for algorithm in (*_true_starts(), feed, _fitter(detector), collect):
        steps.addAlgorithm(algorithm)
    steps.run()
    return sum(map(len, collect.tracks)), collect.clock - feed.clock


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


def _fitter(detector: GenericDetector) -> ex.IAlgorithm:
    """With the defaults of ACTS's own `addKalmanTracks`."""
    fit = ex.makeKalmanFitterFunction(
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
