"""Importing the library in less time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def quick_imports(*, without: tuple[str, ...] = ()) -> Iterator[None]:
    """Spare the garbage collector from walking what is imported here, now and on exit.

    Libraries that would import the packages ``without``, just in case, find them absent.
    """
    hidden = [name for name in without if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
        if hidden:
            # Later it would find them. Linear models work even if it cannot be loaded.
            with suppress(ImportError, OSError):
                import lightgbm  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]
