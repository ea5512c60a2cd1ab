"""ACTS's track finder: triplet seeds, a combinatorial Kalman filter and ambiguity resolution."""

from dataclasses import dataclass

import acts
import acts.examples as ex
import numpy as np
import pandas as pd

from hitweave.events.collection import Array
from hitweave.peers.acts_detector import FIELD, FIELD_Z, PIXELS, QUIET, GenericDetector, sequencer
from hitweave.peers.acts_steps import Collect, Feed


@dataclass(frozen=True)
class Pass:
    """One round of seeding, CKF and ambiguity resolution on the hits that are still free."""

    min_pt: float
    impact_max: float
    seeds_per_point: int = 5
    sigma_scattering: float = 3.0
    min_hits: int = 7
    max_holes: int = 2
    chi2_hit: float = 25.0


# The best of 12 settings tried on one event at pile-up 200.
FOUR_PASS = (
    Pass(0.9, 0.3, seeds_per_point=3, sigma_scattering=2.0, max_holes=1),
    Pass(0.4, 0.7, seeds_per_point=3, sigma_scattering=2.0, max_holes=1),
    Pass(0.14, 2.0, seeds_per_point=3, sigma_scattering=2.0, max_holes=1),
    Pass(0.14, 20.0, sigma_scattering=5.0, min_hits=6),
)


def find_tracks(detector: GenericDetector, measurements: pd.DataFrame) -> tuple[Array, float]:
    """Each measurement's track (-1: none), and the CPU seconds of ACTS's algorithms alone."""
    surface = measurements.surface.to_numpy()
    labels, seconds = np.full(len(surface), -1), 0.0
    for cuts in FOUR_PASS:
        free = np.flatnonzero(labels < 0)
        free = free[np.argsort(surface[free], kind="stable")]
        feed, collect, steps = Feed(measurements.iloc[free]), Collect(), sequencer(detector.scratch)
        for algorithm in (feed, *_chain(detector, cuts), collect):
            steps.addAlgorithm(algorithm)
        steps.run()
        seconds += collect.clock - feed.clock
        for label, track in enumerate(collect.tracks, labels.max(initial=-1) + 1):
            members = free[track]
            labels[members[labels[members] < 0]] = label  # a shared hit stays with the better track
    return labels, seconds


def _chain(detector: GenericDetector, cuts: Pass) -> list[ex.IAlgorithm]:
    world = {"trackingGeometry": detector.geometry, "magneticField": FIELD}
    finder = ex.TrackFindingAlgorithm
    # Bins of eta, the chi-square of a hit, that of an outlier, and the number of branches.
    hit_cuts: tuple[list[float], ...] = ([], [cuts.chi2_hit], [25.0], [1])
    return [
        ex.SpacePointMaker(
            level=QUIET,
            inputMeasurements="hits",
            outputSpacePoints="points",
            trackingGeometry=detector.geometry,
            geometrySelection=[acts.GeometryIdentifier(volume=volume) for volume in PIXELS],
        ),
        ex.GridTripletSeedingAlgorithm(
            level=QUIET,
            inputSpacePoints="points",
            outputSeeds="triplets",
            bFieldInZ=FIELD_Z,
            minPt=cuts.min_pt,
            impactMax=cuts.impact_max,
            maxSeedsPerSpM=cuts.seeds_per_point,
            sigmaScattering=cuts.sigma_scattering,
            radLengthPerSeed=0.1,
            cotThetaMax=np.sinh(4.0),
            rMax=200,
            zMin=-1600,
            zMax=1600,
            rMinMiddle=40,
            rMaxMiddle=150,
            deltaRMin=5,
            deltaRMax=110,
            collisionRegionMin=-200,
            collisionRegionMax=200,
            interactionPointCut=True,
        ),
        ex.TrackParamsEstimationAlgorithm(
            level=QUIET,
            inputSeeds="triplets",
            outputSeeds="seeds",
            outputTrackParameters="starts",
            **world,
        ),
        finder(
            level=QUIET,
            inputMeasurements="hits",
            inputSeeds="seeds",
            outputTracks="candidates",
            inputInitialTrackParameters="starts",
            seedDeduplication=True,
            stayOnSeed=True,
            findTracks=finder.makeTrackFinderFunction(detector.geometry, FIELD, QUIET),
            findTracksBrem=finder.makeBremTrackFinderFunction(detector.geometry, FIELD, QUIET),
            measurementSelectorCfg=acts.MeasurementSelector.Config(
                [(acts.GeometryIdentifier(), hit_cuts)]
            ),
            trackSelectorCfg=acts.TrackSelector.Config(
                minMeasurements=cuts.min_hits, maxHoles=cuts.max_holes, maxOutliers=2
            ),
            **world,
        ),
        ex.GreedyAmbiguityResolutionAlgorithm(
            level=QUIET,
            inputTracks="candidates",
            outputTracks="tracks",
            maximumIterations=10**7,
            maximumSharedHits=3,
            nMeasurementsMin=cuts.min_hits,
        ),
    ]
