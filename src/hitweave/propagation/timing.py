"""Times of flight."""

import math

from hitweave.jit.kernel import inline
from hitweave.physics.helix import Helix, momentum
from hitweave.physics.units import LIGHT_SPEED
from hitweave.propagation.medium import Medium


@inline
def time_per_arc(helix: Helix, mass_per_charge: float) -> float:
    """Nanoseconds per mm of transverse path."""
    per_speed2 = 1 + helix.tan_lambda**2 + (mass_per_charge * helix.q_over_pt) ** 2
    return math.sqrt(per_speed2) * (1 / LIGHT_SPEED)


@inline
def arrival_time(helix: Helix, medium: Medium) -> float:
    """When a track is expected at its first hit: its own speed near the origin, then a parent's."""
    distance = math.sqrt(helix.x**2 + helix.y**2 + helix.z**2)
    own = min(distance, medium.prompt_distance)
    per_beta = math.hypot(1, medium.mass / (medium.charge * momentum(helix)))
    return (own * per_beta + distance - own) / LIGHT_SPEED
