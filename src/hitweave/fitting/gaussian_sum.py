"""The Gaussian sum filter (GSF) for electrons, on paths that a Kalman fit has linearised.

It runs from the last hit to the first. At each radiator, every component splits into one for each
part of the Bethe-Heitler mixture, and those that are closest in q/pT then merge again.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.events.schema import FITTED
from hitweave.fitting.bethe_heitler import row_for
from hitweave.fitting.kalman import update
from hitweave.fitting.paths import helix_of, is_sane, keep_helix
from hitweave.fitting.radiation import add_outer
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import shifted
from hitweave.propagation.matrices import (
    ZERO,
    Vector,
    added,
    dot,
    predict,
    row_of,
    scaled,
    set_row,
    store,
    transported,
    vector,
)
from hitweave.propagation.parameters import Q

_COMPONENTS = 5
_COMPONENT = np.dtype(
    [("mean", "f8", 5), ("covariance", "f8", (5, 5)), ("weight", "f8"), ("chi2", "f8")]
)
_LIGHTEST = 1e-6  # a weight below which a component is dropped
_MODE_STEPS = 5
_BLUR = 3.0  # of the highest peak's variance: the bare mode ignores the soft photons beside it


@kernel
def sum_gaussians(
    fits: Array, states: Array, radiators: Array, offsets: Array, mixtures: Array
) -> None:
    """Replace each fit's first state, covariance and chi2. Unused states have no rows."""
    room = _COMPONENTS * mixtures.shape[1]
    components = np.zeros(room, _COMPONENT)
    costs, moments = np.zeros((room, room)), np.zeros((4, room))
    for track in range(len(fits)):
        fit, start = fits[track], offsets[track]
        if fit.status != FITTED or not fit.bent:
            continue
        first = components[0]
        first.weight, first.chi2, n = 1.0, 0.0, 1
        store(first.mean, ZERO)
        _copy(states[start].covariance, first.covariance)  # the prior
        stop = start
        while stop < offsets[track + 1] and states[stop].n_rows:
            stop += 1
        for i in range(start, stop):
            if i > start:
                _predict(components[:n], states[i], radiators[i])
            if radiators[i].thickness:
                mixture = mixtures[row_for(radiators[i].thickness)]
                n = _split(components, n, radiators[i], mixture)
                n = _reduce(components, n, costs, moments)
            n = _weigh(components[:n], states[i])
        if n:
            _report(components[:n], vector(states[stop - 1].state), fit)


@inline
def _copy(source: Array, target: Array) -> None:
    for i in range(5):
        set_row(target, i, row_of(source, i))


@inline
def _predict(components: Array, state: Record, radiator: Record) -> None:
    if radiator.thickness:
        add_outer(state.noise, vector(radiator.kink), -radiator.room)
    for k in range(len(components)):
        own = components[k]
        mean = transported(state.transport, vector(own.mean))
        store(own.mean, added(mean, vector(state.mismatch), 1.0))
        predict(own.covariance, state.transport, state.noise, own.covariance)


@inner
def _split(components: Array, n: int, radiator: Record, mixture: Array) -> int:
    """Against the flight, q/pT is multiplied by the fraction z that the electron kept."""
    kink = vector(radiator.kink)
    for j in range(len(mixture) - 1, -1, -1):  # the last children take their parents' places
        part, lost = mixture[j], mixture[j].mean - 1
        for k in range(n):
            parent, child = components[k], components[j * n + k]
            q, with_q = radiator.q_over_pt + parent.mean[Q], row_of(parent.covariance, Q)
            variance = part.variance * (q * q + with_q[Q]) + lost * lost * with_q[Q]
            for i in range(5):
                row = added(row_of(parent.covariance, i), with_q, lost * kink[i])
                set_row(
                    child.covariance, i, added(row, kink, lost * with_q[i] + variance * kink[i])
                )
            store(child.mean, added(vector(parent.mean), kink, lost * q))
            child.weight, child.chi2 = parent.weight * part.weight, parent.chi2
    return n * len(mixture)


