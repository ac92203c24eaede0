"""Reading tables, whole or in batches."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import polars as pl

from .._data.dates import offsets_of, with_offsets
from .._errors import InputError
from .._spelling import option
from .._text import listing
from .._typing import Indices
from .column_types.convert import Converter
from .find.dialect import find_dialect
from .kinds import in_one_zone, kind_of
from .locate import Paths, Source, find_sources
from .names import find_column, match_columns, mentioned, require_columns
from .options import Kind, ReadOptions, Schema, log
from .parse import delimited
from .parse.json_lines import read_json_lines
from .parse.libsvm import read_libsvm
from .parse.parquet import Piece, declared_kinds, find_pieces, read_whole
from .parse.trim import drop_footer, without_footer
from .unpack import File, opened

FILE_COLUMN = "file"


@dataclass(frozen=True)
class Table:
    """A frame, how it was read, and the column that was added to say which file a row is from.

    ``offsets`` has the minutes east of UTC at which times were written. The frame has them in UTC.
    """

    frame: pl.DataFrame
    schema: Schema
    file_column: str | None = None
    offsets: dict[str, pl.Series] = field(default_factory=dict)

    def take(self, rows: Indices) -> "Table":
        """Some of the rows."""
        offsets = {name: each[rows] for name, each in self.offsets.items()}
        return replace(self, frame=self.frame[rows], offsets=offsets)

    def time(self, name: str) -> pl.Series:
        """A column that orders the rows in time, with any offsets, which set the local day."""
        if name not in self.offsets:
            return self.frame[name]
        return with_offsets(self.frame[name], self.offsets[name])


def read_table(
    path: Paths,
    *,
    format: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    sheet: str | int | None = None,
    missing: str | Sequence[str] = (),
    text: str | Sequence[str] = (),
) -> pl.DataFrame:
    """Read a table as it was saved: CSV, Parquet, Feather, Excel, JSON Lines, LIBSVM or ARFF.

    Whatever is not given is guessed from the content. Guesses are logged at level INFO to the
    logger ``"shiftproof"``, and what the content leaves ambiguous is an error.

    Parameters
    ----------
    path : path or list of paths
        Files (which may be compressed), folders, patterns, or ``"-"`` for standard input.
        Several files are stacked, with a column ``file`` that holds each one's name.
    format : {"csv", "parquet", "feather", "excel", "jsonl", "libsvm", "arff"}, optional
    separator : str, optional
        One character. ``" "`` stands for any run of spaces.
    encoding : str, optional
    decimal : {".", ","}, optional
        The decimal mark. The other one may then mark thousands.
    dates : {"day-first", "month-first"}, optional
    header : bool, optional
        Without a header the columns are ``column_1``, ``column_2``, ...
    skip_rows, skip_footer : int, optional
        Rows above and below the table.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 1.
    missing : str or list of str
        Further spellings of a missing value.
    text : str or list of str
        Columns whose cells are taken as they are.

    Returns
    -------
    polars.DataFrame

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "sales.csv")
    ...     _ = path.write_text("Sales\\nshop;total\\n007;1.234,5\\n012;n/a\\n")
    ...     read_table(path).rows()
    [('007', 1234.5), ('012', None)]
    """
    options = ReadOptions(
        format=format,
        separator=separator,
        encoding=encoding,
        decimal=decimal,
        dates=dates,
        header=header,
        skip_rows=skip_rows,
        skip_footer=skip_footer,
        sheet=sheet,
        missing=(missing,) if isinstance(missing, str) else tuple(map(str, missing)),
        text=(text,) if isinstance(text, str) else tuple(text),
    )
    return load_table(path, options).frame


def load_table(
    paths: Paths,
    options: ReadOptions,
    *,
    like: Schema | None = None,
    unused: Sequence[str] = (),
    needed: Sequence[str] | None = None,
) -> Table:
    """Read files whole. Columns that ``like`` knows take its names and kinds.

    Columns in ``unused`` are not interpreted, so that nothing in them can stop the reading.
    If the ``needed`` columns are named, any other that can be read in two ways stays text.
    """
    sources = find_sources(paths)
    raw: list[pl.DataFrame] = []
    converters = []
    declared = []
    for source in sources:
        with _open(source, options, like, whole=True) as content:
            frame = pl.concat(content.batches, how="diagonal_relaxed")
        if frame.is_empty():
            raise _no_rows(source)
        frame = rename_like(_with_keys(frame, source), like.names if like else ())
        raw.append(_align(frame, raw[0].columns, source.name, sources[0].name) if raw else frame)
        converters.append(content.converter)
        declared.append(content.kinds)
    raw = in_one_zone(raw)
    columns = raw[0].columns
    known = dict(like.kinds) if like else {}
    for name in like.roles.groups if like else ():
        if known.get(name) == "text":  # inferred again, so that its gaps are found again
            del known[name]
    known |= dict.fromkeys(match_columns(columns, unused).values(), "text")
    known |= text_kinds(columns, options, like or Schema())
    if needed is not None:
        for converter in converters:
            converter.optional = set(columns) - {*known, *mentioned(columns, needed)}
    frames = _convert_alike(raw, converters, [kinds | known for kinds in declared])
    frame = _drop_unnamed(pl.concat(frames, how="vertical_relaxed"), known, sources[0].name)
    schema = Schema(
        names=tuple(frame.columns),
        missing=converters[0].missing,
        decimal=converters[0].convention("decimal"),
        dates=converters[0].convention("dates"),
        percent=tuple(sorted({name for each in converters for name in each.percent})),
        match_case=options.match_case or (like is not None and like.match_case),
    )
    times = (column.name for column in frame if column.dtype == pl.Datetime)
    offsets = {name: pl.concat([offsets_of(each[name]) for each in raw]) for name in times}
    offsets = {name: minutes for name, minutes in offsets.items() if (minutes != 0).any()}
    if (added := _file_column(sources, frame.columns, like)) is None:
        return Table(frame, schema, None, offsets)
    sizes = pl.Series(map(len, frames))
    labels = pl.Series(added, _file_labels(sources)).repeat_by(sizes).explode()
    return Table(frame.with_columns(labels), schema, added, offsets)


def stream_table(
    paths: Paths, options: ReadOptions, like: Schema
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield batches of rows twice: the columns that ``like`` knows, typed, and all as written."""
    sources = find_sources(paths)
    for source, label in zip(sources, _file_labels(sources), strict=True):
        with _open(source, options, like, whole=False) as content:
            for parsed in filter(len, content.batches):
                batch = _with_keys(parsed, source)
                if name := _file_column(sources, batch.columns, like):
                    batch = batch.with_columns(pl.lit(label).alias(name))
                yield known_columns(batch, content.converter, like), batch
            if not content.converter.rows_before:
                raise _no_rows(source)


