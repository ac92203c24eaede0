"""Keep the two BLAS libraries of NumPy's and SciPy's wheels from fighting over the cores.

Each has its own threads, which spin for a while after a call. A solver that alternates between
them runs several times slower on two cores than on one. NumPy's does the large products, so SciPy's
is held to one thread. Where both share one library, nothing is changed.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import scipy.linalg  # noqa: F401  (loads the library that is looked for below)
from threadpoolctl import ThreadpoolController

# The limit is global to the process, so the first solver sets it and the last one lifts it.
_lock = Lock()
_limit = ExitStack()
_users = 0


@cache
def _scipy_blas() -> Any:
    pools = ThreadpoolController().select(user_api="blas")
    paths = [Path(pool["filepath"]) for pool in pools.info()]
    own = [str(path) for path in paths if {"scipy", "scipy.libs"} & set(path.parts[-3:-1])]
    return pools.select(filepath=own)


@contextmanager
def one_blas_pool() -> Iterator[None]:
    """A context, or a decorator, inside which SciPy's own BLAS runs on one thread."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_scipy_blas().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
