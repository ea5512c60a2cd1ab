"""What decides a learned finder before any training: its kind, size and way of learning."""

from typing import Literal, Self

from pydantic import PositiveFloat, PositiveInt, ValidationError

from hitweave.detectors.settings import Settings, first_fault
from hitweave.errors import InputError
from hitweave.models.folder import Model

DESIGN = "design.json"
ANY_TRACKS = (1, 100)


class Design(Settings):
    """Plain values. A model folder carries its design."""

    kind: str
    preset: Literal["shipped", "paper"] = "shipped"  # names the architecture
    width: PositiveInt
    depth: PositiveInt
    heads: PositiveInt = 1
    learning_rate: PositiveFloat
    optimiser: Literal["muon", "adam", "adamw"] = "muon"
    batch: PositiveInt  # events in a step of the optimiser
    tracks: tuple[PositiveInt, PositiveInt] = ANY_TRACKS  # in an event to train on
    options: dict[str, int | float | str] = {}  # noqa: RUF012 (those of one kind)

    @property
    def published(self) -> bool:
        return self.preset == "paper"

    @property
    def raw(self) -> bool:
        """Whether `encdec` or `unet` gets plain coordinates. No preset of release 0.1.0 did."""
        return self.options.get("inputs") == "raw"

    @property
    def uses_triplets(self) -> bool:
        """Whether an encoder's neighbours are chosen as they are in a solenoid."""
        return self.options.get("support") == "triplets"

    def changed(self, **changes: object) -> Self:
        """A checked copy. A change may name one of the `options` too."""
        options = {k: changes.pop(k, value) for k, value in self.options.items()}
        for name, value in options.items():
            sort = type(self.options[name])
            if not isinstance(value, sort) and not (sort is float and isinstance(value, int)):
                raise InputError(f"{self.kind}: {name} must be of the type {sort.__name__}.")
        try:
            design = self.model_validate({**self.model_dump(), "options": options, **changes})
        except ValidationError as error:
            raise InputError(f"{self.kind}: {first_fault(error)}.") from None
        if design.width % design.heads or design.tracks[0] > design.tracks[1]:
            raise InputError(f"{self.kind}: heads must divide width, and tracks must not fall.")
        return design

    @classmethod
    def of(cls, model: Model) -> Self:
        if DESIGN not in model.files:
            raise InputError(f"{model.folder} holds a model of the kind '{model.card.kind}'.")
        return cls.model_validate_json(model.files[DESIGN])
