"""How the solvers use the cores.

The wheels of NumPy and SciPy each bring a BLAS library with its own threads, which spin for a while
after a call. A solver that alternates between them runs several times slower on two cores than on
one. NumPy's does the large products, so SciPy's is held to one thread. Where both share one
library, nothing is changed.
"""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from threading import Lock, current_thread, main_thread
from typing import Any

import scipy.linalg  # noqa: F401  (loads the library that is looked for below)
from threadpoolctl import ThreadpoolController

# The limit is global to the process, so the first solver sets it and the last one lifts it.
_lock = Lock()
_limit = ExitStack()
_users = 0


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def _scipy_blas() -> Any:
    pools = _blas()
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


@contextmanager
def threads_in_place_of_blas(n_tasks: int) -> Iterator[Executor | None]:
    """As many threads as BLAS may use, while BLAS itself is held to one. None if one is enough.

    BLAS's own limit is the one that threadpoolctl, the environment and joblib's processes set.
    Outside the main thread, the caller is taken to be sharing out the cores already.
    """
    limits = [pool["num_threads"] for pool in _blas().info()] if n_tasks > 1 else []
    count = min(n_tasks, max(limits, default=1))
    if count == 1 or current_thread() is not main_thread():
        yield None
        return
    with one_blas_pool(), _blas().limit(limits=1), ThreadPoolExecutor(count) as threads:
        yield threads
