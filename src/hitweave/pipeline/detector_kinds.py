"""The kinds of detector, and what differs between them.

Code above the pipeline looks its choice up here, and does not inspect the detector. Choices are
names, because the code that they stand for lies in packages above this one.
"""

from dataclasses import dataclass, replace
from typing import Literal

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import PLANE


@dataclass(frozen=True)
class DetectorKind:
    finder: Literal["hit-led", "layer-led", "spirals"]  # what `weave` runs and `train` trains
    matching: Literal["wires", "points"]  # the rule of comparisons, displays and models' checks
    benchmark: Literal["products", "acts"]  # what `bench` is timed beside
    calibration: Literal["drift", "alignment"] | None
    comparison_batch: int  # simulated events that a comparison holds at once
    # Events in a batch and batches in a chunk of `simulate`, unless the generator decides them.
    simulation_chunk: tuple[int, int] | None = None
    search_batch: int = 1  # events that the design search simulates at once
    has_units: bool = True  # lengths are in mm, and there is a field in tesla
    particle_flow: bool = False
    needs_layers: bool = True  # a bare point that lies on no layer is not used

    @property
    def default_model(self) -> str:
        return "flow" if self.particle_flow else "weave"


WIRES_AND_STRIPS = DetectorKind(
    finder="hit-led",
    matching="wires",
    benchmark="products",
    calibration="drift",
    comparison_batch=50,
)
POINT_LAYERS = DetectorKind(
    finder="layer-led",
    matching="points",
    benchmark="acts",
    calibration="alignment",
    comparison_batch=1,
)
UNDESCRIBED = replace(POINT_LAYERS, needs_layers=False)
REDUCED = DetectorKind(
    finder="spirals",
    matching="points",
    benchmark="acts",
    calibration=None,
    comparison_batch=50,
    simulation_chunk=(32, 8),
    search_batch=200,
    has_units=False,
)


def kind_of(detector: Detector) -> DetectorKind:
    if detector.reduced:  # it has layers too
        return REDUCED
    points = POINT_LAYERS if len(detector.layers) else UNDESCRIBED
    tracker = WIRES_AND_STRIPS if detector.has_channels else points
    if detector.calorimeter is None:
        return tracker
    # Such an event has 10,000 cells.
    return replace(tracker, particle_flow=True, comparison_batch=10, simulation_chunk=(4, 4))


def has_only_barrels_and_discs(detector: Detector) -> bool:
    """REDVID's networks take no other layout."""
    return len(detector.layers) > 0 and not (detector.layers["kind"] == PLANE).any()
