"""The accuracies of the REDVID paper's networks. Each kind has its own, so none compare."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from importlib.util import find_spec

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.classes import class_accuracy
from hitweave.events.events import Events
from hitweave.finding.finder import Finder
from hitweave.finding.published.redvid.enccla import EncCla
from hitweave.finding.published.redvid.encdec import EncDec
from hitweave.finding.published.redvid.unet import UNet, grid_of
from hitweave.training.samples import labelled

MEANINGS = {
    "encdec": "later hits put right when each track starts from three true hits; it uses truth",
    "enccla": "hits in their particle's class",
    "unet": "voxels on the right side of the mask, nearly all of which are empty",
}

_log = logging.getLogger("hitweave")


def accuracies(
    finder: Finder | None, batches: Iterable[Events], detector: Detector
) -> dict[str, float]:
    """Means over the events with a particle. None where the kind has none, or truth is lacking."""
    if not isinstance(finder, EncCla | EncDec | UNet):
        return {}
    if not isinstance(finder, EncCla) and not find_spec("torch"):
        _log.warning("The accuracy of %s needs pip install '.[train]'.", finder.design.kind)
        return {}
    figures = defaultdict(list)
    for batch in map(labelled, batches):
        for k in np.unique(batch.hits.group[batch.hits["particle_id"] > 0]).tolist():
            for name, value in _of_event(finder, batch.slice(k, k + 1), detector).items():
                figures[name].append(value)
    return {name: float(np.mean(values)) for name, values in figures.items()}


def _of_event(
    finder: EncCla | EncDec | UNet, event: Events, detector: Detector
) -> dict[str, float]:
    if isinstance(finder, EncCla):
        try:
            accuracy = class_accuracy(finder, event, detector).value
        except InputError:  # the particles have no track parameters
            return {}
        return {} if accuracy is None else {"accuracy": accuracy}
    from hitweave.training.learned.encdec import seeded_accuracies
    from hitweave.training.learned.unet import voxel_accuracies

    inferred = list(finder.each(event.hits, detector))
    if isinstance(finder, EncDec):
        return seeded_accuracies(finder, event, inferred)
    return voxel_accuracies(finder, event, inferred, grid_of(finder.design, detector))
