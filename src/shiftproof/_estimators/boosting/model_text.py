"""Writing an intercept, a temperature and a link into LightGBM's text for a model."""

import re

import numpy as np

from ..._losses.base import Loss
from ..._typing import Floats

_OUTPUTS = re.compile(r"^(leaf_value|internal_value|leaf_const|leaf_coeff)=(.*)$", re.MULTILINE)
_STUMP = "{}\nnum_leaves=1\nnum_cat=0\nleaf_value=0\nshrinkage=1\n\n\n"


def self_contained(text: str, loss: Loss, intercept: Floats, temperature: float) -> str:
    """The text of a booster that predicts what the estimator does."""
    body, footer = text.split("end of trees", 1)
    header, *trees = re.split(r"^Tree=", body, flags=re.MULTILINE)
    trees = trees or [_STUMP.format(k) for k in range(loss.n_scores)]
    # The first round has one tree for each score, which takes that score's intercept.
    offsets = np.zeros(len(trees))
    offsets[: loss.n_scores] = intercept
    changed = [
        _moved(tree, offset, temperature) for tree, offset in zip(trees, offsets, strict=True)
    ]
    header = re.sub(r"^(objective|tree_sizes)=.*\n", "", header, flags=re.MULTILINE)
    header = header.replace("\nfeature_names=", f"\nobjective={_objective(loss)}\nfeature_names=")
    return "Tree=".join([header, *changed]) + "end of trees" + footer


def _moved(tree: str, offset: float, temperature: float) -> str:
    if offset == 0 and temperature == 1:
        return tree

    def line(match: re.Match[str]) -> str:
        values = np.array(match[2].split(), dtype=np.float64)
        if match[1] != "leaf_coeff":
            values += offset
        return f"{match[1]}={' '.join(map(repr, (values / temperature).tolist()))}"

    return _OUTPUTS.sub(line, tree)


def _objective(loss: Loss) -> str:
    """An objective of LightGBM that has the same link."""
    if not loss.for_classes:
        return "poisson" if loss.link == "log" else "regression"
    return "binary sigmoid:1" if loss.n_scores == 1 else f"multiclass num_class:{loss.n_scores}"
