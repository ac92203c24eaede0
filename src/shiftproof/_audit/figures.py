"""An audit's figures without its rows, as a model keeps them."""

from typing import Any

import polars as pl


class Figures:
    """The ``entries`` of `AuditReport.to_dict`, as attributes. ``groups`` is a frame."""

    def __init__(self, entries: dict[str, Any]) -> None:
        vars(self).update(entries, groups=pl.DataFrame(entries["groups"], infer_schema_length=None))
        self.entries = entries

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types."""
        return dict(self.entries)

    def __repr__(self) -> str:
        names = ("loss", "ordinary_risk", "worst_case_risk", "shift", "validation")
        return f"Figures({', '.join(f'{name}={self.entries[name]!r}' for name in names)})"
