"""RobustLoss against the exact solver, KernelDRO on rotated digits, and certificates.

Usage: python benchmarks/torch_accuracy.py DATA_FOLDER [--only exact|rotated|certified]
The folder holds paper/ and images/mnist.npz. A stopped run resumes.
"""

import math
from functools import partial

import numpy as np
import paper_data
import torch
from harness import publish, remembered
from sklearn.preprocessing import scale
from torch import nn
from torch.nn import functional
from torch.nn.utils.parametrize import register_parametrization
from torch_shared import PERCENT, SEEDS, error, main, read_digits, spread, train

import shiftproof as sp
from shiftproof.torch import KernelDRO, RobustLoss, attack_curve, certify

# isort: split
from arks_images import plain

TURN = math.radians(45)
COPIES = 2
ANGLES = {
    "Uniform to ±45°": lambda n: TURN * (2 * torch.rand(n) - 1),
    "Normal, deviation 15°": lambda n: TURN / 3 * torch.randn(n),
}
DISTANCE = 0.25


def excess(task, shift, *, balanced, steps=3000, size=256, alpha=1e-2):
    """How far mini-batch training ends above the exact objective, relatively."""
    X = scale(task.X)
    exact = sp.RobustClassifier(shift, alpha=alpha).fit(X, task.y, sample_group=task.group)
    torch.manual_seed(0)
    X, y, group = torch.tensor(X).float(), torch.tensor(task.y).float(), torch.tensor(task.group)
    counts, model = torch.bincount(group), nn.Linear(X.shape[1], 1)
    criterion = RobustLoss(shift, group_counts=counts)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.2)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.01, steps)

    def objective(rows):
        logits = model(X[rows])[:, 0]
        losses = nn.functional.binary_cross_entropy_with_logits(logits, y[rows], reduction="none")
        return criterion(losses, group[rows]) + alpha / 2 * model.weight.square().sum()

    if balanced:  # with replacement, as WeightedRandomSampler draws
        order = torch.multinomial(1 / counts[group], steps * size, replacement=True)
    else:
        order = torch.cat([torch.randperm(len(y)) for _ in range(1 + steps * size // len(y))])
    for rows in order.split(size)[:steps]:
        optimiser.zero_grad()
        objective(rows).backward()
        optimiser.step()
        schedule.step()
    criterion.eval()
    return objective(slice(None)).item() / exact.objective_ - 1


def exact(options):
    shifts, rows = ["kl:0.5", "chi2:0.5", "cvar:0.2", "worst"], []
    for name, kind in [("mnist", "subcategory"), ("adult", "class"), ("ijcnn1", "class")]:
        task = paper_data.load(options.folder / "paper", name, shift=kind)
        for sampler in ("plain", "balanced"):
            runs = {s: partial(excess, task, s, balanced=sampler == "balanced") for s in shifts}
            gaps = [remembered("torch", f"{name}-{sampler}-{s}", run) for s, run in runs.items()]
            rows.append([name, task.group.max() + 1, sampler, *(f"{gap:.2%}" for gap in gaps)])
    note = "Objective after 3,000 steps of SGD on batches of 256, above the exact minimum."
    publish("torch_exact", ["Data", "Groups", "Sampler", *shifts], rows, note=note)


def rotate(x, angles):
    entries = [angles.cos(), -angles.sin(), 0 * angles, angles.sin(), angles.cos(), 0 * angles]
    matrices = torch.stack(entries, dim=1).reshape(-1, 2, 3)
    grid = functional.affine_grid(matrices, x.shape, align_corners=False)
    return functional.grid_sample(x, grid, align_corners=False)


def augmented(augment, shift):
    """The loss on a batch and its copies, reduced by a shift over rows."""
    reduce = RobustLoss(shift)

    def criterion(model, x, y):
        logits = model(torch.cat([x, *(augment(x) for _ in range(COPIES))]))
        return reduce(functional.cross_entropy(logits, y.repeat(1 + COPIES), reduction="none"))

    return criterion


def rotated(options):
    training, validation, test = read_digits(options.folder)
    training = [column[:10_000] for column in training]
    first = train(plain, *training, seed=100)

    def errors(key, make, part, seed):
        def run():
            model = train(make(), *training, seed=seed)
            x, y = part
            turned = rotate(x, TURN * (-1) ** torch.arange(len(x)))
            return [error(model, x, y), error(model, turned, y)]

        return remembered("torch", f"rotated-{key}-{len(part[0])}-{seed}", run)

    def row(angles, name, makers):
        keys = {each: f"{angles}-{name}-{each}" for each in makers}
        best = min(makers, key=lambda each: errors(keys[each], makers[each], validation, 0)[1])
        runs = [errors(keys[best], makers[best], test, seed) for seed in SEEDS]
        return [angles, name, best, *map(spread, np.transpose(runs))]

    rows = [row("", "Plain", {"": lambda: plain})]
    for angles, draw in ANGLES.items():

        def augment(x, draw=draw):
            return rotate(x, draw(len(x)))

        shared = {"sample": training[0][:500], "augment": augment, "copies": COPIES, "rank": 200}
        kernel = partial(KernelDRO, **shared)
        radii = {f"radius {radius}": radius for radius in (0.03, 0.3)}
        methods = {
            "Mean over the copies": {"": partial(augmented, augment, "kl:0")},
            "`RobustLoss` over the copies": {
                each: partial(augmented, augment, each) for each in ("cvar:0.5", "cvar:0.2")
            },
            "`KernelDRO` on features": {
                text: partial(kernel, each, embed=first[:-1]) for text, each in radii.items()
            },
        }
        rows += [row(angles, name, makers) for name, makers in methods.items()]
    header = ["Angles of the copies", "Training", "Chosen", "Upright", "Turned by 45°"]
    publish("torch_rotated", header, rows, note=PERCENT)


class Doubled(nn.Module):
    def forward(self, weight):
        return 2 * weight


def certified(options):
    training, _, test = read_digits(options.folder)
    x, y = (column[:2000] for column in test)

    def limited(layer):
        layer = nn.utils.parametrizations.spectral_norm(layer)
        return register_parametrization(layer, "weight", Doubled())

    def run(prepare, seed):
        model = train(plain, *training, seed=seed, prepare=prepare).requires_grad_(False)
        norms = [torch.linalg.matrix_norm(model[index].weight, 2).item() for index in (1, 3)]
        constant = math.sqrt(2) * math.prod(norms)
        bandwidth = 2 * DISTANCE / constant  # where the bound is least
        settings = {"cost": DISTANCE**2, "bandwidth": bandwidth, "steps": 5}
        bound = certify(model, x, y, lipschitz="auto", **settings)
        attack = {"norm": "l2", "loss_fn": nn.CrossEntropyLoss(reduction="none"), "batch_size": 250}
        attacked = attack_curve(model, x, y, sizes=[DISTANCE], **attack).white_box[0]
        losses = [bound.ordinary_risk, attacked, bound.risk, bound.trivial_risk]
        return [100 * error(model, x, y), constant, *losses]

    rows = []
    for name, prepare in {"Free": lambda layer: layer, "Spectral norms of 2": limited}.items():
        runs = [remembered("torch", f"bound-{name}-{s}", partial(run, prepare, s)) for s in SEEDS]
        errors = np.std(runs, axis=0, ddof=1) / math.sqrt(len(runs))
        cells = zip(np.mean(runs, axis=0), errors, strict=True)
        rows.append([name, *(f"{mean:.3g} ± {each:.1g}" for mean, each in cells)])
    header = ["Weights", "Error, %", "Λ", "Loss", "Loss under attack", "Bound", "Trivial bound"]
    publish("torch_certified", header, rows, note="Mean ± standard error over three seeds.")


if __name__ == "__main__":
    main(__doc__, [exact, rotated, certified])
