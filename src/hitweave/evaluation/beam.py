"""A test beam's figures, which need no truth. `docs/test-beam.md` defines each."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from hitweave.detectors.detector import Detector
from hitweave.detectors.pixel_matrix import pixel_matrices, plane_numbers
from hitweave.evaluation.reportable import OfInputs
from hitweave.evaluation.tallies import Rate, Tally
from hitweave.evaluation.widths import Width, WidthTally
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.hit_kinds import is_line
from hitweave.events.schema import FITTED
from hitweave.formats.rows import find_rows

MOST_CHI2 = 3.0  # per degree of freedom, of a track that measures an efficiency
EDGE_SIGMAS = 3.0  # an intercept's least distance from the sensor's edge and from masked pixels
_SPARE_PLANES = 5  # with so many planes in the fit, such a track may miss one
_CORRELATION_BINS, _SENSOR_BINS, _PIXEL_BINS = 80, 24, 10


@dataclass(frozen=True)
class Map:
    """Counts in equal cells, along the first coordinate and then the second."""

    extent: list[float]  # the two ends of the first, and those of the second
    counts: list[list[int]]
    out_of: list[list[int]] | None = None  # for an efficiency


@dataclass(frozen=True)
class Efficiency:
    overall: Rate
    on_sensor: Map
    in_pixel: Map | None  # if the plane has a pitch


@dataclass(frozen=True)
class PlaneFigures:
    """Each dict has those of the axes "u" and "v" that have a figure. Lengths are in mm."""

    plane: int
    name: str
    under_test: bool
    on_tracks: Rate  # out of its hits
    hot_pixels: list[list[int]]  # column and row
    residuals: dict[str, Width]
    pulls: dict[str, Width]
    intercept_errors: dict[str, Width]
    correlated_with: int | None  # the plane before it
    correlations: dict[str, Map]
    efficiency: Efficiency | None


@dataclass(frozen=True)
class BeamFigures(OfInputs):
    detector: str
    events: int
    tracks: int
    planes: list[PlaneFigures]  # in the order of the description


class BeamTally(Tally):
    def __init__(self, events: Events, detector: Detector) -> None:
        assert events.tracks is not None and events.track_hits is not None
        hits, tracks, listed = events.hits, events.tracks, events.track_hits
        self.events, self.tracks = len(events), len(tracks)
        self.counts: dict[tuple[int, str], Array] = {}  # by layer and figure
        self.widths: dict[tuple[int, str, str], WidthTally] = {}  # and by axis
        rows = find_rows(tracks.group[listed.group], listed["hit_id"], hits.group, hits["hit_id"])
        for k, layer in enumerate(detector.description.layers):
            if layer.under_test:
                used = self._add_tested(k, events, detector)
            else:
                own = hits["layer"][rows] == k
                used = rows[own]
                for axis, name in (("u", "residual"), ("v", "residual_v")):
                    if name in listed:
                        self._add_residuals(
                            k, axis, listed[name][own], listed[f"{name}_error"][own]
                        )
            self.counts[k, "hits"] = np.array([len(np.unique(used)), (hits["layer"] == k).sum()])
        for before, k in _neighbours(detector).items():
            for axis in "uv":
                self.counts[k, axis] = _correlation(hits, before, k, axis, detector)

    def _add_residuals(self, layer: int, axis: str, residuals: Array, errors: Array) -> None:
        # A hit that a fit cannot do without has no unbiased residual.
        residuals = np.where(np.isfinite(errors), residuals, np.nan)
        self.widths[layer, "residuals", axis] = WidthTally(residuals)
        self.widths[layer, "pulls", axis] = WidthTally(residuals / errors)

    def _add_tested(self, layer: int, events: Events, detector: Detector) -> Array:
        """Gives the rows of its hits that lie on tracks."""
        hits, tracks, record = events.hits, events.tracks, detector.layers[layer]
        assert tracks is not None
        own = events.flow["intercepts"]
        own = own.take(np.flatnonzero(own["layer"] == layer))
        for axis in "uv":
            errors = np.hypot(own[f"sigma_{axis}"], record[f"sigma_{axis}"])
            self._add_residuals(layer, axis, own[f"residual_{axis}"], errors)
            self.widths[layer, "intercept_errors", axis] = WidthTally(own[f"sigma_{axis}"])
        track = find_rows(own.group, own["track_id"], tracks.group, tracks["track_id"])
        counted = _are_sure(events, detector)[track] & _on_live_area(own, layer, detector)
        place, found = np.c_[own["u"], own["v"]][counted], ~np.isnan(own["residual_u"])
        half, matrices = _half_size(detector, layer), pixel_matrices(detector)
        fractions = (place + half) / (2 * half)
        self.counts[layer, "on_sensor"] = _found_and_all(fractions, found[counted], _SENSOR_BINS)
        if matrices.shape[layer].all():
            fractions = (place - matrices.corner[layer]) / matrices.pitch[layer] % 1
            self.counts[layer, "in_pixel"] = _found_and_all(fractions, found[counted], _PIXEL_BINS)
        return find_rows(own.group[found], own["hit_id"][found], hits.group, hits["hit_id"])

    def figures(self, detector: Detector) -> BeamFigures:
        planes = [self._plane(k, detector) for k in range(len(detector.layers))]
        return BeamFigures(detector.name, self.events, self.tracks, planes)

    def _plane(self, k: int, detector: Detector) -> PlaneFigures:
        def widths(figure: str) -> dict[str, Width]:
            tallies = {axis: self.widths.get((k, figure, axis)) for axis in "uv"}
            return {axis: w for axis, tally in tallies.items() if tally and (w := tally.figure())}

        layer, numbers = detector.description.layers[k], plane_numbers(detector)
        before = next((b for b, later in _neighbours(detector).items() if later == k), None)
        return PlaneFigures(
            plane=numbers[k],
            name=layer.name,
            under_test=layer.under_test,
            on_tracks=Rate.of(*self.counts[k, "hits"].tolist()),
            hot_pixels=[[c, r] for own, c, r in detector.calibration.hot_pixels or () if own == k],
            residuals=widths("residuals"),
            pulls=widths("pulls"),
            intercept_errors=widths("intercept_errors"),
            correlated_with=None if before is None else numbers[before],
            correlations={
                axis: Map([-half, half] * 2, self.counts[k, axis].tolist())
                for axis, half in zip("uv", _half_size(detector, k).tolist(), strict=True)
                if before is not None and self.counts[k, axis].any()
            },
            efficiency=self._efficiency(k, detector) if layer.under_test else None,
        )

    def _efficiency(self, k: int, detector: Detector) -> Efficiency:
        (u, v), pitch = _half_size(detector, k).tolist(), detector.description.layers[k].pitch
        on_sensor, in_pixel = self.counts[k, "on_sensor"], self.counts.get((k, "in_pixel"))
        return Efficiency(
            Rate.of(*on_sensor.sum(axis=(1, 2)).tolist()),
            Map([-u, u, -v, v], *on_sensor.tolist()),
            None if in_pixel is None else Map([0.0, pitch[0], 0.0, pitch[1]], *in_pixel.tolist()),
        )


def _half_size(detector: Detector, layer: int) -> Array:
    return np.array([detector.layers[layer][name] for name in ("s_high", "t_high")])


def _neighbours(detector: Detector) -> dict[int, int]:
    """For each layer but the last, the next one along the stack."""
    centres = detector.layers["centre"]
    order = np.argsort(centres[:, np.ptp(centres, axis=0).argmax()], kind="stable")
    return dict(pairwise(order.tolist()))


def _correlation(hits: Collection, before: int, layer: int, axis: str, detector: Detector) -> Array:
    """Every pair of hits in an event, as measured and along the later plane's axis."""
    own, half, spectra = detector.layers[layer], _half_size(detector, layer)["uv".index(axis)], []
    direction = own[axis]
    for k in (before, layer):
        rows = np.flatnonzero(hits["layer"] == k)
        rows = rows[_measures(hits, rows, direction)]
        points = np.column_stack([hits[name][rows] for name in "xyz"])
        place = np.vecdot(points - detector.layers["centre"][k], direction)
        bins = np.floor((place + half) / (2 * half) * _CORRELATION_BINS).astype(np.int64)
        inside = (bins >= 0) & (bins < _CORRELATION_BINS)
        cells = (np.ones(inside.sum(), np.int64), (hits.group[rows[inside]], bins[inside]))
        spectra.append(csr_array(cells, (len(hits.counts), _CORRELATION_BINS)))
    return np.asarray((spectra[0].T @ spectra[1]).toarray())


