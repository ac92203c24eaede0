"""The tables and names that a workflow is given: files or frames, and one name or several."""

from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from typing import Any, TypeAlias, TypedDict

import polars as pl

from .._errors import InputError
from .._spelling import option
from .._tables.cells import as_text
from .._tables.frames import as_frame, offsets_in
from .._tables.names import find_column
from .._tables.options import ReadOptions, Schema
from .._tables.tables import Table, load_table, rename_like
from .._text import counted
from .._typing import Floats

# A path, a list of paths, or a polars or pandas frame.
Data: TypeAlias = Any
Names: TypeAlias = str | Sequence[str]


class Reading(TypedDict, total=False):
    """The keywords of `read_table`, and whether labels that differ only in case stay apart."""

    format: str | None
    separator: str | None
    encoding: str | None
    decimal: str | None
    dates: str | None
    header: bool | None
    skip_rows: int | None
    skip_footer: int | None
    sheet: str | int | None
    missing: Names
    text: Names
    match_case: bool


def read_options(reading: Reading) -> ReadOptions:
    """Check the keywords that say how to read a file."""
    if unknown := sorted(set(reading) - set(Reading.__annotations__)):
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}.")
    given: dict[str, Any] = dict(reading)
    given["missing"] = names(reading.get("missing", ()))
    given["text"] = names(reading.get("text", ()))
    return ReadOptions(**given)


def names(given: Names) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def paths_of(*inputs: object) -> list[Any]:
    """Those of the inputs that are paths, or lists of paths, in one list."""
    items = (item for x in inputs for item in (x if isinstance(x, list | tuple) else [x]))
    return [item for item in items if isinstance(item, str | PathLike)]


def read(
    data: Data,
    options: ReadOptions,
    *,
    like: Schema | None = None,
    unused: Sequence[str] = (),
    needed: Sequence[str] | None = None,
) -> Table:
    """Read files as `load_table` does, or take a frame as it is."""
    if isinstance(data, Table):
        return data
    if paths_of(data):
        return load_table(data, options, like=like, unused=unused, needed=needed)
    defaults = asdict(ReadOptions(match_case=options.match_case, text=options.text))
    for name, value in asdict(options).items():
        if value != defaults[name]:
            raise InputError(f"{option(name)} is for files, but a frame was given. Leave it out.")
    frame = as_frame(data).with_columns(pl.selectors.float().fill_nan(None))
    if frame.is_empty():
        raise InputError("The frame has no rows. Pass one that has.")
    frame = rename_like(frame, like.names if like else ())
    texts = [find_column(frame.columns, name, option("text")) for name in options.text]
    frame = frame.with_columns(as_text(frame[name]) for name in dict.fromkeys(texts))
    match_case = options.match_case or (like is not None and like.match_case)
    return Table(
        frame, Schema(names=tuple(frame.columns), match_case=match_case), offsets=offsets_in(data)
    )


def files_for_cluster(data: Data) -> list[Any]:
    """The paths that a cluster's workers are to read."""
    if paths := paths_of(data):
        return paths
    raise InputError(f"{option('scheduler')} reads Parquet files, not a frame. Pass their paths.")


def numbers_in(frame: pl.DataFrame, name: str, given_as: str) -> Floats:
    """The column of numbers that the option ``given_as`` names. It may have no gaps."""
    column = frame[find_column(frame.columns, name, given_as)]
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise InputError(f"{given_as} needs numbers, but {column.name!r} holds {column.dtype}.")
    return complete(column.cast(pl.Float64).fill_nan(None), given_as).to_numpy()


def complete(column: pl.Series, given_as: str) -> pl.Series:
    """The column, which may have no gaps."""
    if gaps := column.null_count():
        raise InputError(
            f"{column.name!r} ({given_as}) is missing in {counted(gaps, 'row')}. Leaving them out "
            "could flatter the model, so fill them or remove them yourself."
        )
    return column
