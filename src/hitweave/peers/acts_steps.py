"""Hand measurements to ACTS's algorithms, time those alone, and take their tracks."""

import time
from typing import Any

import acts
import acts.examples as ex
import pandas as pd

from hitweave.peers.acts_detector import QUIET


def container_of(measurements: pd.DataFrame) -> ex.MeasurementContainer:
    container = ex.MeasurementContainer()
    for surface, local, variance in measurements.itertuples(index=False):
        container.emplaceMeasurement(acts.GeometryIdentifier(surface), [0, 1], local, variance)
    return container


def best_first(tracks: Any) -> list[Any]:
    return sorted(tracks, key=lambda track: (-track.nMeasurements, track.chi2))


class Feed(ex.IAlgorithm):
    """Hands measurements to ACTS as "hits", then starts the clock."""

    def __init__(self, measurements: pd.DataFrame) -> None:
        ex.IAlgorithm.__init__(self, "Feed", QUIET)
        self.n_hits, self.clock = len(measurements), 0.0
        self.write_hits = ex.WriteDataHandle(self, ex.MeasurementSubset, "subset")
        self.write_hits.initialize("hits")
        self.measurements = container_of(measurements)  # the subset only points into this

    def execute(self, context: Any) -> Any:
        self.write_hits(context, ex.MeasurementSubset(self.measurements, range(self.n_hits)))
        self.clock = time.process_time()
        return ex.ProcessCode.SUCCESS


class Collect(ex.IAlgorithm):
    """Stops the clock, then lists the measurements of each track, best track first."""

    def __init__(self) -> None:
        ex.IAlgorithm.__init__(self, "Collect", QUIET)
        self.tracks: list[list[int]] = []
        self.clock = 0.0
        self.source = ex.ReadDataHandle(self, ex.ConstTrackContainer, "tracks")
        self.source.initialize("tracks")

    def execute(self, context: Any) -> Any:
        self.clock = time.process_time()
        for track in best_first(self.source(context.eventStore)):
            self.tracks.append(
                [
                    ex.IndexSourceLink.fromSourceLink(state.uncalibratedSourceLink).index()
                    for state in track.trackStatesReversed
                    if state.typeFlags.isMeasurement
                ]
            )
        return ex.ProcessCode.SUCCESS
