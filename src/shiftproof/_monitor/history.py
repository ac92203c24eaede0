"""A model's record: one line of JSON for each audit and update."""

import hashlib
import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from .._atomic import atomic_write
from .._audit.jsonable import jsonable
from .._errors import InputError
from .._features.hashing import row_hashes
from .._outputs import has_content
from .._typing import Labels


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One ``step``, "audit" or "update", of the model ``version`` on the ``batch`` of rows.

    ``start`` and ``end`` are the rows' span in time. An update has made the ``new_version``.
    """

    step: str
    version: str | None
    batch: str
    start: str | None
    end: str | None
    rows: int
    loss: str
    risk: float
    limit: float | None = None
    coverage: float | None = None
    alarm: bool | None = None
    remedy: str | None = None
    new_version: str | None = None
    expected_gain: float | None = None
    changes: str | None = None


def checksum(target: Labels) -> str:
    """A name for a batch, from its labels in order."""
    hashes = row_hashes([pl.Series(target.tolist(), strict=False)])
    return hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()[:12]


def read_history(path: str | PathLike[str]) -> list[Entry]:
    """The entries of a record. An absent file has none."""
    if not has_content(path):
        return []
    try:
        lines = Path(path).read_bytes().splitlines()
        return [Entry(**json.loads(line)) for line in lines if line.strip()]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{path} exists and is not a model's history, so it would be lost. Choose another name."
        ) from error


def add_entry(path: str | PathLike[str], entry: Entry) -> list[Entry]:
    """Add a step to the record unless it is there, as when a job runs twice. Return all entries."""
    entries = read_history(path)
    same_rows = [each for each in entries if _rows_of(each) == _rows_of(entry)]
    # The second run of a job may start from the model that its first run made.
    versions = {each.version for each in same_rows if each.step == entry.step}
    made = {each.new_version for each in same_rows if each.version in versions}
    is_new_refit = entry.changes and all(entry.changes != each.changes for each in same_rows)
    if entry.version in versions | made and not is_new_refit:
        return entries
    entries.append(entry)
    with atomic_write(path) as stream:
        for each in entries:
            stream.write(f"{json.dumps(jsonable(vars(each)))}\n".encode())
    return entries


def _rows_of(entry: Entry) -> tuple[Any, ...]:
    return entry.batch, entry.start, entry.end
