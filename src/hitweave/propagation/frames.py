"""Track states and their covariances, from one frame to another."""

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import inner, kernel
from hitweave.physics.helix import Helix
from hitweave.propagation.matrices import predict, set_column
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import (
    axes_of,
    free_change,
    free_state,
    helix_in,
    local_change,
)
from hitweave.propagation.runge_kutta import field_in


@inner
def reframed(helix: Helix, old: Array, new: Array, medium: Medium, jacobian: Array) -> Helix:
    """The state in the `new` frame. `jacobian` gets its parameters' derivatives by the `old`."""
    state = free_state(helix, old)
    after, field = helix_in(state, new), field_in(medium, state.position)[0]
    axes, axes_after = axes_of(helix, old), axes_of(after, new)
    for k in range(5):
        set_column(jacobian, k, local_change(axes_after, field, free_change(axes, k)))
    return after


@kernel
def reframe(helices: Array, covariances: Array, new: Array, medium: Medium) -> None:
    """Change rows of states and their covariances in place, from the medium's frame to `new`."""
    jacobian, no_noise = np.empty((5, 5)), np.zeros((5, 5))
    for i in range(len(helices)):
        x, y, z, c, s, dip, q = helices[i]
        after = reframed(Helix(x, y, z, c, s, dip, q), medium.frame, new, medium, jacobian)
        for k in range(7):
            helices[i, k] = after[k]
        predict(covariances[i], jacobian, no_noise, covariances[i])


@kernel
def fields_at(points: Array, medium: Medium) -> Array:
    """The field at rows of x, y and z, all in the detector's coordinates."""
    fields = np.empty((len(points), 3))
    for i in range(len(points)):
        point = points[i, 0], points[i, 1], points[i, 2]
        fields[i, 0], fields[i, 1], fields[i, 2] = field_in(medium, point)[0]
    return fields
