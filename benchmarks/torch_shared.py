"""What the PyTorch benchmarks share. Importing it also puts `examples/` on the path."""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from harness import HERE
from torch import nn

sys.path.append(str(HERE.parent / "examples"))

SEEDS = range(3)
PERCENT = "Test error in percent; mean ± standard error over three seeds."
TRAINING_ROWS = 20_000


def spread(values):
    """The mean and its standard error, in percent."""
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{100 * np.mean(values):.1f} ± {100 * error:.1f}"


def split(x, y):
    """The training, validation and test parts of a data set that is laid out like MNIST."""
    parts = slice(TRAINING_ROWS), slice(55_000, 60_000), slice(60_000, None)
    return [(x[rows], y[rows]) for rows in parts]


def read_digits(folder):
    """MNIST's three parts, with images of shape (n, 1, 28, 28) in [0, 1]."""
    with np.load(folder / "images" / "mnist.npz") as archive:
        x = torch.tensor(archive["images"]).reshape(-1, 1, 28, 28) / 255
        return split(x, torch.tensor(archive["labels"]).long())


def train(criterion, x, y, *, seed, epochs=3, prepare=lambda layer: layer, convolutional=False):
    """A 784-128-10 network, or one of two convolutions. ``criterion(model, x, y)`` is the loss."""
    torch.manual_seed(seed)
    if convolutional:
        layers = nn.Conv2d(1, 8, 4, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU()
        model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(576, 10)).to(x.device)
    else:
        layers = prepare(nn.Linear(784, 128)), nn.ELU(), prepare(nn.Linear(128, 10))
        model = nn.Sequential(nn.Flatten(), *layers).to(x.device)
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3, fused=True)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(y)).split(128)]
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.01, len(batches))
    for rows in batches:
        optimiser.zero_grad()
        criterion(model, x[rows], y[rows]).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def error(model, x, y):
    return (model(x).argmax(dim=1) != y).float().mean().item()


def main(description, benchmarks, **defaults):
    """Run ``benchmarks``, or the one that the command line names. ``defaults`` add options."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=[each.__name__ for each in benchmarks])
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    for benchmark in benchmarks:
        if options.only in (None, benchmark.__name__):
            benchmark(options)