@inner
def _reduce(components: Array, n: int, costs: Array, moments: Array) -> int:
    """Merge the closest pair until few are left. `costs` holds each pair below its diagonal."""
    for k in range(n if n > _COMPONENTS else 0):
        _note(components[k], k, moments)
        for j in range(k):
            costs[k, j] = _cost(moments, k, j)
    while n > _COMPONENTS:
        least, a, b = math.inf, 0, 1
        for k in range(1, n):
            for j in range(k):
                if costs[k, j] < least:
                    least, a, b = costs[k, j], j, k
        _merge(components[a], components[b])
        n -= 1
        components[b] = components[n]
        for i in range(4):
            moments[i, b] = moments[i, n]
        _note(components[a], a, moments)
        for j in range(n):
            costs[max(j, b), min(j, b)] = costs[n, j]
        for j in range(n):
            costs[max(j, a), min(j, a)] = _cost(moments, a, j)
    return n


@inline
def _note(component: Record, k: int, moments: Array) -> None:
    moments[0, k], moments[1, k] = 1 / component.weight, component.mean[Q]
    moments[2, k], moments[3, k] = component.covariance[Q, Q], 1 / component.covariance[Q, Q]


@inline
def _cost(moments: Array, a: int, b: int) -> float:
    """The symmetric Kullback-Leibler distance in q/pT, times the pair's reduced weight."""
    gap2 = (moments[1, a] - moments[1, b]) ** 2
    distance = (moments[2, a] + gap2) * moments[3, b] + (moments[2, b] + gap2) * moments[3, a] - 2
    return distance / (moments[0, a] + moments[0, b])


@inline
def _merge(into: Record, other: Record) -> None:
    """Keep the pair's weight, mean and covariance."""
    into.weight += other.weight
    share, gap = other.weight / into.weight, added(vector(other.mean), vector(into.mean), -1.0)
    for i in range(5):
        row = added(
            scaled(row_of(into.covariance, i), 1 - share), row_of(other.covariance, i), share
        )
        set_row(into.covariance, i, added(row, gap, share * (1 - share) * gap[i]))
    store(into.mean, added(vector(into.mean), gap, share))
    into.chi2 += share * (other.chi2 - into.chi2)


@inner
def _weigh(components: Array, state: Record) -> int:
    """Update each component with a hit. Gives the number of those that keep some weight."""
    best = -math.inf
    for k in range(len(components)):
        own, chi2, density2 = components[k], 0.0, components[k].weight ** 2
        for j in range(state.n_rows):
            row = row_of(state.rows, j)
            gain, precision = update(own.covariance, row, state.variance[j])
            innovation = state.measured[j] - dot(row, vector(own.mean))
            store(own.mean, added(vector(own.mean), gain, innovation))
            chi2, density2 = chi2 + innovation**2 * precision, density2 * precision
        own.weight, own.chi2 = 0.5 * (math.log(density2) - chi2), own.chi2 + chi2
        best = own.weight if own.weight > best else best
    n = 0
    for k in range(len(components)):
        components[k].weight = math.exp(components[k].weight - best)
        if components[k].weight > _LIGHTEST:
            components[n] = components[k]
            n += 1
    return n


@inner
def _report(components: Array, fitted: Vector, fit: Record) -> None:
    """The state is the mixture's mean at the blurred mode of q/pT, and the covariance is about it.

    `fitted` is what the Kalman fit made of the same reference, and has moved the track by.
    """
    peak = 0
    for k in range(len(components)):
        a, b = components[k], components[peak]
        if a.weight**2 * b.covariance[Q, Q] > b.weight**2 * a.covariance[Q, Q]:
            peak = k
    state, blur = vector(components[peak].mean), _BLUR * components[peak].covariance[Q, Q]
    for _ in range(_MODE_STEPS):
        total, weights = ZERO, 0.0
        for k in range(len(components)):
            own = components[k]
            precision = 1 / (own.covariance[Q, Q] + blur)
            weight = own.weight * precision**1.5
            weight *= math.exp(-0.5 * precision * (state[Q] - own.mean[Q]) ** 2)
            total, weights = added(total, vector(own.mean), weight), weights + weight
        state = scaled(total, 1 / weights)

    whole = components[0]
    for k in range(1, len(components)):
        _merge(whole, components[k])
    add_outer(whole.covariance, added(vector(whole.mean), state, -1.0), 1.0)
    helix = shifted(helix_of(fit.first), *added(state, fitted, -1.0))
    if is_sane(helix) and whole.covariance[Q, Q] > 0:
        keep_helix(fit.first, helix)
        _copy(whole.covariance, fit.covariance)
        fit.chi2 = whole.chi2
