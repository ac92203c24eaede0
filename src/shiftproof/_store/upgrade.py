"""From format 1 of a model file to format 2, JSON to JSON. No other module knows of format 1.

Format 1 has no `Model` and no `Card`. Their parts are attributes of the estimator, and what is
known of the table is on a pipeline around it.
"""

import itertools
from collections.abc import Iterator
from typing import Any, TypeAlias

from .._estimators.boosting.leaves import fold_into_leaves
from .._losses import has_log_link
from .codec import Reader

Json: TypeAlias = Any


def upgrade(model: Json, members: dict[str, bytes]) -> Json:
    """The manifest's ``model`` in format 2. Trees among the archive's ``members`` may change."""
    return _share(_upgrade(model, members), {}, itertools.count())


def _upgrade(entry: Json, members: dict[str, bytes]) -> Json:
    """Upgrade the innermost objects first. An entry may then stand in two places."""
    if isinstance(entry, list):
        return [_upgrade(item, members) for item in entry]
    if not isinstance(entry, dict):
        return entry
    entry = {key: _upgrade(item, members) for key, item in entry.items()}
    match entry:
        case {"class": "AdditiveModel"}:
            entry["parameters"].pop("slope", None)  # the intercept has followed the trend already
        case {"class": "RobustAutoClassifier" | "RobustAutoRegressor", "state": {"blend_": _}}:
            entry["state"]["model_"] = _automatic_model(entry["parameters"], entry["state"])
        case {"class": "UpdatedClassifier" | "UpdatedRegressor", "state": {"estimator_": _}}:
            entry["state"]["model_"] = _updated_model(entry["state"])
        case {"state": {"booster_": _, "intercept_": _} as state}:
            _fold_intercept(state, members)
        case {"class": "Pipeline", "state": {"schema_": _}}:
            entry["state"] = {"card_": _card_of_pipeline(entry)}
        case {"class": "TablePipeline"}:
            estimator = _last_step(entry)
            if "schema_" in entry["state"]:
                _card_of(estimator).update(_table(entry["state"]))
            return estimator
    return entry


def _fold_intercept(state: Json, members: dict[str, bytes]) -> None:
    """Move a boosting model's intercept and temperature into its trees."""
    reader = Reader(members)
    intercept = reader.decode(state.pop("intercept_"))
    temperature = state.pop("temperature_", 1.0)
    name = state["booster_"]["booster"]
    if b"\nleaf_const=" in members[name]:
        text = _fold_into_linear_leaves(members[name].decode(), intercept, temperature)
    else:
        booster = fold_into_leaves(reader.decode(state["booster_"]), intercept, temperature)
        text = booster.model_to_string()
    members[name] = text.encode()


def _fold_into_linear_leaves(text: str, intercept: Any, temperature: float) -> str:
    """`fold_into_leaves` for linear trees, whose leaves only their stored text can change."""
    lines = []
    offsets = iter(intercept)  # the first round has a tree for each score
    for line in text.split("\n"):
        key, _, values = line.partition("=")
        if key == "Tree":
            offset = next(offsets, 0.0)
        elif key in ("leaf_value", "leaf_const", "leaf_coeff"):
            added = 0.0 if key == "leaf_coeff" else float(offset)
            line = (
                f"{key}={' '.join(str((float(x) + added) / temperature) for x in values.split())}"
            )
        if key != "tree_sizes":  # these would be stale, and LightGBM can do without them
            lines.append(line)
    return "\n".join(lines)


def _automatic_model(parameters: Json, state: Json) -> Json:
    options = ("loss", "cost", "pos_label", "confidence")
    terms = {name: parameters[name] for name in options if name in parameters}
    card = _moved(state, "forecast", "candidates", "notes") | _figures(state)
    card["terms"] = _object("Terms", terms | _moved(state, "shift", "by"))
    card["environments"] = {"tuple": state.pop("environment_risks_")}
    link = "log" if has_log_link(parameters["loss"]) else "identity"
    model = {"link": "logit" if "classes_" in state else link} | _moved(state, "blend")
    return _model(state, model, card)


