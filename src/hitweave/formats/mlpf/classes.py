"""The class that a particle has as a target or as a candidate."""

import numpy as np

from hitweave.events.collection import Array


def particle_class(pdg: Array, on_track: Array) -> Array:
    """As an unsigned `pdg`. A track stands for a charged particle, a cluster for a neutral one."""
    kind = np.abs(pdg)
    charged = np.where((kind == 11) | (kind == 13), kind, 211)
    return np.where(on_track, charged, np.where((kind == 11) | (kind == 22), 22, 130))


def signed_class(pdg: Array, charge: Array) -> Array:
    """A candidate's `pdg`. By convention the negative leptons have the positive codes."""
    kind, sign = particle_class(pdg, charge != 0), np.sign(charge).astype(np.int64)
    return np.where(sign == 0, kind, np.where(kind == 211, sign, -sign) * kind)
