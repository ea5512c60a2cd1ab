"""The `trackml` description on events that we did not make. `pytest -s` prints the figures."""

import numpy as np
import pytest

from hitweave.detectors.detector import load_detector
from hitweave.formats.read import read_events
from hitweave.pipeline.reconstruct import Reconstruction


def pulls_of(folder, detector):
    """The unbiased residual over its error, layer and z, for the hits of true tracks."""
    events = next(read_events(folder, detector))
    result = Reconstruction(detector, None)(events, np.maximum(events.hits["particle_id"], 0) - 1)
    hits, fitted = result.hits, result.track_hits
    event = result.tracks.group[fitted.group]
    keys = hits.group * 2**32 + hits["hit_id"]
    order = np.argsort(keys)
    rows = order[np.searchsorted(keys[order], event * 2**32 + fitted["hit_id"])]
    long = fitted.counts[fitted.group] >= 6
    pulls = fitted["residual"] / fitted["residual_error"]
    return pulls[long], hits["layer"][rows[long]], hits["z"][rows[long]]


def width(values):
    return np.ptp(np.nanpercentile(values, [15.87, 84.13])) / 2


@pytest.mark.parametrize(
    ("sample", "field", "narrowest"),
    [("kaggle_barrel", None, 0.6), ("small", None, 0.6), ("pileup20", 2.0, 0.9)],
)
def test_residuals_have_about_their_errors(reference_data, sample, field, narrowest):
    detector = load_detector("trackml", field=field)
    pulls, layer, _ = pulls_of(reference_data / "trackml" / sample, detector)
    parts = np.array(
        [
            own.name.rsplit(maxsplit=1)[0] + (" disc" if isinstance(own.z, float) else " barrel")
            for own in detector.description.layers
        ]
    )[layer]
    widths = {str(part): round(float(width(pulls[parts == part])), 2) for part in np.unique(parts)}
    print(sample, widths)
    assert narrowest < min(widths.values()) and max(widths.values()) < 1.25


def test_the_real_end_caps_need_the_field_profile(reference_data):
    widths = []
    for field in (None, 2.0):
        detector = load_detector("trackml", field=field)
        pulls, _, z = pulls_of(reference_data / "trackml" / "small", detector)
        widths.append(width(pulls[np.abs(z) > 2000]))
    assert widths[0] < 1.25 and widths[1] > 3
