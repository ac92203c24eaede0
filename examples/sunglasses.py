"""Learn whether a face wears sunglasses, plainly and against an adversary, and attack the result.

    python examples/sunglasses.py DATA_FOLDER

The folder holds faces.npz, with the grey `images`, and for each its `person` and whether it shows
`sunglasses`. Tom Mitchell's CMU Face Images have this form. Every figure is measured on people
whom the network has not seen.
"""

import argparse
from copy import deepcopy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from arks_images import plain, show_moves
from torch import nn

from shiftproof.torch import ARKS, PGD, WRM, attack_curve, certify

FOLDS = 4
STEPS = 250
SEARCH = {"steps": 2, "bounds": (0, 1)}
# There is only one wrong class to aim at, so few restarts are needed.
ATTACK = {"restarts": 2, "bounds": (0, 1)}
SIZES = {"l2": [0, 0.1, 0.25, 0.35, 0.5], "linf": [0, 0.01, 0.02, 0.03, 0.05]}
CERTIFIED_SIZE = 0.1


def criteria():
    """The bandwidth and the penalty are those that the authors of ARKS use for glasses."""
    return {
        "plain": plain,
        "PGD": PGD(0.3, norm="l2", **SEARCH),
        "WRM": WRM(4, **SEARCH),
        "ARKS": ARKS(0.08, **SEARCH),
    }


def load(folder, fold):
    """The training and the held-out faces, of 30 × 32 pixels in [0, 1], with their labels."""
    with np.load(folder / "faces.npz") as archive:
        images = torch.tensor(archive["images"]).float()[:, None]
        y = torch.tensor(archive["sunglasses"]).long()
        person = torch.tensor(np.unique(archive["person"], return_inverse=True)[1])
    x = nn.functional.adaptive_avg_pool2d(images / images.max(), (30, 32))
    held = person % FOLDS == fold
    return (x[~held], y[~held]), (x[held], y[held])


class Detector(nn.Module):
    """Two convolutions and a maximum over the picture, since glasses may be anywhere in it."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 16, 5, stride=2, padding=2), nn.ReLU(), nn.Conv2d(16, 16, 5, padding=2)
        )
        self.head = nn.Linear(16, 2)
        self.to(memory_format=torch.channels_last)

    def forward(self, x):
        maps = self.features(4 * (x - 0.3))
        return self.head(maps.flatten(2).max(dim=2).values.relu())


def train(start, criterion, x, y, *, seed, steps=STEPS, rate=5e-3):
    """A copy of ``start``, trained on batches that are mirrored and shifted at random."""
    torch.manual_seed(seed)
    model = deepcopy(start)
    optimiser = torch.optim.Adam(model.parameters(), lr=rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.01, steps)
    for rows in torch.randint(len(y), (steps, 32)):
        faces = x[rows].flip(3) if torch.rand(()) < 0.5 else x[rows]
        faces = faces.roll(torch.randint(-1, 2, (2,)).tolist(), dims=(2, 3))
        optimiser.zero_grad()
        criterion(model, faces, y[rows]).backward()
        optimiser.step()
        schedule.step()
    return model


def warm_up(x, y, *, seed, steps=STEPS):
    """A plainly trained network, from which every method goes on."""
    torch.manual_seed(seed)
    return train(Detector(), plain, x, y, seed=seed, steps=steps * 8 // 5, rate=1e-2)


def certify_and_attack(model, x, y):
    """The certificate for moves of `CERTIFIED_SIZE`, and the mean loss that an attack reaches."""
    settings = {"cost": CERTIFIED_SIZE**2, "bandwidth": 0.03, "steps": 15, "bounds": (0, 1)}
    loss_fn = nn.CrossEntropyLoss(reduction="none")
    curve = attack_curve(model, x, y, sizes=[CERTIFIED_SIZE], norm="l2", loss_fn=loss_fn, **ATTACK)
    return certify(model, x, y, **settings), curve.white_box[0]


def draw(curves, x, moved, y):
    figure = plt.figure(figsize=(11, 8.5), layout="constrained")
    top, bottom = figure.subfigures(2, 1)
    for ax, norm in zip(top.subplots(1, 2, sharey=True), SIZES, strict=True):
        for name, curve in curves[norm].items():
            curve.plot(ax, label=name)
        ax.set(xlabel=f"attack size ({norm})", ylabel="error on unseen people")
        ax.get_legend().remove()
    top.legend(*ax.get_legend_handles_labels(), loc="outside right center")
    show_moves(bottom, x, moved, ["sunglasses" if label else "none" for label in y])
    bottom.suptitle("The faces as ARKS moves them")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder that holds faces.npz")
    parser.add_argument("--fold", type=int, choices=range(FOLDS), default=0, help="to hold out")
    parser.add_argument("--steps", type=int, default=STEPS, help="after the plain warm-up")
    parser.add_argument("--output", default="sunglasses.png")
    options = parser.parse_args()
    if not (options.folder / "faces.npz").is_file():
        parser.error(f"{options.folder} holds no faces.npz.")
    training, (x, y) = load(options.folder, options.fold)
    start, source = (warm_up(*training, seed=seed, steps=options.steps) for seed in (0, 1))
    methods = criteria()
    models = {}
    curves = {norm: {} for norm in SIZES}
    for name, criterion in methods.items():
        model = models[name] = train(start, criterion, *training, seed=0, steps=options.steps)
        for norm, sizes in SIZES.items():
            curve = attack_curve(model, x, y, sizes=sizes, norm=norm, source=source, **ATTACK)
            curves[norm][name] = curve
            print(f"{name}: error under {norm} attacks\n{curve}")
        certificate, attacked = certify_and_attack(model, x, y)
        print(f"{certificate}\nAn attack of that size raises the mean loss to {attacked:.4g}.\n")
    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(0))
    shown = torch.cat([order[y[order] == label][:4] for label in (0, 1)])
    moved = methods["ARKS"].perturb(models["ARKS"], x[shown], y[shown])
    draw(curves, x[shown], moved, y[shown]).savefig(options.output)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
