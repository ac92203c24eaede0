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
from .._scikit import HAS_SKLEARN
from . import foreign
from .schema import BARE, SAVED, Saved

# Without groups, these hold a number for each training row.
_PER_GROUP = ("group_losses_", "worst_case_probabilities_")
# These only steer fitting. They are kept if they are a number or a text.
_STEERING = ("cv", "random_state", "memory")
_TRANSFORMERS = ("TableEncoder", "StandardScaler")


class Writer:
    """Turns a model into JSON. Arrays and trees become ``members``, and are referred to by name.

    An object that occurs again is written once, and referred to by its ``id``.
    """

    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}
        # Holding each object keeps its id from being used again.
        self._written: dict[int, tuple[int, Any, dict[str, Any]]] = {}

    def encode(self, value: Any, where: str = "model") -> Any:
        """``value`` as JSON. ``where`` names it in errors."""
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple):
            items = [self.encode(item, where) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            return {"dict": self.encode([list(pair) for pair in value.items()], where)}
        if (label := _encode_label(value)) is not None:
            return {label[0]: self.encode(label[1], where)}
        if isinstance(value, range):
            return list(value)
        if isinstance(value, np.ndarray) or (hasattr(value, "__array__") and np.ndim(value) == 1):
            return self._array(np.asarray(value), where)
        if type(value).__name__ == "Booster" and type(value).__module__.startswith("lightgbm"):
            return {"booster": self._add("txt", value.model_to_string().encode())}
        if id(value) in self._written:
            number, _, entry = self._written[id(value)]
            entry["id"] = number
            return {"same": number}
        entry = self._object(value, where)
        self._written[id(value)] = len(self._written), value, entry
        return entry

    def _array(self, array: np.ndarray, where: str) -> dict[str, Any]:
        if array.dtype == object:
            return {
                "objects": self.encode(array.ravel().tolist(), where),
                "shape": list(array.shape),
            }
        content = io.BytesIO()
        np.save(content, array, allow_pickle=False)
        return {"array": self._add("npy", content.getvalue())}

    def _object(self, value: Any, where: str) -> dict[str, Any]:
        name = _stored_name(value)
        if name is None and foreign.is_foreign(value):
            archive, parts = foreign.dump(value, where)
            return {"skops": self._add("skops", archive), "parts": self.encode(parts, where)}
        if name is None:
            raise _cannot_store(value, where)
        parameters = _parameters(value, SAVED[name])
        state = _state(value, SAVED[name])
        container = _output_container(value) if name in _TRANSFORMERS else None
        return ({"output": container} if container else {}) | {
            "class": name,
            "parameters": {k: self.encode(v, f"{where}.{k}") for k, v in parameters.items()},
            "state": {k: self.encode(v, f"{where}.{k}") for k, v in state.items()},
        }

    def _add(self, suffix: str, content: bytes) -> str:
        name = f"data/{len(self.members)}.{suffix}"
        self.members[name] = content
        return name


class Reader:
    """The inverse of `Writer`."""

    def __init__(self, members: Mapping[str, bytes]) -> None:
        self.members = members
        self._read: dict[int, Any] = {}

    def decode(self, value: Any) -> Any:
        """The object that the JSON ``value`` stands for."""
        built = self._build(value)
        if isinstance(value, dict) and "id" in value:
            self._read[value["id"]] = built
        return built

    def _build(self, value: Any) -> Any:
        match value:
            case list():
                return list(map(self.decode, value))
            case {"same": number}:
                return self._read[number]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"interval": [text, *arguments]}:
                return _from_pandas("Interval", self.decode(arguments), text)
            case {"objects": items, "shape": shape}:
                return np.fromiter(self.decode(items), object, len(items)).reshape(shape)
            case {"array": name}:
                return np.lib.format.read_array(io.BytesIO(self.members[name]), allow_pickle=False)
            case {"booster": name}:
                import lightgbm

                return lightgbm.Booster(model_str=self.members[name].decode())
            case {"skops": name, "parts": parts}:
                return foreign.restore(self.members[name], self.decode(parts))
            case {"class": name, "parameters": parameters, "state": state}:
                parameters = {key: self.decode(item) for key, item in parameters.items()}
                state = {key: self.decode(item) for key, item in state.items()}
                built = _construct(name, parameters, state)
                return built.set_output(transform=value["output"]) if "output" in value else built
            case dict():
                return _decode_label(value)
        return value


def _decode_label(value: dict[str, Any]) -> Any:
    match value:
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
        case {"period": [text, frequency]}:
            return _from_pandas("Period", [text, frequency], text)
    raise ValueError(f"unknown entry {sorted(value)}")


def _encode_label(value: Any) -> tuple[str, Any] | None:
    """The tag and content of a group or class that JSON has no type for."""
    match value:
        case datetime.date():
            return "datetime" if isinstance(value, datetime.datetime) else "date", value.isoformat()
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


def _stored(value: Any, names: str) -> dict[str, Any]:
    """Those of the listed attributes that the value has."""
    return {name: vars(value)[name] for name in names.split() if name in vars(value)}


def _parameters(value: Any, saved: Saved) -> dict[str, Any]:
    parameters = _stored(value, saved.parameters)
    for name in _STEERING:
        if not isinstance(parameters.get(name), None | int | np.integer | str):
            del parameters[name]
    return parameters


def _state(value: Any, saved: Saved) -> dict[str, Any]:
    state = _stored(value, saved.fitted)
    if state.get("by_") == "sample":
        state |= {name: None for name in _PER_GROUP if name in state}
    return state


def _output_container(transformer: Any) -> str | None:
    """The library of frames that ``set_output`` chose, which shows only in what comes out."""
    from sklearn import clone, config_context

    probe = clone(transformer)
    if hasattr(probe, "sparse_output"):
        probe.set_params(output="linear", sparse_output=False, missing=(), warn=False)
    with config_context(transform_output="default"):
        library = type(probe.fit_transform([[0.5], [1.5]])).__module__.partition(".")[0]
    return None if library == "numpy" else library


def _construct(name: str, parameters: dict[str, Any], state: dict[str, Any]) -> Any:
    if name not in SAVED:
        raise ValueError(f"this version has no class {name!r}")
    if any(key.startswith("_") or not key.endswith("_") for key in state):
        raise ValueError(f"{name} has an attribute that fitting does not set")
    cls = (Saved(BARE[name]) if name in BARE and not HAS_SKLEARN else SAVED[name]).find_class()
    if SAVED[name].location.startswith("sklearn"):  # its options come and go between versions
        known = inspect.signature(cls).parameters
        parameters = {key: item for key, item in parameters.items() if key in known}
    built = cls(**parameters)
    vars(built).update(state)
    return built