def _updated_model(state: Json) -> Json:
    """The corrected estimator's blend and card, or a blend whose only member it is."""
    corrected = state["estimator_"]
    if "model_" in corrected.get("state", {}):
        blend = corrected["state"]["model_"]["parameters"]["blend"]
    else:
        member = _object("OwnModel", {"estimator": corrected, "classes": state.get("classes_")})
        no_encoding: Json = {
            "for_linear": None,
            "for_trees": None,
            "categories": [],
            "in_time": False,
        }
        encoding = _object("Encoding", no_encoding)
        blend = _object(
            "Blend", {"encoding": encoding, "members": {"tuple": [member]}, "weights": [1]}
        )
    stale = {"shuffled_figures": None, "forecast": None}
    card = _card_of(corrected) | stale | _figures(state)
    return _model(state, {"blend": blend} | _moved(state, "link", "corrections"), card)


def _model(state: Json, model: Json, card: Json) -> Json:
    """Complete a model and its card with what both kinds of estimator have."""
    card |= _moved(state, "per_exposure", "drift_prior")
    model |= _moved(state, "classes", "decision")
    model["intervals"] = state.pop("conformal_", None)
    return _object("Model", model | {"card": _object("Card", card)})


def _card_of_pipeline(pipeline: Json) -> Json:
    """The card of one linear model or booster, after its encoder."""
    state, last = pipeline["state"], _last_step(pipeline).get("state", {})
    terms = {name: last[f"{name}_"] for name in ("shift", "by") if f"{name}_" in last}
    if "figures_" in state:
        terms["confidence"] = dict(state["figures_"]["dict"])["confidence"]
    return _object("Card", {"terms": _object("Terms", terms)} | _table(state) | _figures(state))


def _table(state: Json) -> Json:
    """The entries of a card that say how the table was read."""
    schema = state["schema_"]["parameters"]
    roles = {name: schema.pop(name) for name in ("target", "groups", "exposure") if name in schema}
    if "columns_" in state:
        roles["weight"] = dict(state["columns_"]["dict"])["weight"]
    schema["roles"] = _object("Roles", roles)
    entries: Json = {"schema": state["schema_"]}
    return entries | ({"per_exposure": True} if roles.get("exposure") else {})


def _figures(state: Json) -> Json:
    found = _moved(state, "figures", "shuffled_figures")
    return {name: _object("Figures", {"entries": each}) for name, each in found.items() if each}


def _card_of(estimator: Json) -> Json:
    """The entries of an upgraded estimator's card. One without a card has none."""
    match estimator:
        case {"state": {"model_": {"parameters": {"card": card}}}} | {"state": {"card_": card}}:
            return card["parameters"]
        case {"class": "Pipeline"}:
            return _card_of(_last_step(estimator))
    return {}


def _last_step(pipeline: Json) -> Json:
    return pipeline["parameters"]["steps"][-1]["tuple"][1]


def _moved(state: Json, *names: str) -> Json:
    """Take those of the attributes that are there out of ``state``, without their underscore."""
    return {name: state.pop(f"{name}_") for name in names if f"{name}_" in state}


def _object(name: str, parameters: Json) -> Json:
    return {"class": name, "parameters": parameters, "state": {}}


def _share(entry: Json, written: dict[int, Json], numbers: Iterator[int]) -> Json:
    """A copy in which an object's second place refers to its first, as format 2 has it."""
    if isinstance(entry, list):
        return [_share(item, written, numbers) for item in entry]
    if not isinstance(entry, dict):
        return entry
    if id(entry) in written:
        return {"same": written[id(entry)].setdefault("id", next(numbers))}
    copy = {key: _share(item, written, numbers) for key, item in entry.items()}
    if "class" in entry or "skops" in entry:
        written[id(entry)] = copy
    return copy
