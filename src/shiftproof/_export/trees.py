"""A LightGBM booster as ONNX's operator for trees, in double precision."""

from collections import defaultdict
from typing import Any

import numpy as np

from .._model.members import TreeTerm
from .builder import Builder

_AT_MOST, _IS_MEMBER = 0, 6


def add_trees(builder: Builder, matrix: str, term: TreeTerm) -> str:
    """The sums of the trees, of shape (rows, scores), for a ``matrix`` of their features."""
    dump = term.booster.dump_model(num_iteration=term.rounds)
    n_scores = dump["num_tree_per_iteration"]
    trees = [each["tree_structure"] for each in dump["tree_info"]] or [{"leaf_value": 0.0}]
    forest = _Forest()
    roots = [forest.add_tree(tree, number % n_scores) for number, tree in enumerate(trees)]
    fields: dict[str, Any] = dict(forest.fields)
    fields["nodes_modes"] = np.array(fields["nodes_modes"], dtype=np.uint8)
    for name in fields.keys() & {"nodes_splits", "leaf_weights", "membership_values"}:
        fields[name] = np.array(fields[name], dtype=np.float64)
    return builder.add("TreeEnsemble", matrix, n_targets=n_scores, tree_roots=roots, **fields)


class _Forest:
    """The operator's lists, which have an entry for each split or for each leaf."""

    def __init__(self) -> None:
        self.fields: defaultdict[str, list[Any]] = defaultdict(list)

    def add_tree(self, tree: dict[str, Any], score: int) -> int:
        """Add a tree that counts toward ``score``, and return the position of its root."""
        if "leaf_value" in tree:  # a root must be a split
            split = {"split_feature": 0, "decision_type": "<=", "threshold": 0.0}
            tree = split | {"missing_type": "None", "left_child": tree, "right_child": tree}
        return self._add(tree, score)

    def _add(self, node: dict[str, Any], score: int) -> int:
        fields = self.fields
        if "leaf_value" in node:
            fields["leaf_targetids"].append(score)
            fields["leaf_weights"].append(node["leaf_value"])
            return len(fields["leaf_weights"]) - 1
        position = len(fields["nodes_modes"])
        self._add_test(node)
        children = {"true": node["left_child"], "false": node["right_child"]}
        for branch, child in children.items():
            fields[f"nodes_{branch}leafs"].append(int("leaf_value" in child))
            fields[f"nodes_{branch}nodeids"].append(None)
        for branch, child in children.items():
            fields[f"nodes_{branch}nodeids"][position] = self._add(child, score)
        return position

    def _add_test(self, node: dict[str, Any]) -> None:
        fields = self.fields
        if node["decision_type"] == "==":
            mode, threshold, gaps_go_left = _IS_MEMBER, 0.0, False
            fields["membership_values"] += [*map(float, str(node["threshold"]).split("||")), np.nan]
        else:
            mode, threshold = _AT_MOST, node["threshold"]
            # Where training had no gaps, LightGBM takes one for zero.
            gaps_go_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        fields["nodes_featureids"].append(node["split_feature"])
        fields["nodes_modes"].append(mode)
        fields["nodes_splits"].append(threshold)
        fields["nodes_missing_value_tracks_true"].append(int(gaps_go_left))
