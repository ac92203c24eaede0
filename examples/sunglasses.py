"""Face classifiers on people with and without sunglasses, and the worst-case faces that ARKS finds.

    python examples/sunglasses.py DATA_FOLDER
    python examples/sunglasses.py DATA_FOLDER --predict sunglasses --size 0.25

The folder holds faces.npz, with the grey `images`, and for each its `person`, `pose` and whether
it shows `sunglasses`. Tom Mitchell's CMU Face Images have this form. The pose is learned from faces
without sunglasses alone. Every error is measured on people whom the network has not seen.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

from shiftproof.torch import ARKS, PGD, WRM

TASKS = ("pose", "sunglasses")
FOLDS = 4
# The Euclidean length of the feared change: 16 pixels that darken by a quarter of the range.
SIZE = 1.0


def load(folder):
    """Images of 30 × 32 pixels in [0, 1], and the other columns as integers."""
    with np.load(folder / "faces.npz") as archive:
        images = torch.tensor(archive["images"]).float()[:, None]
        codes = {
            name: torch.tensor(np.unique(archive[name], return_inverse=True)[1])
            for name in ("person", *TASKS)
        }
    return {"x": nn.functional.adaptive_avg_pool2d(images / images.max(), (30, 32)), **codes}


def plain(model, x, y):
    return nn.functional.cross_entropy(model(x), y)


def train(criterion, x, y, *, seed, steps):
    torch.manual_seed(seed)
    layers = nn.Linear(30 * 32, 64), nn.ReLU(), nn.Linear(64, int(y.max()) + 1)
    model = nn.Sequential(nn.Flatten(), *layers)
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.01, steps)
    for rows in torch.randint(len(y), (steps, 32)):
        optimiser.zero_grad()
        criterion(model, x[rows], y[rows]).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


def compare(data, task, *, seed, steps=300, size=SIZE):
    """Each method's errors without sunglasses, with them and under attack, and ARKS's faces."""
    x = data["x"]
    y = data[task]
    glasses = data["sunglasses"].bool()
    usable = ~glasses if task == "pose" else torch.ones_like(glasses)
    feared = {"size": size, "norm": "l2", "steps": 3, "bounds": (0, 1)}
    attack = PGD(size, norm="l2", steps=15, bounds=(0, 1))
    makers = {"plain": lambda: plain, "WRM": lambda: WRM(**feared), "ARKS": lambda: ARKS(**feared)}
    errors = {}
    moved = x.clone()
    for name, make in makers.items():
        wrong = torch.zeros(len(y))
        fooled = torch.zeros(len(y))
        for fold in range(FOLDS):
            held = data["person"] % FOLDS == fold
            criterion = make()
            model = train(criterion, x[usable & ~held], y[usable & ~held], seed=seed, steps=steps)
            wrong[held] = (model(x[held]).argmax(dim=1) != y[held]).float()
            attacked = attack.perturb(model, x[held], y[held])
            fooled[held] = (model(attacked).argmax(dim=1) != y[held]).float()
            if name == "ARKS":
                moved[held] = criterion.perturb(model, x[held], y[held])
        errors[name] = [each.mean().item() for each in (wrong[~glasses], wrong[glasses], fooled)]
    return errors, moved


def draw(x, moved):
    change = (moved - x) / (2 * (moved - x).abs().max()) + 0.5
    figure, grid = plt.subplots(3, len(x), figsize=(1.4 * len(x), 4.2), layout="constrained")
    rows = {"unseen face": x, "moved by ARKS": moved, "change": change}
    for axes, (name, images) in zip(grid, rows.items(), strict=True):
        for ax, image in zip(axes, images, strict=True):
            ax.imshow(image[0], cmap="gray", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[])
        axes[0].set_ylabel(name)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder that holds faces.npz")
    parser.add_argument("--predict", choices=TASKS, default="pose")
    parser.add_argument("--size", type=float, default=SIZE, help="the feared Euclidean change")
    parser.add_argument("--steps", type=int, default=300, help="of each training")
    parser.add_argument("--output", default="sunglasses.png")
    options = parser.parse_args()
    if not (options.folder / "faces.npz").is_file():
        parser.error(f"{options.folder} holds no faces.npz.")
    data = load(options.folder)
    errors, moved = compare(data, options.predict, seed=0, steps=options.steps, size=options.size)
    print(f"Error in predicting the {options.predict}, on unseen people")
    print(f"{'':<6}{'without sunglasses':>20}{'with sunglasses':>20}{'all, attacked':>20}")
    for name, row in errors.items():
        print(f"{name:<6}" + "".join(f"{each:20.1%}" for each in row))
    order = torch.randperm(len(moved), generator=torch.Generator().manual_seed(0))
    shown = torch.cat([order[data["sunglasses"][order] == each][:4] for each in (0, 1)])
    draw(data["x"][shown], moved[shown]).savefig(options.output)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
