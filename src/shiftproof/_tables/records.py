"""Formats with one record per line and no dialect to guess: JSON Lines, LIBSVM and ARFF."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from .._errors import InputError
from . import limits
from .convert import SPARSE
from .delimited import BLOCK
from .names import unique_names
from .options import Kind
from .sources import File

_NO_RECORD = re.compile(r"\s*($|#|//|```)")
_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'((?:\\.|[^'])*)'|"([^"]*)"|([^\s{]+))\s*(.*)""", re.I)


def read_json_lines(file: File) -> Iterator[pl.DataFrame]:
    """Objects, one per line or in one array, as text. Nested fields are named ``outer.inner``."""
    with file.text() as stream:
        is_array = stream.read(BLOCK).lstrip().startswith("[")
        stream.seek(0)
        if is_array:
            yield _frame(_decode(stream.read(), file.name, 1), file.name)
            return
        before, seen = 0, pl.DataFrame()
        while lines := stream.readlines(BLOCK):
            numbered = enumerate(lines, before + 1)
            records = [
                _decode(line, file.name, n) for n, line in numbered if not _NO_RECORD.match(line)
            ]
            before += len(lines)
            # A key that earlier objects had may be absent from a whole block.
            frame = pl.concat([seen, _frame(records, file.name)], how="diagonal_relaxed")
            seen = pl.DataFrame(schema=dict.fromkeys(frame.columns, pl.Null))
            yield frame


def read_libsvm(file: File) -> Iterator[pl.DataFrame]:
    """The columns ``label`` and ``features``, a list of index and value for each row."""
    from sklearn.datasets import load_svmlight_file

    with file.text() as stream:
        while lines := stream.readlines(BLOCK):
            text = re.sub(r"(?m)^[ \t]*(?=\d+:)", "nan ", "".join(lines))  # rows without a label
            try:
                matrix, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
            except (ValueError, OverflowError) as error:
                raise InputError(
                    f"{file.name} is not valid LIBSVM ({error}). Each line needs one label, "
                    "then index:value pairs in rising order."
                ) from error
            limits.SPARSE_FEATURES.check(matrix.shape[1] - 1, file.name)
            entries = pl.DataFrame({"index": matrix.indices, "value": matrix.data})
            rows = pl.DataFrame({"start": matrix.indptr[:-1], "size": np.diff(matrix.indptr)})
            features = rows.select(
                pl.lit(entries.to_struct().implode()).first().list.slice("start", "size")
            ).to_series()
            label = pl.Series("label", labels, nan_to_null=True)
            whole = ((label % 1 == 0) & (label.abs() < 2**53)).all()
            yield pl.DataFrame(
                {
                    "label": label.cast(pl.Int64) if whole else label,
                    "features": features.cast(SPARSE),
                }
            )


def read_arff_header(file: File) -> dict[str, Kind | None]:
    """The declared kind of each column. That of dates is left to be inferred."""
    names, kinds = list[str](), list[Kind | None]()
    with file.text() as stream:
        for line in map(str.strip, stream):
            if line.lower().startswith("@data"):
                limits.COLUMNS.check(len(names), file.name)
                return dict(zip(unique_names(names), kinds, strict=True))
            if match := _ATTRIBUTE.fullmatch(line):
                names.append(re.sub(r"\\(.)", r"\1", match[1] or match[2] or match[3] or ""))
                kinds.append("text" if match[4].lower().startswith(("{", "string")) else None)
    raise InputError(f"{file.name} is not valid ARFF: it has no @data line. Save it again.")


def read_arff(file: File) -> Iterator[pl.DataFrame]:
    """The data of a dense ARFF file, as text. SciPy's reader refuses strings and accents."""
    schema = dict.fromkeys(read_arff_header(file), pl.String)
    with file.text() as stream:
        before = next(n for n, line in enumerate(stream, 1) if line.strip().lower()[:5] == "@data")
        for lines in chain([[]], iter(lambda: stream.readlines(BLOCK), [])):
            rows = [
                _arff_row(line, len(schema), f"{file.name}, line {number:,},")
                for number, line in enumerate(map(str.strip, lines), before + 1)
                if line and not line.startswith("%")
            ]
            before += len(lines)
            yield pl.DataFrame(rows, schema=schema, orient="row")


def _arff_row(line: str, width: int, where: str) -> list[str | None]:
    if line.startswith("{"):
        raise InputError(f"{where} is sparse ARFF. Save it as dense ARFF or as LIBSVM.")
    quote = '"' if re.search(r'(^|,)\s*"', line) else "'"
    (row,) = csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True)
    if len(row) != width:
        raise InputError(f"{where} has {len(row)} values for {width} attributes. Correct it.")
    return [None if cell.strip() == "?" else cell for cell in row]


def _decode(text: str, name: str, line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1 if "\n" in text.rstrip() else 0
        raise InputError(
            f"{name}, line {line:,}, is not valid JSON ({getattr(error, 'msg', error)}). "
            "Write one object per line."
        ) from error


def _frame(records: list[Any], name: str) -> pl.DataFrame:
    """Values stay as typed where a column has one type. polars would coerce the others."""
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{name} holds JSON values that are not objects. Write one per row.")
    rows = [dict(_flatten(record, "")) for record in records]
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    limits.COLUMNS.check(len(keys), name)
    columns = []
    for key, column in zip(keys, unique_names(keys), strict=True):
        values = [row.get(key) for row in rows]
        if float in (types := set(map(type, values))) and types <= {int, float, type(None)}:
            columns.append(pl.Series(column, values, pl.Float64, strict=False).fill_nan(None))
        else:
            text = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
            columns.append(pl.Series(column, text, pl.String))
    return pl.DataFrame(columns)


def _flatten(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