def _measures(hits: Collection, rows: Array, direction: Array) -> Array:
    """A strip says nothing of the place along itself."""
    if not (is_strip := is_line(hits)[rows]).any():
        return ~is_strip
    along = np.column_stack([hits["v" + k][rows] for k in "xyz"]) @ direction
    return ~is_strip | (abs(along) < 0.5)


def _are_sure(events: Events, detector: Detector) -> Array:
    """A chance track, or one that scattered hard, would pass for an inefficiency."""
    tracks, listed = events.tracks, events.track_hits
    assert tracks is not None and listed is not None
    layers = detector.layers[[not layer.under_test for layer in detector.description.layers]]
    along = layers["centre"][:, np.ptp(layers["centre"], axis=0).argmax()]
    n_planes = len(np.unique(along.round()))  # sensors side by side count as one
    n_hits = np.bincount(listed.group, listed["weight"] > 0.5, len(tracks))
    is_whole = n_hits >= n_planes - (n_planes >= _SPARE_PLANES)
    return (tracks["status"] == FITTED) & is_whole & (tracks["chi2"] <= MOST_CHI2 * tracks["ndf"])


def _on_live_area(intercepts: Collection, layer: int, detector: Detector) -> Array:
    place = np.c_[intercepts["u"], intercepts["v"]]
    margin = EDGE_SIGMAS * np.c_[intercepts["sigma_u"], intercepts["sigma_v"]]
    live = np.asarray((abs(place) + margin < _half_size(detector, layer)).all(axis=1))
    masked = [pixel[1:] for pixel in detector.calibration.hot_pixels or () if pixel[0] == layer]
    if masked and (matrices := pixel_matrices(detector)).shape[layer].all():
        pitch, tree = matrices.pitch[layer], KDTree(np.add(masked, 0.5))
        pixels = (place[live] - matrices.corner[layer]) / pitch
        apart = abs(pixels - tree.data[tree.query(pixels, p=np.inf)[1]])
        live[live] = (apart > 0.5 + margin[live] / pitch).any(axis=1)
    return live


def _found_and_all(fractions: Array, found: Array, n_bins: int) -> Array:
    square = [(0, 1), (0, 1)]
    maps = [np.histogramdd(some, n_bins, square)[0] for some in (fractions[found], fractions)]
    return np.array(maps, np.int64)