def known_columns(written: pl.DataFrame, converter: Converter, like: Schema) -> pl.DataFrame:
    """The columns in ``like.kinds`` as those kinds. If it names none, all columns.

    Its column of exposure is included if the table has it.
    """
    known = rename_like(written, like.names)
    text = text_kinds(known.columns, converter.options, like)
    kinds = dict(like.kinds)
    if kinds:
        if like.roles.exposure and match_columns(known.columns, [like.roles.exposure]):
            kinds[like.roles.exposure] = "number"
        present = require_columns(known.columns, kinds)
        known = known[present].rename(dict(zip(present, kinds, strict=True)))
    return converter.convert(known, kinds | text)


def text_kinds(columns: Sequence[str], options: ReadOptions, like: Schema) -> dict[str, Kind]:
    """The columns to take as text, which must not be ones that a model needs as another kind."""
    names = [find_column(columns, name, option("text")) for name in options.text]
    for name in names:
        if name != like.roles.target and (kind := like.kinds.get(name, "text")) != "text":
            raise InputError(
                f"{option('text', name)} contradicts the model, which takes that column as a "
                f"{kind}. Leave the option out, or train again with it."
            )
    return dict.fromkeys(names, "text")


@dataclass(frozen=True)
class _Opened:
    """A source's batches as written, their converter, and the kinds that the format declares."""

    batches: Iterable[pl.DataFrame]
    converter: Converter
    kinds: dict[str, Kind] = field(default_factory=dict)


@contextmanager
def _open(
    source: Source, options: ReadOptions, like: Schema | None, *, whole: bool
) -> Iterator[_Opened]:
    converter = Converter(source.name, options, like)
    if source.in_parts:
        yield _open_columnar(source, "parquet", converter, whole=whole)
        return
    programmatic = Converter(source.name, options, like, expects_point=True)
    with opened(source, options) as file:
        match file.format:
            case "parquet" | "feather":
                unpacked = Source(source.name, (file.path,))
                yield _open_columnar(unpacked, file.format, converter, whole=whole)
            case "excel":
                from .parse.excel import read_workbook

                sheet, stored = read_workbook(file, options, like)
                converter = Converter(source.name, options, like, stored=stored)
                yield _Opened([drop_footer(sheet, file.name, options, like)], converter)
            case "libsvm":
                yield _Opened(read_libsvm(file), programmatic)
            case "jsonl":
                yield _Opened(read_json_lines(file), programmatic)
            case "arff":
                from .parse import arff

                yield _Opened(arff.read_arff(file), programmatic, arff.declared_kinds(file))
            case _:
                yield _open_csv(file, options, like)


