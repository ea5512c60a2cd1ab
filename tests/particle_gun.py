"""Single particles in CLD."""

import numpy as np

from hitweave.detectors.detector import load_detector
from hitweave.simulation.flow.event import FlowSimulator, flow_events
from hitweave.simulation.hadrons import TRACED
from hitweave.simulation.species import properties


def shoot(pdg, momentum, count=300, cosines=(-0.6, 0.6)):
    """One particle an event, from the origin."""
    simulator, rng, made = FlowSimulator(load_detector("cld")), np.random.default_rng(1), []
    for _ in range(count):
        row = np.zeros(1, TRACED)
        row["pdg"], (row["mass"], row["charge"], _) = pdg, properties(pdg)
        cosine, phi = rng.uniform(*cosines), rng.uniform(0, 2 * np.pi)
        pt = momentum * np.sqrt(1 - cosine**2)
        row["px"], row["py"], row["pz"] = pt * np.cos(phi), pt * np.sin(phi), momentum * cosine
        made.append(simulator.event(rng, row, 0.0, False))
    return flow_events("gun", range(count), made)
