"""Remove a shortcut from a classifier on a pretrained backbone, by refitting its last layer.

    pip install transformers
    python examples/pretrained_backbone.py DATA_FOLDER

The task and the folder are those of coloured_mnist.py. The backbone is downloaded from Hugging
Face, unless --backbone names a folder.
"""

import argparse
from pathlib import Path

import coloured_mnist
import torch
from torch import nn

BACKBONE = "facebook/dinov2-small"


def load(folder, backbone=BACKBONE, labelled=coloured_mnist.LABELLED):
    """Training, labelled and test parts as (features, y, group)."""
    from transformers import AutoModel

    network = AutoModel.from_pretrained(backbone).eval()

    @torch.no_grad()
    def features(x):
        # Red, green and an empty blue channel. Images this small keep the run short on a CPU.
        colours = nn.functional.pad(x, (0, 0, 0, 0, 0, 1))
        pixels = nn.functional.interpolate(colours, size=28, mode="bilinear")
        return network(pixel_values=(pixels - 0.45) / 0.225).pooler_output.flatten(1)

    parts = coloured_mnist.load(folder, seed=0)
    return [
        (torch.cat([features(batch) for batch in x[:rows].split(256)]), y[:rows], groups[:rows])
        for (x, y, groups), rows in zip(parts, (10_000, labelled, 2000), strict=True)
    ]


def train(criterion, training, *, seed):
    """A linear head on the frozen features, as it is after each epoch."""
    width = training[0].shape[1]
    return coloured_mnist.train(
        criterion, training, seed=seed, epochs=30, network=lambda: nn.Linear(width, 2)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder that holds mnist.npz")
    parser.add_argument("--backbone", default=BACKBONE, help="a model's name, or its folder")
    options = parser.parse_args()
    training, labelled, test = load(options.folder, options.backbone)
    head = train(lambda losses, groups: losses.mean(), training, seed=0)[-1]
    # The whole network would do as well as its head, but would compute the features each time.
    models = {"plain": head, **coloured_mnist.repairs(head, training, labelled)}
    coloured_mnist.show(models, training, test)


if __name__ == "__main__":
    main()
