"""Network inputs of events that are scored again and again, as in a search or a training."""

from collections.abc import Callable, Hashable

from hitweave.events.collection import Array, Collection

_MOST_HITS = 150_000  # whose inputs take about 250 MB


class KnownInputs:
    """For one detector. In a solenoid, making the inputs costs several times the network."""

    def __init__(self) -> None:
        self._inputs: dict[Hashable, dict[str, Array]] = {}
        self._hits = 0

    def of(
        self, hits: Collection, recipe: Hashable, make: Callable[[], dict[str, Array]]
    ) -> dict[str, Array]:
        """`recipe` stands for all but the hits on which the result of `make` depends."""
        key = (recipe, *(hits[name].tobytes() for name in ("x", "y", "z", "layer")))
        if key in self._inputs:
            return self._inputs[key]
        inputs = make()
        if self._hits + len(hits) <= _MOST_HITS:
            self._inputs[key], self._hits = inputs, self._hits + len(hits)
        return inputs
