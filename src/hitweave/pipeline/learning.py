"""Learn a detector from its hits, with no labels."""

from hitweave.calibration.beam.survey import survey_beam
from hitweave.calibration.survey.length_unit import refuse_tiny_cells, refuse_tiny_tracker
from hitweave.calibration.survey.unlabelled import survey_tracks
from hitweave.calibration.survey.wires import survey_wires
from hitweave.detectors.detector import Detector
from hitweave.events.events import Events


def learn(events: Events, detector: Detector) -> Detector:
    """A description and a calibration that suit these hits, or else `detector` itself.

    The hits are as measured, in measured order, and have no truth. `detector` gives the field and
    any calibration. The result is stored as TOML, so its description must name no files.
    """
    if beam := survey_beam(events, detector):
        return beam
    refuse_tiny_tracker(events, detector)
    detector = survey_wires(events, detector)
    refuse_tiny_cells(events, detector)
    return survey_tracks(events, detector) or detector
