"""Estimators as JSON and arrays. Only the classes in `SAVED` and `foreign` can be stored."""

import datetime
import inspect
import io
import math
from collections.abc import Mapping
from decimal import Decimal
from importlib.util import find_spec
from typing import Any
from uuid import UUID

import numpy as np

from .._errors import InputError
from . import foreign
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
    if (label := _encode_label(value)) is not None:
        return {label[0]: encode(label[1], members, where)}
    if hasattr(value, "__array__") and np.ndim(value) == 1:  # a series or an index
        value = np.asarray(value)
    if isinstance(value, range):
        return list(value)
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            items = encode(value.ravel().tolist(), members, where)
            return {"objects": items, "shape": list(value.shape)}
        content = io.BytesIO()
        np.save(content, value, allow_pickle=False)
        return {"array": _add(members, "npy", content.getvalue())}
    if type(value).__name__ == "Booster" and type(value).__module__.startswith("lightgbm"):
        return {"booster": _add(members, "txt", value.model_to_string().encode())}
    name = _stored_name(value)
    if name is None and foreign.is_foreign(value):
        archive, parts = foreign.dump(value, where)
        return {"skops": _add(members, "skops", archive), "parts": encode(parts, members, where)}
    if name is None:
        raise _cannot_store(value, where)
    parameters = _parameters(value, SAVED[name])
    state = _state(value, SAVED[name])
    container = _output_container(value)
    return ({"output": container} if container else {}) | {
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
        case {"duration": microseconds}:
            return datetime.timedelta(microseconds=microseconds)
        case {"time": text}:
            return datetime.time.fromisoformat(text)
        case {"decimal": text}:
            return Decimal(text)
        case {"uuid": text}:
            return UUID(text)
        case {"bytes": text}:
            return bytes.fromhex(text)
        case {"interval": [text, *arguments]}:
            return _from_pandas("Interval", decode(arguments, members), text)
        case {"period": [text, frequency]}:
            return _from_pandas("Period", [text, frequency], text)
        case {"objects": items, "shape": shape}:
            return np.fromiter(decode(items, members), object, len(items)).reshape(shape)
        case {"array": name}:
            return np.lib.format.read_array(io.BytesIO(members[name]), allow_pickle=False)
        case {"booster": name}:
            import lightgbm

            return lightgbm.Booster(model_str=members[name].decode())
        case {"skops": name, "parts": parts}:
            return foreign.restore(members[name], decode(parts, members))
        case {"class": name, "parameters": parameters, "state": state}:
            parameters = {key: decode(item, members) for key, item in parameters.items()}
            state = {key: decode(item, members) for key, item in state.items()}
            built = _build(name, parameters, state)
            return built.set_output(transform=value["output"]) if "output" in value else built
        case dict():
            raise ValueError(f"unknown entry {sorted(value)}")
    return value


def _encode_label(value: Any) -> tuple[str, Any] | None:
    """The tag and content of a group or class that JSON has no type for."""
    match value:
        case datetime.timedelta():
            return "duration", value // datetime.timedelta(microseconds=1)
        case datetime.time():
            return "time", value.isoformat()
        case Decimal():
            return "decimal", str(value)
        case UUID():
            return "uuid", str(value)
        case bytes():
            return "bytes", value.hex()
        case object(left=left, right=right, closed=closed):
            return "interval", [str(value), left, right, closed]
        case object(freqstr=frequency, ordinal=int()):
            return "period", [str(value), frequency]
    return None


def _from_pandas(class_name: str, arguments: list[Any], text: str) -> Any:
    """One of pandas' labels, or its text where pandas is not installed."""
    if find_spec("pandas") is None:
        return text
    import pandas as pd

    arguments = [pd.Timestamp(a) if isinstance(a, datetime.datetime) else a for a in arguments]
    arguments = [pd.Timedelta(a) if isinstance(a, datetime.timedelta) else a for a in arguments]
    return getattr(pd, class_name)(*arguments)


def _add(members: dict[str, bytes], suffix: str, content: bytes) -> str:
    name = f"data/{len(members)}.{suffix}"
    members[name] = content
    return name


def _stored_name(value: Any) -> str | None:
    """The name of the value's class in a model file, if it has one."""
    class_name = type(value).__name__
    for name, saved in SAVED.items():
        # Comparing the names first avoids importing every class.
        if saved.location.endswith(f":{class_name}") and type(value) is saved.find_class():
            return name
    return None


def _cannot_store(value: Any, where: str) -> InputError:
    class_name = type(value).__name__
    own_code = inspect.isroutine(value) or class_name in ("FDivergence", "CustomKernel")
    what = "holds a function of your own" if own_code else f"is a {class_name}"
    return InputError(
        f"{where} {what}, which a model file cannot store, since loading one never runs code. "
        "Use the parts of shiftproof and scikit-learn, or save with joblib.dump."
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


def _output_container(value: Any) -> str | None:
    """What ``set_output`` chose. scikit-learn has no public way to ask."""
    chosen: str | None = vars(value).get("_sklearn_output_config", {}).get("transform")
    return chosen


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
