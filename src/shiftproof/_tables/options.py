"""What the user can say about a file, and what a model remembers of one."""

import codecs
import logging
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from .._data.roles import Roles
from .._errors import InputError
from .._spelling import DATE_ORDERS

FORMATS = ("csv", "parquet", "feather", "excel", "jsonl", "libsvm", "arff")
Kind: TypeAlias = Literal["number", "boolean", "date", "text", "sparse"]

# Guesses are logged here. The command line prints them.
log = logging.getLogger("shiftproof")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Overrides of the reader's guesses, as described in ``read_table``. ``None`` means guess."""

    format: str | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    sheet: str | int | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    match_case: bool = False

    def __post_init__(self) -> None:
        from .._validation import check_choice, check_count  # NumPy would slow down --help

        for name, choices in (("format", FORMATS), ("decimal", (".", ",")), ("dates", DATE_ORDERS)):
            if getattr(self, name) is not None:
                check_choice(getattr(self, name), name, choices)
        for name in ("skip_rows", "skip_footer"):
            if getattr(self, name) is not None:
                check_count(getattr(self, name), name, low=0)
        if self.separator is not None:
            mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator, self.separator)
            if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
                raise InputError(
                    f"separator={mark!r} is not valid. Pass one ASCII character, tab or space."
                )
            object.__setattr__(self, "separator", mark)
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError as error:
                raise InputError(
                    f"encoding={self.encoding!r} is unknown. Pass a name such as utf-8 or cp1250."
                ) from error


@dataclass(frozen=True, kw_only=True)
class Schema:
    """How one table was read, so that another can be read like it.

    ``kinds`` has the columns that must be read as they were before. ``names`` has all columns in
    order, for files without a header. ``decimal`` and ``dates`` settle what a later file leaves
    ambiguous. ``percent`` has the columns whose numbers were written with a percent sign, and
    ``above_one`` those whose numbers were too large to be shares.
    With ``match_case``, labels that differ only in letter case stay apart.
    """

    kinds: dict[str, Kind] = field(default_factory=dict)
    names: tuple[str, ...] = ()
    roles: Roles = field(default_factory=Roles)
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None
    percent: tuple[str, ...] = ()
    above_one: tuple[str, ...] = ()
    match_case: bool = False
