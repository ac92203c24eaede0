"""The name of an option in a message: a keyword in Python, a flag on the command line.

Keywords and flags have the same names, so ``skip_rows=`` is ``--skip-rows``.
"""

import shlex
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
# The choices of ``dates``. They are here so that --help need not import a reader.
DATE_ORDERS = ("day-first", "month-first")
# The options of ``fit`` that have no place in a replay.
FIT_ONLY = ("output", "cv", "test", "adapt_to", "scheduler", "periods")

_as_flags = ContextVar("as_flags", default=False)


def option(name: str, value: object = None) -> str:
    """The option ``name``, perhaps set to ``value``, as the caller would type it.

    Call it when the message is made, not when a module is imported.

    >>> option("skip_rows", 2), option("drop"), option("header", False)
    ('skip_rows=2', 'drop=', 'header=False')
    >>> with_flags(option, "skip_rows", 2), with_flags(option, "header", False)
    ('--skip-rows 2', '--no-header')
    """
    if not _as_flags.get():
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = name.replace("_", "-")
    if value is False:
        return f"--no-{flag}"
    if value is None or value is True:
        return f"--{flag}"
    return f"--{flag} {shlex.quote(str(value))}"


def group_option() -> str:
    """The option that gives each row's group, whose keyword and flag differ."""
    return "--group" if _as_flags.get() else "sample_group"


def as_typed(call: str, *command: object) -> str:
    """The Python ``call`` or, on the command line, the ``command`` that does the same.

    >>> with_flags(as_typed, "sp.update(model, X, y)", "update", "my model", "new.csv")
    "shiftproof update 'my model' new.csv"
    """
    return shlex.join(["shiftproof", *map(str, command)]) if _as_flags.get() else call


def with_flags(function: Callable[..., T], *args: Any) -> T:
    """Call ``function``, and spell the options in its messages as flags."""
    token = _as_flags.set(True)
    try:
        return function(*args)
    finally:
        _as_flags.reset(token)


def spelling_as_here(function: Callable[..., T]) -> Callable[..., T]:
    """Wrap ``function`` so that another thread or process spells options as this one does."""
    return partial(with_flags, function) if _as_flags.get() else function
