"""Estimators as JSON and arrays. Only the classes in `SAVED` can be written or built."""

import datetime
import inspect
import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import InputError
from .schema import SAVED, Saved

# Without groups, these hold a number for each training row.
_PER_GROUP = ("group_losses_", "worst_case_probabilities_")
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
    if type(value).__name__ == "Booster" and type(value).__module__.startswith("lightgbm"):
        return {"booster": _add(members, "txt", value.model_to_string().encode())}
    name = _stored_name(value, where)
    parameters = _parameters(value, SAVED[name])
    state = _state(value, SAVED[name])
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
            parameters = {key: decode(item, members) for key, item in parameters.items()}
            state = {key: decode(item, members) for key, item in state.items()}
            return _build(name, parameters, state)
        case dict():
            raise ValueError(f"unknown entry {sorted(value)}")
    return value


def _add(members: dict[str, bytes], suffix: str, content: bytes) -> str:
    name = f"data/{len(members)}.{suffix}"
    members[name] = content
    return name


def _stored_name(value: Any, where: str) -> str:
    """The name of the value's class in a model file."""
    class_name = type(value).__name__
    for name, saved in SAVED.items():
        # Comparing the names first avoids importing every class.
        if saved.location.endswith(f":{class_name}") and type(value) is saved.find_class():
            return name
    own_code = inspect.isroutine(value) or class_name in ("FDivergence", "Custom")
    what = "holds a function of your own" if own_code else f"is a {class_name}"
    raise InputError(
        f"{where} {what}, which a model file cannot store, since loading one never runs code. "
        "Use shiftproof's own estimators, shifts and kernels, or save with joblib.dump."
    )


def _stored(value: Any, saved: Saved, names: str) -> dict[str, Any]:
    """Those of the listed attributes that the value has, under their stored names."""
    attributes = vars(value)
    present = [name for name in names.split() if saved.in_code(name) in attributes]
    return {name: attributes[saved.in_code(name)] for name in present}


def _parameters(value: Any, saved: Saved) -> dict[str, Any]:
    parameters = _stored(value, saved, saved.parameters)
    for name in _STEERING:
        if not isinstance(parameters.get(name), None | int | np.integer | str):
            del parameters[name]
    return parameters


def _state(value: Any, saved: Saved) -> dict[str, Any]:
    state = _stored(value, saved, saved.fitted)
    if state.get("by_") == "sample":
        state |= {name: None for name in _PER_GROUP if name in state}
    return state


def _build(name: str, parameters: dict[str, Any], state: dict[str, Any]) -> Any:
    if name not in SAVED:
        raise ValueError(f"this version has no class {name!r}")
    if any(key.startswith("_") or not key.endswith("_") for key in state):
        raise ValueError(f"{name} has an attribute that fitting does not set")
    saved = SAVED[name]
    for key, default in saved.defaults.items():
        part = state if key in saved.fitted.split() else parameters
        part.setdefault(key, default)
    cls = saved.find_class()
    if saved.location.startswith("sklearn"):  # its options come and go between versions
        known = inspect.signature(cls).parameters
        parameters = {key: item for key, item in parameters.items() if key in known}
    built = cls(**{saved.in_code(key): item for key, item in parameters.items()})
    vars(built).update({saved.in_code(key): item for key, item in state.items()})
    return built
