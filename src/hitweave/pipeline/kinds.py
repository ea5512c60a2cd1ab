"""Whether a model's name means particle flow, found without loading any of it."""

from pathlib import Path

from hitweave.models.folder import CARD, read_card

RULES = "flow-rules"
FLOW_KINDS = ("flow", "flow-set")


def is_flow(model: str | Path) -> bool:
    if model in (*FLOW_KINDS, RULES):
        return True
    return Path(model, CARD).is_file() and read_card(Path(model)).kind in FLOW_KINDS
