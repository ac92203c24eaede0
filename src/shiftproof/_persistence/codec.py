"""Estimators as JSON and arrays. Only the classes listed here can be saved or built."""

import dataclasses
import datetime
import importlib
import inspect
import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import InputError

# Files hold the names only, so classes can move between modules.
_MODULES = {
    ".._estimators.linear.models": "RobustClassifier RobustRegressor",
    ".._selection.linear_cv": "RobustClassifierCV RobustRegressorCV",
    ".._estimators.boosting.models": "RobustBoostingClassifier RobustBoostingRegressor",
    ".._estimators.threshold": "RobustThresholdClassifier",
    ".._shifts.reweighting.power": "KL ChiSquare Hellinger ReverseKL",
    ".._shifts.reweighting.polytopes": "CVaR TotalVariation WorstGroup",
    ".._shifts.kernel.mmd": "MMD",
    ".._shifts.kernel.combinations": "Intersection ConvexHull MinkowskiSum",
    ".._shifts.transport.moves": "Wasserstein KernelSmoothing",
    ".._kernels.kernels": "Gaussian Laplacian Matern Linear Polynomial Sum Product Scaled",
    ".._features.encoder": "TableEncoder",
    ".._features.codings": "NumberCoding TextCoding SparseCoding",
    ".._tables.options": "Schema",
    "sklearn.pipeline": "Pipeline",
    "sklearn.frozen": "FrozenEstimator",
    "sklearn.linear_model": "LogisticRegression",
    "sklearn.preprocessing": "StandardScaler",
}
CLASSES = {name: module for module, names in _MODULES.items() for name in names.split()}

# These hold training rows, or a number for each.
_ROWS = ("majorant_", "support_", "support_probabilities_")
_ROWS_WHEN_UNGROUPED = ("group_losses_", "worst_case_probabilities_")
# These only steer fitting. They are kept if they are a number or a text.
_STEERING = ("cv", "random_state", "memory")


def encode(value: Any, members: dict[str, bytes], where: str = "model") -> Any:
    """``value`` as JSON. Arrays and trees are added to ``members`` and referred to by name."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        items = [encode(item, members, where) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"dict": encode([list(pair) for pair in value.items()], members, where)}
    if isinstance(value, datetime.date):
        return {"datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            items = encode(value.ravel().tolist(), members, where)
            return {"objects": items, "shape": list(value.shape)}
        content = io.BytesIO()
        np.save(content, value, allow_pickle=False)
        return {"array": _add(members, "npy", content.getvalue())}
    name = type(value).__name__
    if name == "Booster" and type(value).__module__.startswith("lightgbm"):
        return {"booster": _add(members, "txt", value.model_to_string().encode())}
    if name not in CLASSES or type(value) is not _find(name):
        own_code = inspect.isroutine(value) or name in ("FDivergence", "Custom")
        what = "holds a function of your own" if own_code else f"is a {name}"
        raise InputError(
            f"{where} {what}, which a model file cannot store, since loading one never runs code. "
            "Use shiftproof's own estimators, shifts and kernels, or save with joblib.dump."
        )
    parameters, state = _parts(value)
    return {
        "class": name,
        "parameters": {k: encode(v, members, f"{where}.{k}") for k, v in parameters.items()},
        "state": {k: encode(v, members, f"{where}.{k}") for k, v in state.items()},
    }


def decode(value: Any, members: Mapping[str, bytes]) -> Any:
    """The inverse of `encode`."""
    match value:
        case list():
            return [decode(item, members) for item in value]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(decode(items, members))
        case {"dict": pairs}:
            return dict(decode(pairs, members))
        case {"date": text}:
            return datetime.date.fromisoformat(text)
        case {"datetime": text}:
            return datetime.datetime.fromisoformat(text)
        case {"objects": items, "shape": shape}:
            return np.fromiter(decode(items, members), object, len(items)).reshape(shape)
        case {"array": name}:
            return np.lib.format.read_array(io.BytesIO(members[name]), allow_pickle=False)
        case {"booster": name}:
            import lightgbm

            return lightgbm.Booster(model_str=members[name].decode())
        case {"class": name, "parameters": parameters, "state": state}:
            parts = (
                {k: decode(v, members) for k, v in part.items()} for part in (parameters, state)
            )
            return _build(name, *parts)
        case dict():
            raise ValueError(f"unknown entry {sorted(value)}")
    return value


def _add(members: dict[str, bytes], suffix: str, content: bytes) -> str:
    members[name := f"data/{len(members)}.{suffix}"] = content
    return name


def _find(name: str) -> Any:
    return getattr(importlib.import_module(CLASSES[name], __package__), name)


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _parts(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}, {}
    parameters = value.get_params(deep=False)
    for name in _STEERING:
        if not isinstance(parameters.get(name), None | int | np.integer | str):
            del parameters[name]
    state = {k: v for k, v in vars(value).items() if _is_fitted_name(k) and k not in _ROWS}
    if state.get("by_") == "sample":
        state |= {name: None for name in _ROWS_WHEN_UNGROUPED if name in state}
    return parameters, state


def _build(name: str, parameters: dict[str, Any], state: dict[str, Any]) -> Any:
    if name not in CLASSES:
        raise ValueError(f"this version has no class {name!r}")
    if not all(map(_is_fitted_name, state)):
        raise ValueError(f"{name} has an attribute that fitting does not set")
    family = _find(name)
    if CLASSES[name].startswith("sklearn"):  # its options come and go between versions
        known = inspect.signature(family).parameters
        parameters = {key: item for key, item in parameters.items() if key in known}
    built = family(**parameters)
    vars(built).update(state)
    return built
