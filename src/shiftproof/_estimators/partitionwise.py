"""Predicting and scoring on Dask collections. This module can be imported without Dask."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from .._data.tensors import to_host
from .._scikit import check_is_fitted
from .._solvers.data import is_dask

Method = TypeVar("Method", bound=Callable[..., Any])

_PER_ROW = ("exposure", "sample_group", "time")


def by_partition(method: Method) -> Method:
    """Let a prediction method take a Dask collection, and answer with a lazy Dask array."""

    @wraps(method)
    def wrapper(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *args, **options)
        from .._cluster.predictions import map_partitions

        check_is_fitted(self)
        columns = {name: options.pop(name) for name in _PER_ROW if name in options}

        def predict(part: Any, **its_columns: Any) -> Any:
            return getattr(self, method.__name__)(part, *args, **options, **its_columns)

        return map_partitions(predict, X, columns)

    return cast(Method, wrapper)


class PartitionScoreMixin:
    """Lets ``score`` take Dask collections. It goes before scikit-learn's mixin."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """A classifier's accuracy, or a regression's R², on the observed mix."""
        if not is_dask(X):
            y, weights = to_host(y), to_host(sample_weight)
            return float(super().score(X, y, weights))  # type: ignore[misc]
        from .._cluster.predictions import score_partitions

        check_is_fitted(self)
        return score_partitions(self, X, y, sample_weight)
