"""Parquet tables that Dask's workers read piece by piece, each as the whole would be read."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from .._cluster.cluster import ClusterData
from .._data.roles import Roles
from .._errors import InputError
from .._solvers.data import Held
from .._spelling import option
from .._text import listing
from .._typing import Floats, Indices
from . import limits
from .cells import as_text, unify
from .column_types.convert import Converter
from .dataset import (
    Dataset,
    assign_roles,
    check_targets,
    is_classification,
    labels_of,
    split_table,
)
from .derived_groups import cut_if_numeric, derive_groups, short_name
from .kinds import kind_of
from .locate import PARQUET, Paths, Source, find_sources
from .names import match_columns
from .options import Kind, ReadOptions, Schema
from .parse.parquet import Piece, declared_kinds, find_pieces
from .rules import parse_rule
from .tables import Table, known_columns, rename_like, text_kinds

# So many pieces are predicted at a time, which bounds what waits to be written.
_WINDOW = 32
_EXAMPLES = 100_000


@dataclass(frozen=True)
class _Reader:
    """Reads a piece with fixed kinds and spellings, so that all pieces agree."""

    options: ReadOptions
    schema: Schema
    spellings: dict[str, dict[str, str]]

    def table(self, piece: Piece) -> Table:
        written = piece.read()
        frame = known_columns(written, _converter(piece, self.options, self.schema), self.schema)
        respelled = (frame[name].replace(usual) for name, usual in self.spellings.items())
        return Table(frame.with_columns(respelled), self.schema)


@dataclass(frozen=True)
class SurveyedTable:
    """A table's pieces, and the kinds of its columns."""

    pieces: Held
    reader: _Reader
    rows: int

    @property
    def header(self) -> Table:
        """The columns, without rows."""
        return Table(pl.DataFrame(schema=list(self.reader.schema.kinds)), self.reader.schema)

    def sample(self, size: int, seed: int) -> tuple[Table, Indices]:
        """About ``size`` random rows, or all if there are no more, and their places."""
        parts = ClusterData().collect(_draw, self.reader, size / self.rows, seed, self.pieces)
        frames, places = zip(*parts, strict=True)
        frame = pl.concat(frames, how="vertical_relaxed")
        return Table(frame, self.reader.schema), np.concatenate(places)

    def count_groups(self, names: Sequence[str]) -> tuple[pl.DataFrame, Floats]:
        """The groups of each piece, as text, and their numbers of rows."""
        parts = ClusterData().collect(_count_groups, self.reader, names, self.pieces)
        frames, counts = zip(*parts, strict=True)
        return pl.concat(frames), np.concatenate(counts)


@dataclass(frozen=True)
class PartitionedTable:
    """A table's pieces, and what must be known of all to read each.

    ``groups`` are as `derive_groups` takes them, and ``roles.groups`` the columns among them.
    """

    pieces: Held
    reader: _Reader
    roles: Roles
    classes: list[Any] | None
    rows: int
    groups: tuple[str, ...]

    @property
    def read(self) -> "PieceReader":
        """A function for the workers, which does not carry the list of pieces."""
        return PieceReader(self.reader, self.roles, self.classes, self.groups)


@dataclass(frozen=True)
class PieceReader:
    """Gives a piece as a table and as a dataset, whose groups are text in every piece."""

    reader: _Reader
    roles: Roles
    classes: list[Any] | None
    groups: tuple[str, ...]

    def __call__(self, piece: Piece) -> tuple[Table, Dataset]:
        table = self.reader.table(piece)
        match_case = self.reader.options.match_case
        classification = self.classes is not None
        data = split_table(table, self.roles, classification, self.classes, match_case=match_case)
        groups = data.groups
        if self.groups != self.roles.groups:
            groups = derive_groups(table.frame[data.rows], self.groups, match_case=match_case)
        if groups is None:
            return table, data
        roles = replace(data.roles, groups=tuple(groups.columns))
        return table, replace(data, groups=pl.DataFrame(list(map(as_text, groups))), roles=roles)


