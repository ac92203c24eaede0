"""Group-robust training, where a colour gives away the label of nearly every training image.

    python examples/coloured_mnist.py DATA_FOLDER

The task is digits 0-4 against 5-9. The folder holds mnist.npz, with `images` and `labels` and the
test part last, or as Keras distributes it. The archive's own path works too.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
from torch import nn

from shiftproof.torch import RobustLoss, retrain_head

AGREEMENT = 0.995
LABELLED = 200


def load(path, seed):
    """Training, validation and test parts as (x, y, group). A group is a label and a colour."""
    with np.load(path / "mnist.npz" if path.is_dir() else path) as archive:
        if "images" in archive:
            images = archive["images"]
            digits = archive["labels"]
        else:
            images = np.concatenate([archive["x_train"], archive["x_test"]])
            digits = np.concatenate([archive["y_train"], archive["y_test"]])
    n = len(digits)
    y = (digits >= 5).astype(np.int64)
    ends = [5 * n // 7, 6 * n // 7]
    # Only in training does the colour tell anything.
    agreement = np.where(np.arange(n) < ends[0], AGREEMENT, 0.5)
    colour = y ^ (np.random.default_rng(seed).random(n) > agreement)
    x = np.zeros((n, 2, 14, 14), np.float32)
    x[np.arange(n), colour] = images.reshape(n, 14, 2, 14, 2).mean(axis=(2, 4)) / 255
    columns = (torch.tensor(each).tensor_split(ends) for each in (x, y, 2 * y + colour))
    return list(zip(*columns, strict=True))


def criteria(counts):
    """Ways to reduce a batch's losses, given their groups."""
    return {
        "plain": lambda losses, groups: losses.mean(),
        "reweighted": RobustLoss("kl:0", group_counts=torch.ones(4)),
        "robust, kl:0.5": RobustLoss("kl:0.5", group_counts=counts),
        "robust, worst": RobustLoss("worst", group_counts=counts),
    }


@torch.no_grad()
def group_errors(model, x, y, groups):
    return torch.bincount(groups, (model(x).argmax(dim=1) != y).float()) / torch.bincount(groups)


def small_network():
    return nn.Sequential(nn.Flatten(), nn.Linear(392, 128), nn.ReLU(), nn.Linear(128, 2))


def train(criterion, training, *, seed, epochs=10, network=small_network):
    """The network as it is after each epoch."""
    torch.manual_seed(seed)
    model = network()
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3, weight_decay=1e-3, fused=True)
    x, y, groups = training
    snapshots = []
    for _ in range(epochs):
        for rows in torch.randperm(len(y)).split(256):
            optimiser.zero_grad()
            losses = nn.functional.cross_entropy(model(x[rows]), y[rows], reduction="none")
            criterion(losses, groups[rows]).backward()
            optimiser.step()
        snapshots.append(copy.deepcopy(model))
    return snapshots


def best_of(models, validation):
    """The model with the lowest worst-group error in validation."""
    return min(models, key=lambda each: group_errors(each, *validation).max())


def partly_labelled(training, labelled):
    """Both parts together, where the groups of the training rows are unknown."""
    x, y, groups = training
    hidden = x, y, torch.full_like(groups, -1)
    return [torch.cat(pair) for pair in zip(labelled, hidden, strict=True)]


def repairs(model, training, labelled):
    """A plainly trained model with its last layer refitted, from few group labels or none."""
    x, y, _ = training
    return {
        "new head, labelled rows only": retrain_head(model, *labelled),
        "new head, with unlabelled rows": retrain_head(model, *partly_labelled(training, labelled)),
        "new head, no group labels": retrain_head(model, x, y),
    }


def judge(model, training, test):
    """The worst-group test error, and the test error at the training mix."""
    errors = group_errors(model, *test)
    mix = torch.bincount(training[2], minlength=4) / len(training[2])
    return errors.max().item(), (errors @ mix).item()


def show(models, training, test):
    for name, model in models.items():
        worst, ordinary = judge(model, training, test)
        print(f"{name:<32} worst group {worst:6.1%}   at the training mix {ordinary:5.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder that holds mnist.npz")
    training, validation, test = load(parser.parse_args().folder, seed=0)
    counts = torch.bincount(training[2], minlength=4)
    runs = {name: train(each, training, seed=0) for name, each in criteria(counts).items()}
    print("With a group label on every row:")
    show({name: best_of(run, validation) for name, run in runs.items()}, training, test)
    print(f"With group labels on {LABELLED} held-out rows, or on none:")
    labelled = [column[:LABELLED] for column in validation]
    show(repairs(runs["plain"][-1], training, labelled), training, test)


if __name__ == "__main__":
    main()
