"""Groups that are no column as it stands: the rows that meet a rule, and ranges of a number.

A group's name says all that is needed to form it again, as in ``age cut at 30, 45``. So a later
table is grouped exactly like the one that a model or a reference was made from.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from .._data.roles import Roles
from .._errors import InputError
from .._spelling import option
from .._text import counted
from .bins import Ranges, make_bins
from .cells import MISSING
from .dataset import Dataset, group_columns, make_dataset
from .names import find_column, match_columns
from .options import log
from .rules import parse_rule
from .tables import Table

_RANGES = 5
_MOST_VALUES = 31  # a number with more is cut into ranges; hours and days of the month are not
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_CUT = re.compile(rf"(?P<column>.+) cut at (?P<edges>{_NUMBER}(?:, ?{_NUMBER})*)", re.DOTALL)
_CODE_NAME = re.compile(r"(?i:(^|[\W_])(id|key|code|no|zip|zipcode|year))$|[a-z]I[dD]$")


def make_grouped_dataset(
    table: Table, typed: Roles, *, cut_numbers: bool, match_case: bool, **task: Any
) -> Dataset:
    """`make_dataset`, where a group may be derived. A column that is cut is no feature."""
    frame = table.frame
    names = [
        cut_if_numeric(frame, name) if cut_numbers and name != typed.time else name
        for name in typed.groups
    ]
    derived = [name for name in names if _is_derived(frame.columns, name)]
    if not derived:
        return make_dataset(table, typed, match_case=match_case, **task)
    columns = [short_name(name) for name in names if name not in derived or _CUT.fullmatch(name)]
    data = make_dataset(table, replace(typed, groups=tuple(columns)), match_case=match_case, **task)
    groups = derive_groups(frame[data.rows], names, match_case=match_case)
    return replace(data, groups=groups, roles=replace(data.roles, groups=tuple(groups.columns)))


def derive_groups(frame: pl.DataFrame, names: Sequence[str], *, match_case: bool) -> pl.DataFrame:
    """`group_columns` for one or more names, which may be rules or cuts."""
    columns = []
    for name in names:
        if not _is_derived(frame.columns, name):
            plain = group_columns(frame, [name], match_case=match_case)
            columns += [] if plain is None else plain.get_columns()
        elif rule := parse_rule(name):
            columns.append(pl.Series(name, np.where(rule.mask(frame), "yes", "no")))
        else:
            columns.append(_cut(frame, name))
    return pl.DataFrame({column.name: column for column in columns})


def cut_if_numeric(frame: pl.DataFrame, name: str) -> str:
    """``name``, or its cut into ranges if it names a column of measurements."""
    found = match_columns(frame.columns, [name])
    if not found:
        return name
    column = frame[found[name]]
    if _CODE_NAME.search(column.name) or (ranges := ranges_of(column)) is None:
        return name
    log.info(
        f"{column.name!r} has {column.n_unique():,} values, so its groups are "
        f"{counted(len(ranges), 'range')}. If they are codes, pass {option('text', column.name)}."
    )
    return f"{column.name} cut at {', '.join(map(ranges.text, ranges.edges))}"


def ranges_of(column: pl.Series) -> Ranges | None:
    """A few ranges of about equal size, if the column holds too many numbers to be groups."""
    if not column.dtype.is_numeric() or column.n_unique() <= _MOST_VALUES:
        return None
    ranges = make_bins(column, _RANGES)
    assert isinstance(ranges, Ranges)
    return ranges


def range_labels(column: pl.Series, ranges: Ranges) -> pl.Series:
    """The name of each row's range."""
    return pl.Series(column.name, [*ranges.labels, MISSING]).gather(ranges.codes(column))


def short_name(name: str) -> str:
    """A group's name without its cuts."""
    cut = _CUT.fullmatch(name)
    return cut["column"] if cut else name


def source_columns(columns: Sequence[str], name: str) -> list[str]:
    """The names of the columns that a group is made from."""
    rule = parse_rule(name) if _is_derived(columns, name) else None
    if rule is not None:
        return [condition.column for condition in rule.conditions]
    return [name if name in columns else short_name(name)]


def _is_derived(columns: Sequence[str], name: str) -> bool:
    return not match_columns(columns, [name]) and bool(parse_rule(name) or _CUT.fullmatch(name))


def _cut(frame: pl.DataFrame, name: str) -> pl.Series:
    column = frame[find_column(frame.columns, short_name(name), option("group"))]
    if not column.dtype.is_numeric():
        raise InputError(f"{column.name!r} holds {column.dtype}, and only numbers can be cut.")
    edges = np.unique([float(edge) for edge in name.rpartition(" cut at ")[2].split(",")])
    return range_labels(column, Ranges(edges, dated=False)).alias(name)