def _open_columnar(source: Source, format: str, converter: Converter, *, whole: bool) -> _Opened:
    if not whole:
        return _Opened(map(Piece.read, find_pieces(source, format)), converter)
    frame = read_whole(source, format)
    return _Opened([frame], converter, declared_kinds(frame))


def _open_csv(file: File, options: ReadOptions, like: Schema | None) -> _Opened:
    dialect = find_dialect(file, options, like)
    converter = Converter(file.name, options, like, expects_point=dialect.separator == ",")
    blocks = delimited.read_csv(file, dialect)
    return _Opened(without_footer(blocks, file.name, options, like), converter)


def _with_keys(frame: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Add the values that folders named ``key=value`` give. Parquet's parts have them already."""
    keys = {key: value for key, value in source.keys[0].items() if key not in frame.columns}
    return frame.with_columns(pl.lit(value, pl.String).alias(key) for key, value in keys.items())


def _no_rows(source: Source) -> InputError:
    return InputError(f"{source.name} has no rows of data. Check the file, and {option('header')}.")


def rename_like(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Give the columns that stand for ``names`` exactly those names."""
    return frame.rename({old: new for new, old in match_columns(frame.columns, names).items()})


def _align(frame: pl.DataFrame, columns: list[str], name: str, first: str) -> pl.DataFrame:
    frame = rename_like(frame, columns)
    if odd := sorted(set(columns) ^ set(frame.columns)):
        raise InputError(
            f"{first} and {name} cannot be stacked, because only one of them has {listing(odd)}. "
            "Give them the same columns."
        )
    return frame[columns]


def _convert_alike(
    raw: list[pl.DataFrame], converters: list[Converter], kinds: list[dict[str, Kind]]
) -> list[pl.DataFrame]:
    """Convert each file by its own conventions. A column of differing kinds is text in all."""
    frames = [c.convert(frame, k) for frame, c, k in zip(raw, converters, kinds, strict=True)]
    if len(frames) == 1:
        return frames
    for name in frames[0].columns:
        filled = [frame[name].dtype for frame in frames if frame[name].count()]
        if len(set(map(kind_of, filled))) > 1:
            log.warning(f"{name!r} is read as text, because the files disagree on its type.")
            columns = [
                c.convert(f[[name]], {name: "text"})[name]
                for f, c in zip(raw, converters, strict=True)
            ]
        else:
            columns = [
                f[name] if f[name].count() or not filled else f[name].cast(filled[0])
                for f in frames
            ]
            if len({getattr(c.dtype, "time_zone", None) for c in columns}) > 1:
                columns = [c.cast(pl.Datetime("us", "UTC")) for c in columns]
        frames = [frame.with_columns(c) for frame, c in zip(frames, columns, strict=True)]
    return frames


def _drop_unnamed(frame: pl.DataFrame, known: dict[str, Kind], name: str) -> pl.DataFrame:
    """Drop an empty last column without a name, and the row numbers that pandas and R write."""
    while frame.width > 1 and frame.columns[-1] == f"column_{frame.width}":
        if frame.to_series(-1).count() or frame.columns[-1] in known:
            break
        frame = frame[:, :-1]
    first = frame.to_series()
    has_header = frame.width > 1 and frame.columns[1] != "column_2"
    unnamed = has_header and first.name in ("column_1", "Unnamed: 0")
    if unnamed and first.name not in known and first.dtype.is_integer() and first.is_unique().all():
        log.info(
            f"{name}: left out the unnamed row numbers ({option('text', first.name)} keeps them)."
        )
        return frame[:, 1:]
    return frame


def _file_column(
    sources: Sequence[Source], columns: Sequence[str], like: Schema | None
) -> str | None:
    """The column to add for the files' names, if there are several or were in training."""
    if like is not None and (name := _unused_name(like.names)) in (*like.kinds, *like.roles.groups):
        return None if name in columns else name
    return _unused_name(columns) if len(sources) > 1 else None


def _unused_name(columns: Sequence[str]) -> str:
    name = FILE_COLUMN
    while name in columns:
        name = f"source_{name}"
    return name


def _file_labels(sources: Sequence[Source]) -> list[str]:
    stems = [source.stem for source in sources]
    labels = stems if len(set(stems)) == len(stems) else [source.name for source in sources]
    return [label.encode(errors="replace").decode() for label in labels]
