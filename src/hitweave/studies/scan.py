"""Shoot single particles through a detector, and measure how well they come back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hitweave.detectors.description import plane_axes
from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import is_stack
from hitweave.evaluation.majority import UNLABELLED, match_majorities
from hitweave.evaluation.scan import ERRORS, MaterialPoint, ScanPoint
from hitweave.evaluation.tallies import Rate, ResolutionTally
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.schema import FITTED
from hitweave.events.vectors import vectors_of
from hitweave.fitting.medium import field_frame
from hitweave.fitting.perigee import at_perigee
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.propagation.material_budget import radiation_lengths
from hitweave.simulation.simulate import simulate_particles
from hitweave.simulation.source import BEAMS, Emitter
from hitweave.simulation.species import properties

_USUAL_PT = (0.2, 0.5, 1.0, 3.0, 10.0, 30.0, 100.0)  # GeV
_USUAL_THETA = (10.0, 20.0, 30.0, 45.0, 90.0)  # degrees
_BATCH = 500  # particles held at once
_MATERIAL_ANGLES, _MATERIAL_AZIMUTHS = 80, 24
_SHOT = 1  # the `particle_id` of the gun's particle


class Shot(NamedTuple):
    species: str
    p: float
    theta: float  # degrees from the beam


def usual_grid(detector: Detector) -> tuple[str, Sequence[float], Sequence[float]]:
    """The variable, its values and the polar angles. A stack takes those of its own source."""
    if not is_stack(detector.layers):
        return "pt", _USUAL_PT, _USUAL_THETA
    emitter, rng = Emitter(detector), np.random.default_rng(0)
    emitted = np.concatenate([emitter(rng) for _ in range(1 + int(500 / emitter.per_event))])
    momenta = np.stack([emitted[f"p{axis}"] for axis in "xyz"], axis=1) @ _beam_axes(detector).T
    theta = np.degrees(np.arctan2(np.hypot(momenta[:, 0], momenta[:, 1]), momenta[:, 2]))
    assert emitter.momentum is not None
    steps = np.geomspace(*emitter.momentum, 5), np.quantile(theta, (0.1, 0.5, 0.9))
    values, angles = (sorted({float(f"{value:.2g}") for value in own}) for own in steps)
    return "p", values, angles


def scan_points(
    label: str, detector: Detector, shots: Sequence[Shot], model: str | None, n: int, seed: int
) -> Iterator[ScanPoint]:
    """The detector is perfectly aligned, and has no noise or background."""
    calibration = detector.calibration.model_copy(update={"alignment": ()})
    detector = replace(detector, calibration=calibration)
    species = dict.fromkeys(shot.species for shot in shots)
    runs = {name: Reconstruction(detector, model, name) for name in species}
    return (_point(label, runs[shot.species], shot, n, seed) for shot in shots)


def material_points(label: str, detector: Detector, angles: Sequence[float]) -> list[MaterialPoint]:
    """At these angles, and at finer steps between them."""
    between = np.linspace(min(angles), max(angles), _MATERIAL_ANGLES)
    theta = np.union1d(between, angles)
    phi = (np.arange(_MATERIAL_AZIMUTHS) + 0.5) * 2 * np.pi / _MATERIAL_AZIMUTHS
    directions = _directions(detector, theta.repeat(len(phi)), np.tile(phi, len(theta)))
    crossed = radiation_lengths(detector, np.array(detector.description.source.centre), directions)
    means = crossed.reshape(len(theta), -1).mean(axis=1)
    return [MaterialPoint(label, *own) for own in zip(theta.tolist(), means.tolist(), strict=True)]


def _beam_axes(detector: Detector) -> Array:
    """Rows of two axes across the beam and one along it: z, or the way through a stack."""
    source, layers = detector.description.source, detector.layers
    if not is_stack(layers):
        return np.eye(3)
    axis = np.array(source.direction or layers["normal"][0])
    onward = np.sign(axis @ (layers["centre"].mean(axis=0) - source.centre)) or 1.0
    return np.array(plane_axes(tuple(onward * axis)))


def _directions(detector: Detector, theta: Array | float, phi: Array) -> Array:
    across, along = np.sin(np.radians(theta)), np.cos(np.radians(theta)) * np.ones(len(phi))
    local = np.column_stack([across * np.cos(phi), across * np.sin(phi), along])
    return np.asarray(local @ _beam_axes(detector))


def _point(label: str, run: Reconstruction, shot: Shot, n: int, seed: int) -> ScanPoint:
    # A point's particles depend on its own values alone, and not on the rest of the grid.
    values = np.array([shot.p, shot.theta], np.float32).view(np.uint32).tolist()
    rng, detector = np.random.default_rng([seed, BEAMS[shot.species], *values]), run.detector
    n_hits = n_found = 0
    errors, sigmas = [], []
    for start in range(0, n, _BATCH):
        particles = _gun(detector, shot, min(_BATCH, n - start), rng)
        events = simulate_particles(detector, particles, seed=int(rng.integers(2**62)))
        events = _without_later_turns(events, particles, detector)
        own = events.hits["particle_id"] == _SHOT
        n_hits += int(own.sum())
        error, sigma = _errors(run(events, np.where(own, _SHOT, -1)), particles, detector)
        errors.append(error)
        sigmas.append(sigma)
        if run.finder is not None:
            n_found += _found(run(events))
    error, sigma = np.concatenate(errors), np.concatenate(sigmas)
    tally = ResolutionTally(len(ERRORS))
    for slot, column in enumerate(error.T):
        if np.isfinite(column).any():  # as a momentum is not without a field
            tally.add(np.full((len(column), 1), slot), column)
    medians = [own[np.isfinite(own)] for own in sigma.T]
    return ScanPoint(
        *(label, shot.species, _rounded(shot.p * np.sin(np.radians(shot.theta)))),
        *(_rounded(shot.p), shot.theta, n_hits / n),
        fitted=Rate.of(len(error), n),
        efficiency=None if run.finder is None else Rate.of(n_found, n),
        resolution={name: tally.figure(slot) for slot, name in enumerate(ERRORS)},
        fit_error={
            k: float(np.median(v)) if len(v) else None for k, v in zip(ERRORS, medians, strict=True)
        },
    )


def _rounded(value: float) -> float:
    """Back to the number that the user gave, after the way through a sine."""
    return float(f"{value:.12g}")


def _gun(detector: Detector, shot: Shot, n: int, rng: np.random.Generator) -> Collection:
    """One particle an event, from the middle of the source, with alternating charges."""
    momentum = shot.p * _directions(detector, shot.theta, rng.uniform(-np.pi, np.pi, n))
    code, sign = BEAMS[shot.species], 1 - 2 * (np.arange(n) % 2)
    columns = {"pdg": sign * code, "charge": sign * properties(code)[1]}
    for k, axis in enumerate("xyz"):
        columns[f"v{axis}"] = np.full(n, detector.description.source.centre[k])
        columns[f"p{axis}"] = momentum[:, k]
    return Collection(np.arange(n + 1), columns)


def _without_later_turns(events: Events, particles: Collection, detector: Detector) -> Events:
    """After half a turn, a curler's hits remain but no longer count as its own."""
    hits, across = events.hits, field_frame(detector)[:2].T
    own, event = hits["particle_id"] == _SHOT, hits.group
    chord = (vectors_of(hits, "true_") - vectors_of(particles, "v")[event]) @ across
    returns = own & (np.vecdot(chord, vectors_of(particles, "p")[event] @ across) < 0)
    turned_at = np.full(len(events), np.inf)
    np.minimum.at(turned_at, event[returns], hits["true_time"][returns])
    labels = np.where(
        own & (hits["true_time"] >= turned_at[event]), UNLABELLED, hits["particle_id"]
    )
    return replace(events, hits=hits.with_columns(particle_id=labels))


