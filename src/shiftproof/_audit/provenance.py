"""Which model and which data a result is about."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from .._data.instants import Instants
from .over_time import time_texts

_DIGITS = 12
_MOST_FILES = 3


@dataclass(frozen=True)
class Provenance:
    """The names of the ``model`` file and the ``data`` files, and the data's ``span`` in time.

    The model's ``version`` is the start of its file's SHA-256 checksum.
    """

    model: str | None = None
    version: str | None = None
    data: tuple[str, ...] = ()
    span: tuple[str, str] | None = None

    @classmethod
    def of(
        cls,
        model: str | PathLike[str] | None,
        content: bytes | None,
        data: Iterable[str | PathLike[str]],
        instants: Instants | None,
    ) -> Self:
        """From the path and ``content`` of a model file. Folders are left out of the names."""
        span = None
        if instants is not None:
            first, last = time_texts(instants.labels[[0, -1]])
            span = first, last
        return cls(
            None if model is None else Path(model).name,
            None if content is None else hashlib.sha256(content).hexdigest()[:_DIGITS],
            tuple(Path(path).name for path in data if path != "-"),
            span,
        )

    def to_dict(self) -> dict[str, Any]:
        """The model, its version and the span. The same rows give the same from any file."""
        return {"model": self.model, "version": self.version, "span": self.span and list(self.span)}

    def facts(self) -> dict[str, str]:
        """What is known, under the labels of a page."""
        files = ", ".join(self.data[:_MOST_FILES])
        if len(self.data) > _MOST_FILES:
            files += f" and {len(self.data) - _MOST_FILES:,} more"
        facts = {
            "Model": self.model,
            "Version": self.version,
            "Data": files,
            "Span": self.span and " to ".join(self.span),
        }
        return {label: text for label, text in facts.items() if text}
