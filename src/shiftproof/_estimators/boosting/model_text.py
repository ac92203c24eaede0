"""Editing LightGBM's text for a model: joining several, and writing in intercept and link."""

import re
from collections.abc import Sequence

import numpy as np

from ..._losses.base import Loss
from ..._typing import Floats

_OUTPUTS = re.compile(r"^(leaf_value|internal_value|leaf_const|leaf_coeff)=(.*)$", re.MULTILINE)
# A model must not remember the machines that grew it, or refitting it would look for them.
_NETWORK = re.compile(
    r"^\[(tree_learner|num_machines|machines|local_listen_port): .*\n", re.MULTILINE
)
_STUMP = "{}\nnum_leaves=1\nnum_cat=0\nleaf_value=0\nshrinkage=1\n\n\n"


def self_contained(text: str, loss: Loss, intercept: Floats, temperature: float) -> str:
    """The text of a booster that predicts what the estimator does."""
    header, trees, footer = _sections(text)
    trees = trees or [_STUMP.format(k) for k in range(loss.n_scores)]
    # The first round has one tree for each score, which takes that score's intercept.
    offsets = np.zeros(len(trees))
    offsets[: loss.n_scores] = intercept
    changed = [
        _rescaled(tree, offset, temperature) for tree, offset in zip(trees, offsets, strict=True)
    ]
    header = re.sub(r"^(objective|tree_sizes)=.*\n", "", header, flags=re.MULTILINE)
    header = header.replace("\nfeature_names=", f"\nobjective={_objective(loss)}\nfeature_names=")
    return "Tree=".join([header, *changed]) + "end of trees" + footer


def joined(texts: Sequence[str]) -> str:
    """The text of one booster that has the trees of all, in their order."""
    header, _, footer = _sections(texts[0])
    trees = [tree.partition("\n")[2] for text in texts for tree in _sections(text)[1]]
    numbered = [f"{number}\n{tree}" for number, tree in enumerate(trees)]
    header = re.sub(r"^tree_sizes=.*\n", "", header, flags=re.MULTILINE)
    footer = _NETWORK.sub("", footer)
    return "Tree=".join([header, *numbered]) + "end of trees" + footer


def _sections(text: str) -> tuple[str, list[str], str]:
    body, footer = text.split("end of trees", 1)
    header, *trees = re.split(r"^Tree=", body, flags=re.MULTILINE)
    return header, trees, footer


def _rescaled(tree: str, offset: float, temperature: float) -> str:
    """The text of a tree whose outputs become (output + ``offset``) / ``temperature``."""
    if offset == 0 and temperature == 1:
        return tree

    def line(match: re.Match[str]) -> str:
        values = np.array(match[2].split(), dtype=np.float64)
        if match[1] != "leaf_coeff":
            values += offset
        scaled = (values / temperature).tolist()
        return f"{match[1]}={' '.join(map(repr, scaled))}"

    return _OUTPUTS.sub(line, tree)


def _objective(loss: Loss) -> str:
    """An objective of LightGBM that has the same link."""
    if not loss.for_classes:
        return "poisson" if loss.link == "log" else "regression"
    return "binary sigmoid:1" if loss.n_scores == 1 else f"multiclass num_class:{loss.n_scores}"
