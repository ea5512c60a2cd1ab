"""A checked model that is read from TOML and written to it."""

import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from hitweave.errors import InputError


class _UnknownKey(ValueError):
    def __init__(self, key: str, valid: list[str]) -> None:
        self.key = key
        guess = "".join(f" (perhaps '{name}')" for name in get_close_matches(key, valid, 1))
        super().__init__(f"there is no such key{guess}. The valid keys are {', '.join(valid)}")


def first_fault(error: ValidationError, *table: str) -> str:
    """The key, within the `table` that was checked, and what is wrong with it."""
    first = error.errors()[0]
    path, problem = [*table, *first["loc"]], first["msg"]
    if isinstance(cause := first.get("ctx", {}).get("error"), _UnknownKey):
        path, problem = [*path, cause.key], str(cause)
    return f"{'.'.join(map(str, path)) or 'the file'}: {problem}"


class Settings(BaseModel):
    """Frozen, finite, and strict about unknown keys, which are usually misspelt ones."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        """Before any other fault, as a misspelt key would otherwise be reported as missing."""
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise _UnknownKey(str(key), list(cls.model_fields))
        return given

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
