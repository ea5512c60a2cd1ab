"""What `show` returns."""

import html
from base64 import b64encode
from dataclasses import asdict, dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import pyarrow as pa

from hitweave.errors import InputError
from hitweave.reporting.event.findings import Finding
from hitweave.reporting.event.page import page_of
from hitweave.reporting.event.scene import Scene
from hitweave.reporting.saving import PAGE

MAX_STACKED = 10  # events in one PNG or SVG

_COLUMNS = {
    **{"source": pa.string(), "event_id": pa.int64(), "kind": pa.string(), "subject": pa.string()},
    **{"id": pa.int64(), "cause": pa.string(), "reason": pa.string(), "pt": pa.float64()},
    "hits": pa.int64(),
    "related": pa.list_(pa.struct({"subject": pa.string(), "id": pa.int64()})),
}


@dataclass(frozen=True, repr=False)
class Display:
    """A few events, drawn. A notebook shows them inline, and `print` lists what went wrong."""

    path: Path | None
    scenes: list[Scene] = field(repr=False)
    light: bool = False

    @property
    def findings(self) -> list[Finding]:
        """Each lost particle, and each fake, cloned or unfitted track, with its reason."""
        return [finding for scene in self.scenes for finding in scene.findings]

    def to_dict(self) -> dict[str, Any]:
        events = [
            {"source": s.source, "event_id": s.event_id, "graded": s.graded, **s.counts}
            for s in self.scenes
        ]
        findings = [
            asdict(f) | {"related": [{"subject": noun, "id": k} for noun, k in f.related]}
            for f in self.findings
        ]
        return {"output": self.path and str(self.path), "events": events, "findings": findings}

    def to_arrow(self) -> pa.Table:
        """A row for each finding."""
        return pa.Table.from_pylist(self.to_dict()["findings"], pa.schema(_COLUMNS))

    def to_html(self) -> str:
        return page_of(self.scenes, self.light)

    def to_text(self, most: int | None = None) -> str:
        """Each event's findings, or the first `most` of them."""
        lines = []
        for scene in self.scenes:
            lines.append(f"{scene.source}, event {scene.event_id}: {scene.summary}")
            lines += [f"  {f.title}. {f.reason}" for f in scene.findings[:most]]
            if most is not None and len(scene.findings) > most:
                lines.append(f"  And {len(scene.findings) - most:,} more, which --json lists.")
        return "\n".join(lines)

    def write(self, file: Path | BytesIO, suffix: str) -> None:
        if suffix == PAGE:
            assert isinstance(file, Path)
            file.write_text(self.to_html(), "utf-8")
        else:
            from hitweave.reporting.event.picture import save_picture  # slow to import

            save_picture(self.scenes, file, suffix, self.light)

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return self.to_text(most=10)

    def _repr_html_(self) -> str:
        try:
            page = self.to_html()
        except InputError as missing:  # without plotly, a picture still shows
            Display(None, self.scenes[:1], self.light).write(picture := BytesIO(), ".png")
            return (
                f'<img src="data:image/png;base64,{b64encode(picture.getvalue()).decode()}">'
                f"<p>The interactive page is not shown. {html.escape(str(missing))}</p>"
            )
        return (
            '<iframe sandbox="allow-scripts allow-downloads" title="Event display"'
            f' style="width:100%;height:720px;border:0" srcdoc="{html.escape(page)}"></iframe>'
        )
