"""scikit-learn's estimators inside a model file, stored by skops from a fixed list of types.

Any of shiftproof's objects inside them are taken out first and stored in their own way, so that
they keep their stable names and their promise to hold no rows.
"""

import copy
import io
import zipfile
from collections.abc import Callable, Iterator
from importlib import metadata
from typing import Any

import numpy as np

from .._errors import InputError
from .._tables import limits
from .._text import listing

_PLACE = "shiftproof part"
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "lightgbm", "skops")


class UntrustedTypeError(InputError):
    """A model names a type that is not on the list."""


def is_foreign(value: Any) -> bool:
    """Whether it comes from scikit-learn, or is one of LightGBM's estimators."""
    return type(value).__module__.startswith(("sklearn.", "lightgbm.sklearn"))


def library_versions() -> dict[str, str]:
    """The installed versions of the libraries whose own objects a file may hold."""
    return {name: metadata.version(name) for name in _LIBRARIES}


def dump(estimator: Any, where: str) -> tuple[bytes, list[Any]]:
    """The estimator in skops' format, and the parts that were taken out of it."""
    import skops.io

    parts = list(_find(estimator, lambda each: type(each).__module__.startswith("shiftproof.")))
    places: dict[int, Any] = {id(part): {_PLACE: number} for number, part in enumerate(parts)}
    # A search's distributions play no part in predicting, so only their names are kept.
    places |= {id(each): each.dist.name for each in _find(estimator, _is_distribution)}
    try:
        content: bytes = skops.io.dumps(_swapped(estimator, places) if places else estimator)
    except skops.io.exceptions.UnsupportedTypeException as error:
        raise InputError(f"{where} cannot be stored. {error} Save it with joblib.dump.") from error
    if untrusted := _untrusted(content):
        raise InputError(
            f"{where} holds {listing(untrusted)}, which a model file cannot store, since loading "
            "one never runs your code. Use scikit-learn's own parts, or save with joblib.dump."
        )
    return content, parts


def restore(content: bytes, parts: list[Any]) -> Any:
    """The inverse of `dump`. The types are checked before any object is built."""
    import skops.io

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
    limits.check_unpacked(unpacked, len(content), limits.UNPACKED_MODEL, "A part of the model")
    if untrusted := _untrusted(content):
        raise UntrustedTypeError(listing(untrusted))
    estimator = skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
    if not parts:
        return estimator
    places = _find(estimator, lambda each: isinstance(each, dict) and _PLACE in each)
    return _swapped(estimator, {id(place): parts[place[_PLACE]] for place in places})


def _untrusted(content: bytes) -> list[str]:
    import skops.io

    unknown = set(skops.io.get_untrusted_types(data=content))
    if not unknown:
        return []

    from .trusted import is_ufunc, trusted_types

    return sorted(name for name in unknown - trusted_types() if not is_ufunc(name))


def _is_distribution(value: Any) -> bool:
    return type(value).__module__.startswith("scipy.stats.") and hasattr(value, "dist")


def _swapped(root: Any, swaps: dict[int, Any]) -> Any:
    """A deep copy in which the objects with the ids in ``swaps`` are replaced."""
    # A search's results are masked arrays, whose own deep copy ignores the swaps.
    for masked in _find(root, np.ma.isMaskedArray):
        swaps[id(masked)] = np.ma.array(copy.deepcopy(masked.data, swaps), mask=masked.mask)
    return copy.deepcopy(root, swaps)


def _find(root: Any, is_wanted: Callable[[Any], bool]) -> Iterator[Any]:
    """Each wanted object inside ``root``, once."""
    seen = {}  # holding each object keeps its id from being used again
    waiting = [root]
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if is_wanted(value):
            yield value
        elif isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, list | tuple):
            waiting += value
        elif isinstance(value, np.ndarray) and value.dtype == object:
            waiting += list(np.asarray(value).flat)
        elif is_foreign(value):
            waiting += getattr(value, "__dict__", {}).values()