def survey_table(paths: Paths, options: ReadOptions, like: Schema | None = None) -> SurveyedTable:
    """Find a table's pieces and the kinds of its columns, as `load_table` would read them."""
    held = Held(_find(paths))
    like = like or Schema()
    options = replace(options, match_case=options.match_case or like.match_case)
    survey = ClusterData().merge(_add_surveys, _survey, options, like, held)
    kinds = {name: kind for name in survey.stored if (kind := survey.kind(name))}
    kinds |= {name: like.kinds[name] for name in kinds if name in like.kinds}
    schema = replace(like, kinds=kinds, names=tuple(survey.stored), missing=survey.missing)
    schema = replace(schema, percent=tuple(sorted(survey.percent)), match_case=options.match_case)
    return SurveyedTable(held, _Reader(options, schema, {}), survey.rows)


def open_partitions(
    table: SurveyedTable,
    typed: Roles,
    *,
    cut_numbers: bool,
    task: str | None = None,
    classes: Sequence[Any] | None = None,
) -> PartitionedTable:
    """Settle the columns' roles, classes and groups for all pieces, like `make_grouped_dataset`."""
    held, reader = table.pieces, table.reader
    options, kinds = reader.options, reader.schema.kinds
    is_rule = {x: not match_columns(list(kinds), [x]) and parse_rule(x) for x in typed.groups}
    columns = [short_name(name) for name in typed.groups if not is_rule[name]]
    roles = assign_roles(table.header, replace(typed, groups=tuple(columns)))
    target = str(roles.target)
    share = _EXAMPLES / table.rows
    counts = ClusterData().merge(_add_counts, _count_labels, reader, roles, share, held)
    groups = [cut_if_numeric(counts.examples, x) if cut_numbers else x for x in typed.groups]
    check_targets(target, counts.filled, counts.rows)
    spellings = {
        name: unify(labels.items(), match_case=options.match_case)
        for name, labels in counts.labels.items()
        if kinds[name] == "text" and labels
    }
    values = pl.Series(target, list(counts.labels[target]), strict=False)
    values = values.replace(spellings[target]) if target in spellings else values
    found = None
    if classes is not None or is_classification(values, task):
        labels = labels_of(values, classes, match_case=options.match_case).drop_nulls().unique()
        limits.CLASSES.check(len(labels), f"The target {target!r}")
        found = labels.sort().to_list()
    reader = replace(reader, spellings=spellings)
    named = roles.groups if groups == columns else tuple(groups)
    return PartitionedTable(held, reader, roles, found, counts.filled, named)


def map_in_order(
    function: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame],
    paths: Paths,
    options: ReadOptions,
    like: Schema,
) -> Iterator[pl.DataFrame]:
    """Call ``function`` on the workers with what `stream_table` would yield, and yield in order."""

    def apply(piece: Piece) -> pl.DataFrame:
        written = piece.read()
        return function(known_columns(written, _converter(piece, options, like), like), written)

    pieces = _find(paths)
    for start in range(0, len(pieces), _WINDOW):
        yield from ClusterData().collect(apply, Held(pieces[start : start + _WINDOW]))


def _find(paths: Paths) -> list[Piece]:
    sources = find_sources(paths)
    for source in sources:
        if not source.paths or any(path.suffix.lower() not in PARQUET for path in source.paths):
            raise InputError(
                f"{option('scheduler')} reads Parquet only, which {source.name} is not. Convert "
                f"it, or leave out {option('scheduler')}."
            )
    files = tuple(path.absolute() for source in sources for path in source.paths)
    keys = tuple(keys for source in sources for keys in source.keys)
    if pieces := find_pieces(Source(sources[0].name, files, keys)):
        return pieces
    raise InputError(f"{sources[0].name} has no rows of data. Check the path.")


def _converter(piece: Piece, options: ReadOptions, like: Schema) -> Converter:
    converter = Converter(str(piece.path), options, like)
    converter.rows_before = piece.start
    return converter