def _found(events: Events) -> int:
    particles = match_majorities(events).particles
    return int(particles.double_majority[particles.particle_id == _SHOT].sum())


def _errors(events: Events, particles: Collection, detector: Detector) -> tuple[Array, Array]:
    """For each full fit, a row of its `ERRORS`, and a row of what its covariance expects.

    A momentum's error is that of the charge over it, which is Gaussian even for stiff tracks.
    """
    assert events.tracks is not None
    tracks = events.tracks.take(np.flatnonzero(events.tracks["status"] == FITTED))
    there = at_perigee(tracks, detector, np.array(detector.description.source.centre))
    true, axes = particles.take(tracks.group), _beam_axes(detector)
    ours, theirs = vectors_of(there, "p"), vectors_of(true, "p")
    covariance = there["covariance"].reshape(-1, 5, 5)
    # How the momentum changes with phi, tan_lambda and q_over_pt, which refer to the field.
    along, across = field_frame(detector)[2], np.abs(1 / there["q_over_pt"])
    slopes = np.stack(
        [np.cross(along, ours), np.outer(across, along), -ours / there["q_over_pt"][:, None]], 1
    )
    errors, variances = [], []
    for kept in (axes[:2], axes):  # pT, and then p
        found, wanted = ours @ kept.T, np.linalg.norm(theirs @ kept.T, axis=1)
        size = np.linalg.norm(found, axis=1)
        errors.append(np.sign(there["q_over_pt"]) * true["charge"] * wanted / size - 1)
        slope = np.vecdot(slopes @ kept.T, found[:, None]) * (wanted / size**3)[:, None]
        variances.append(np.einsum("ni,nij,nj->n", slope, covariance[:, 2:, 2:], slope))
    variances += [covariance[:, 0, 0], covariance[:, 1, 1]]
    whole = np.isfinite(there["q_over_pt" if detector.measures_momentum else "d0"])
    errors += [there["d0"], there["z0"]]
    return np.column_stack(errors)[whole], np.sqrt(np.column_stack(variances)[whole])
