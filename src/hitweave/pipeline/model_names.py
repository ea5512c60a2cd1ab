"""What a model's name stands for, found without loading any of it."""

from pathlib import Path

from hitweave.models.folder import CARD, read_card, shipped_models

RULES = "flow-rules"
FLOW_KINDS = ("flow", "flow-set")
_WITHOUT_WEIGHTS = ("baseline", "weave-spiral", RULES)


def shipped_names() -> frozenset[str]:
    return shipped_models().union(_WITHOUT_WEIGHTS)


def users_folder(model: str | Path | None) -> Path | None:
    """The model's folder, if it is not a shipped one. `./weave` and any `Path` name a folder."""
    if model is None or model in shipped_names() or not Path(model, CARD).is_file():
        return None
    return Path(model)


def is_flow(model: str | Path) -> bool:
    if folder := users_folder(model):
        return read_card(folder).kind in FLOW_KINDS
    return model in (*FLOW_KINDS, RULES)
