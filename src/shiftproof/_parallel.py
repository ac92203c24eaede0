"""Running folds side by side, under any of joblib's backends."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from joblib import wrap_non_picklable_objects
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from ._progress import track

Result = TypeVar("Result")


def map_folds(
    run: Callable[..., Result], arguments: Sequence[Sequence[Any]], *, n_jobs: int | None
) -> list[Result]:
    """Call ``run`` with each fold's arguments, under a progress bar."""
    # The multiprocessing backend neither streams results nor sends local functions.
    streams = get_active_backend()[0].supports_return_generator
    function = run if streams else wrap_non_picklable_objects(run)
    parallel = Parallel(n_jobs=n_jobs, return_as="generator" if streams else "list")
    results = parallel(delayed(operator.call)(function, *each) for each in arguments)
    return list(track(results, "Validating", len(arguments)))
