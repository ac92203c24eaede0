"""A look into a model file, before the libraries that open it are imported."""

import json
import zipfile
from pathlib import Path
from typing import Any

from .schema import BARE, MANIFEST, SAVED, VERSION

# A larger manifest is left to `load`, which knows the limits.
_MOST_BYTES = 2**24


def needs_sklearn(path: str) -> bool:
    """Whether a file is anything but an automatic model of named columns and built-in parts."""
    if not Path(path).is_file():
        return True
    try:
        with zipfile.ZipFile(path) as archive, archive.open(MANIFEST) as stream:
            manifest = json.loads(stream.read(_MOST_BYTES), object_hook=_built_in)
        state = manifest["model"]["state"]
        return manifest["version"] != VERSION or not {"model_", "feature_names_in_"} <= set(state)
    except Exception:  # `load` says what is wrong with a file
        return True


def _built_in(entry: dict[str, Any]) -> dict[str, Any]:
    """Refuse another library's object, an estimator that is not automatic, and ``set_output``."""
    name = entry.get("class")
    if "skops" in entry or (name and (_is_estimator(name) or "output" in entry)):
        raise ValueError(name)
    return entry


def _is_estimator(name: str) -> bool:
    is_ours = SAVED[name].location.startswith("shiftproof")
    return not is_ours or (name.startswith("Robust") and name not in BARE)
