"""An audit's figures without its rows, as a model file keeps them."""

from typing import Any

import polars as pl


class SavedAudit:
    """The entries of `AuditReport.to_dict`, as attributes. ``groups`` is a frame."""

    def __init__(self, figures: dict[str, Any]) -> None:
        vars(self).update(figures, groups=pl.DataFrame(figures["groups"], infer_schema_length=None))
        self._figures = figures

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types."""
        return dict(self._figures)

    def __repr__(self) -> str:
        names = ("loss", "ordinary_risk", "worst_case_risk", "shift", "validation")
        return f"SavedAudit({', '.join(f'{name}={self._figures[name]!r}' for name in names)})"
