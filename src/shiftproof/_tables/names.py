"""Finding a column by the name that a person typed, or that another file gave it."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from .._errors import InputError
from .._text import counted, listing


def fold(text: str) -> str:
    """``text`` without differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def name_key(name: str) -> str:
    """What ``Loan Amount``, ``loan_amount`` and ``loanAmount`` have in common."""
    return re.sub(r"^# |[\s_-]+", "", fold(name))  # a header may lose its leading "# "


def match_columns(columns: Sequence[str], wanted: Iterable[str]) -> dict[str, str]:
    """The column that stands for each wanted name, for those that have exactly one."""
    wanted = list(wanted)
    present = set(columns)
    found = {name: name for name in wanted if name in present}
    if len(found) == len(wanted):
        return found
    for key in (fold, name_key):
        taken = set(found.values())
        free = _by_key((c for c in columns if c not in taken), key)
        for shared, names in _by_key((n for n in wanted if n not in found), key).items():
            if len(names) == len(free.get(shared, ())) == 1:
                found[names[0]] = free[shared][0]
    return found


def require_columns(columns: Sequence[str], wanted: Iterable[str]) -> list[str]:
    """The columns that stand for a model's features, in its order. Missing ones are named."""
    wanted = list(wanted)
    found = match_columns(columns, wanted)
    if absent := [name for name in wanted if name not in found]:
        taken = set(found.values())
        others = [column for column in columns if column not in taken]
        raise InputError(
            f"The table lacks {counted(len(absent), 'column')} that the model was trained on: "
            f"{listing(absent)}. "
            + (f"Its other columns are {listing(others)}. " if others else "")
            + "Add or rename them."
        )
    return [found[name] for name in wanted]


def find_column(columns: Sequence[str], wanted: str, flag: str) -> str:
    """The column that ``flag`` means: a name, a position from 1 or from -1, first or last."""
    if found := match_columns(columns, [wanted]):
        return found[wanted]
    place = {"first": "1", "last": "-1"}.get(fold(wanted), wanted)
    if re.fullmatch(r"-?[1-9][0-9]{0,8}", place) and abs(int(place)) <= len(columns):
        position = int(place)
        return columns[position - 1 if position > 0 else position]
    alike = _by_key(columns, name_key).get(name_key(wanted))
    close = alike or difflib.get_close_matches(wanted, columns, n=1)
    raise InputError(
        f"{flag} {wanted!r} {'fits several columns' if alike else 'is not a column'}. "
        + (f"Did you mean {' or '.join(map(repr, close))}? " if close else "")
        + f"The columns are {listing(columns, 40)}."
    )


def mentioned(columns: Sequence[str], texts: Iterable[str]) -> set[str]:
    """The columns that options mean: each is a name or position, or a rule that holds names."""
    found = set()
    for text in texts:
        try:
            found.add(find_column(columns, text, ""))
        except InputError:
            found.update(column for column in columns if name_key(column) in name_key(text))
    return found


def literal(name: str) -> str:
    """A name that polars will not take for a pattern. `name_key` ignores the difference."""
    return f"{name}_" if name == "*" or (name[:1], name[-1:]) == ("^", "$") else name


def unique_names(cells: Sequence[str]) -> list[str]:
    """Column names from a header: an empty one is ``column_3``, a repeated one ``name_2``."""
    given = [literal(" ".join(unicodedata.normalize("NFC", cell).split())) for cell in cells]
    reserved = set(given)
    names = dict[str, None]()
    for position, cell in enumerate(given, 1):
        name = stem = cell or f"column_{position}"
        copy = 1
        while name in names or (name != cell and name in reserved):
            copy += 1
            name = f"{stem}_{copy}"
        names[name] = None
    return list(names)


def _by_key(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    sharing: dict[str, list[str]] = {}
    for name in names:
        sharing.setdefault(key(name), []).append(name)
    return sharing