@dataclass(frozen=True)
class _Survey:
    """Each column's kinds, as stored and as read, in the pieces where it has values."""

    stored: dict[str, set[Kind | None]]
    read: dict[str, set[Kind | None]]
    percent: set[str]
    missing: tuple[str, ...]
    rows: int

    def kind(self, name: str) -> Kind | None:
        """The kind that the column would have in the whole table."""
        if len(self.stored[name]) > 1:
            kinds = listing(sorted(map(str, self.stored[name])))
            raise InputError(f"The parts give {name!r} the types {kinds}. Write them with one.")
        return next(iter(self.read[name])) if len(self.read[name]) == 1 else "text"


def _survey(options: ReadOptions, like: Schema, piece: Piece) -> _Survey:
    stored = rename_like(piece.read(), like.names)
    kinds = declared_kinds(stored) | like.kinds | text_kinds(stored.columns, options, like)
    converter = _converter(piece, options, like)
    read = converter.convert(stored, kinds)
    return _Survey(
        _kinds_in(stored), _kinds_in(read), converter.percent, converter.missing, len(stored)
    )


def _kinds_in(frame: pl.DataFrame) -> dict[str, set[Kind | None]]:
    return {column.name: {kind_of(column.dtype)} if column.count() else set() for column in frame}


def _add_surveys(parts: list[_Survey]) -> _Survey:
    names = parts[0].stored
    if odd := {name for part in parts for name in part.stored.keys() ^ names.keys()}:
        raise InputError(f"Only some parts have {min(odd)!r}. Give all the same columns.")
    return _Survey(
        {name: set().union(*(part.stored[name] for part in parts)) for name in names},
        {name: set().union(*(part.read[name] for part in parts)) for name in names},
        set().union(*(part.percent for part in parts)),
        parts[0].missing,
        sum(part.rows for part in parts),
    )


@dataclass(frozen=True)
class _Counts:
    """The rows, those with a target, and how often each label of the target and groups occurs.

    ``examples`` are some rows of the groups' columns, enough to cut a number into ranges.
    """

    rows: int
    filled: int
    labels: dict[str, Counter[Any]]
    examples: pl.DataFrame


def _count_labels(reader: _Reader, roles: Roles, share: float, piece: Piece) -> _Counts:
    frame = reader.table(piece).frame
    labels = {}
    for name in (str(roles.target), *roles.groups):
        counts = frame[name].drop_nulls().alias("label").value_counts()
        # Of numbers it only matters whether there are more than there may be classes.
        most = len(counts) if frame[name].dtype == pl.String else limits.CLASSES.most + 1
        labels[name] = Counter(dict(counts.head(most).iter_rows()))
    examples = frame[_some_rows(len(frame), share, 0, piece)].select(roles.groups)
    return _Counts(len(frame), frame[str(roles.target)].count(), labels, examples)


def _draw(reader: _Reader, share: float, seed: int, piece: Piece) -> tuple[pl.DataFrame, Indices]:
    frame = reader.table(piece).frame
    rows = _some_rows(len(frame), share, seed, piece)
    return frame[rows], piece.offset + rows


def _count_groups(
    reader: _Reader, names: Sequence[str], piece: Piece
) -> tuple[pl.DataFrame, Floats]:
    groups = derive_groups(reader.table(piece).frame, names, match_case=True)
    texts = pl.DataFrame(list(map(as_text, groups)))
    counts = texts.to_struct("group").value_counts()
    return counts["group"].struct.unnest(), counts["count"].cast(pl.Float64).to_numpy()


def _some_rows(n_rows: int, share: float, seed: int, piece: Piece) -> Indices:
    return np.flatnonzero(np.random.default_rng([seed, piece.offset]).random(n_rows) < share)


def _add_counts(parts: list[_Counts]) -> _Counts:
    labels = {
        name: sum((p.labels[name] for p in parts), Counter[Any]()) for name in parts[0].labels
    }
    examples = pl.concat([part.examples for part in parts], how="vertical_relaxed")
    rows, filled = sum(part.rows for part in parts), sum(part.filled for part in parts)
    return _Counts(rows, filled, labels, examples)
