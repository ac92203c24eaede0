"""An output may replace only a file of its own kind, so that a slip of the hand loses no data."""

import os
from pathlib import Path
from typing import Literal, TypeAlias

from ._errors import InputError

OutputKind: TypeAlias = Literal["model", "page"]

_SUFFIXES: dict[str, OutputKind] = {".model": "model", ".html": "page", ".htm": "page"}


def has_content(path: str | os.PathLike[str] | None) -> bool:
    """Whether writing to ``path`` would replace anything."""
    if path is None or path == "-":
        return False
    return Path(path).is_file() and Path(path).stat().st_size > 0


def kind_of_output(path: str | os.PathLike[str]) -> OutputKind | None:
    """Whether a file is a model or a page, by its first bytes or else by its name."""
    with Path(path).open("rb") as stream:
        start = stream.read(40)
    # A zip archive names its first member at byte 30.
    if start.startswith(b"PK") and start[30:] == b"model.json":
        return "model"
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "page"
    return _SUFFIXES.get(Path(path).suffix.lower())


def check_replaceable(path: str | os.PathLike[str] | None, kind: OutputKind) -> None:
    """Refuse to write a model or a page over a file that is something else."""
    if path is not None and has_content(path) and kind_of_output(path) != kind:
        raise would_be_lost(path, f"a {kind}")


def would_be_lost(path: str | os.PathLike[str], kind: str) -> InputError:
    """The refusal to replace a file that is not of this ``kind``."""
    return InputError(
        f"{path} exists and is not {kind}, so it would be lost. Choose another name for the "
        "output, or delete that file first."
    )
