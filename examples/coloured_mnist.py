"""Group-robust training, where a colour gives away the label of nearly every training image.

    python examples/coloured_mnist.py mnist.npz

The task is digits 0-4 against 5-9. The archive holds `images` and `labels`, the test part last,
or is the one that Keras distributes.
"""

import argparse
import copy

import numpy as np
import torch
from torch import nn

from shiftproof.torch import RobustLoss

AGREEMENT = 0.995


def load(path, seed):
    """Training, validation and test parts as (x, y, group). A group is a label and a colour."""
    with np.load(path) as archive:
        if "images" in archive:
            images, digits = archive["images"], archive["labels"]
        else:
            images, digits = (
                np.concatenate([archive[f"{a}_train"], archive[f"{a}_test"]]) for a in "xy"
            )
    rng, y, n = np.random.default_rng(seed), (digits >= 5).astype(np.int64), len(digits)
    ends = [5 * n // 7, 6 * n // 7]
    # Only in training does the colour tell anything.
    colour = y ^ (rng.random(n) > np.where(np.arange(n) < ends[0], AGREEMENT, 0.5))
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


def train(criterion, training, validation, *, seed, epochs=10):
    """The network of the epoch with the lowest worst-group error in validation."""
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Flatten(), nn.Linear(392, 128), nn.ReLU(), nn.Linear(128, 2))
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3, weight_decay=1e-3)
    (x, y, groups), snapshots = training, []
    for _ in range(epochs):
        for rows in torch.randperm(len(y)).split(256):
            optimiser.zero_grad()
            losses = nn.functional.cross_entropy(model(x[rows]), y[rows], reduction="none")
            criterion(losses, groups[rows]).backward()
            optimiser.step()
        snapshots.append(copy.deepcopy(model))
    return min(snapshots, key=lambda each: group_errors(each, *validation).max())


def compare(path, seed):
    """Each method's worst-group test error, and its error at the training mix."""
    training, validation, test = load(path, seed)
    counts, results = torch.bincount(training[2], minlength=4), {}
    for name, criterion in criteria(counts).items():
        errors = group_errors(train(criterion, training, validation, seed=seed), *test)
        results[name] = errors.max().item(), (errors @ (counts / counts.sum())).item()
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mnist", help="the .npz archive")
    for name, (worst, ordinary) in compare(parser.parse_args().mnist, seed=0).items():
        print(f"{name:<16} worst group {worst:6.1%}   at the training mix {ordinary:5.1%}")
