"""Which processes act on a particle in a tracker, for each kind of simulation."""

from typing import NamedTuple

from hitweave.simulation.hadrons import BREAKUP, CASCADE, SPALLATION


class Processes(NamedTuple):
    """What acts besides multiple scattering and the mean energy loss, which always do."""

    nuclear_model: int
    inelastic_length: float  # g/cm2 times Z/A
    elastic_length: float = 50.0  # g/cm2 times Z/A
    hard: bool = True  # without it, none of these processes acts
    decays: bool = True  # of charged pions and kaons
    delta_rays: bool = True
    photons: bool = False  # those of bremsstrahlung and of kaon decays are followed
    most_emitted: int = 27  # delta rays and photons, of one particle
    # These change no physics, only the random numbers that are drawn, and so a seed's events.
    draws_stable_lifetimes: bool = True
    draws_in_vacuum: bool = False


# For hadrons of a few hundred MeV in light matter.
WIRE_PROCESSES = Processes(BREAKUP, inelastic_length=28.0)
# As in TrackML's events.
LAYER_PROCESSES = Processes(SPALLATION, inelastic_length=14.0)
# In silicon and carbon. Energy is passed on to new particles, since a calorimeter will add it up.
FLOW_PROCESSES = Processes(
    CASCADE,
    inelastic_length=48.0,
    elastic_length=150.0,
    delta_rays=False,
    photons=True,
    most_emitted=32,
    draws_stable_lifetimes=False,
    draws_in_vacuum=True,
)
