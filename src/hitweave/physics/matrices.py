"""Products of stacked real matrices and vectors. NumPy has its own only from version 2.2."""

from hitweave.events.collection import Array


def matvec(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def vecmat(vectors: Array, matrices: Array) -> Array:
    return (vectors[..., None, :] @ matrices)[..., 0, :]
