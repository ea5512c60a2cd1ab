"""Reduced detectors that differ from a shipped one."""

from hitweave.detectors.description import Description
from hitweave.detectors.detector import build_detector, load_detector

DIRTY = {"noise": 0.2, "efficiency": 0.9}
DISPLACED = {"origin_smearing": (0.05, 0.1, 0.2)}
CLEAN = {"hit_smearing": (0.0, 0.0, 0.0)}


def changed(name, **keys):
    description = load_detector(name).description.model_dump()
    description["reduced"] |= keys
    return build_detector(Description.model_validate(description))


def true_rows(events, hit_rows):
    """The row in `particles` of each of these hits."""
    hits, particles = events.hits, events.particles
    keys = particles.group * 10_000 + particles["particle_id"]
    return keys.searchsorted((hits.group * 10_000 + hits["particle_id"])[hit_rows])
