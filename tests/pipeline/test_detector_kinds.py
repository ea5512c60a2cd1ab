import pytest

from hitweave.detectors.detector import load_detector
from hitweave.pipeline.detector_kinds import kind_of


@pytest.mark.parametrize(
    ("name", "model", "finder", "calibration"),
    [
        ("belle2", "weave", "hit-led", "drift"),
        ("trackml", "weave", "layer-led", "alignment"),
        ("redvid", "weave", "spirals", None),
        ("cld", "flow", "layer-led", "alignment"),
    ],
)
def test_the_kind_of_each_shipped_detector(name, model, finder, calibration):
    kind = kind_of(load_detector(name))
    assert (kind.default_model, kind.finder, kind.calibration) == (model, finder, calibration)
