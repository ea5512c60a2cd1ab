"""A checked model that is read from TOML and written to it."""

import tomllib
from pathlib import Path
from typing import Self

import tomli_w
from pydantic import BaseModel, ConfigDict, ValidationError

from hitweave.errors import InputError


def first_fault(error: ValidationError, *table: str) -> str:
    """The key, within the `table` that was checked, and what is wrong with it."""
    first = error.errors()[0]
    key = ".".join(map(str, [*table, *first["loc"]])) or "the file"
    return f"{key}: {first['msg']}"


class Settings(BaseModel):
    """Frozen, finite, and strict about unknown keys, which are usually misspelt ones."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        except ValidationError as error:
            raise InputError(f"{path}: {first_fault(error)}.") from None
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read as TOML: {error}.") from None

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude_defaults=True))
