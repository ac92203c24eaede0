"""What the PyTorch losses achieve: exactness, coloured MNIST, and Fashion-MNIST under attack.

Usage: python benchmarks/torch_accuracy.py DATA_FOLDER [--only exact|colour|fashion]
The folder holds paper/ and images/mnist.npz. A stopped run resumes.
"""

import argparse
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import paper_data
import torch
from harness import HERE, publish, remembered
from sklearn.preprocessing import scale
from torch import nn

import shiftproof as sp
from shiftproof.torch import ARKS, PGD, WRM, KernelDRO, RobustLoss, attack_curve

sys.path.append(str(HERE.parent / "examples"))
import arks_images
import coloured_mnist

SEEDS = range(3)
# Each method takes the setting with the lowest white-box validation error, among those that cost
# at most this much clean validation error.
CLEAN_BUDGET = 0.03
SETTINGS = {
    "ARKS": ("bandwidth", [0.5, 1, 2]),
    "WRM": ("penalty", [2, 1, 0.5]),
    "PGD": ("radius", [0.025, 0.05, 0.1]),
    "KernelDRO": ("noise", [0.1, 0.5]),
}


def spread(values):
    return f"{100 * np.mean(values):.1f} ± {100 * np.std(values, ddof=1):.1f}"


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
    for name, kind in [("adult", "class"), ("ijcnn1", "class"), ("mnist", "subcategory")]:
        task = paper_data.load(options.folder / "paper", name, shift=kind)
        for sampler in ("plain", "balanced"):
            runs = {s: partial(excess, task, s, balanced=sampler == "balanced") for s in shifts}
            gaps = [remembered("torch", f"{name}-{sampler}-{s}", run) for s, run in runs.items()]
            rows.append([name, task.group.max() + 1, sampler, *(f"{gap:.2%}" for gap in gaps)])
    note = "Objective after 3,000 steps of SGD on batches of 256, above the exact minimum."
    publish("torch_exact", ["Data", "Groups", "Sampler", *shifts], rows, note=note)


def colour(options):
    run = partial(coloured_mnist.compare, options.folder / "images" / "mnist.npz")
    runs = [remembered("torch", f"colour-{seed}", partial(run, seed)) for seed in SEEDS]
    rows = [[name, *map(spread, np.transpose([run[name] for run in runs]))] for name in runs[0]]
    note = "Test error in percent; mean ± standard deviation over three seeds."
    publish("torch_colour", ["Training", "Worst group", "At the training mix"], rows, note=note)


def fashion(options):
    x, y = (part.to(options.device) for part in arks_images.read_fashion(options.fashion, "train"))
    parts = {
        "validation": (x[55_000:], y[55_000:]),
        "test": arks_images.read_fashion(options.fashion, "t10k"),
    }

    @cache
    def trained(method, setting, seed):
        if method == "ERM":
            criterion = arks_images.plain
        elif method == "KernelDRO":
            criterion = KernelDRO(1.0, sample=x[:1000], noise=setting, bounds=(0, 1))
        else:
            criterion = {"ARKS": ARKS, "WRM": WRM, "PGD": PGD}[method](setting, bounds=(0, 1))
        return arks_images.train(criterion, x[:55_000], y[:55_000], seed=seed)

    def errors(method, setting, seed, part):
        def measure():
            testing = part == "test"
            curve = attack_curve(
                trained(method, setting, seed),
                *parts[part],
                sizes=[0.1, 0.3] if testing else [0.1],
                source=trained("ERM", None, 100 + seed) if testing else None,
                step_size=0.03,
                bounds=(0, 1),
            )
            return [curve.clean, *curve.white_box, *(curve.transferred if testing else [])]

        return remembered("torch", f"{method}-{setting}-{seed}-{part}-{options.device}", measure)

    limit, chosen = errors("ERM", None, 0, "validation")[0] + CLEAN_BUDGET, {"ERM": None}
    for method, (_, settings) in SETTINGS.items():
        found = {setting: errors(method, setting, 0, "validation") for setting in settings}
        # If none is within the budget, the one that exceeds it least.
        chosen[method] = min(found, key=lambda s: (max(found[s][0], limit), found[s][1]))
    rows = []
    for method, setting in chosen.items():
        clean, white, white_3, moved, moved_3 = np.transpose(
            [errors(method, setting, seed, "test") for seed in SEEDS]
        )
        text = f"{SETTINGS[method][0]} {setting}" if setting else ""
        rows.append([method, text, *map(spread, (clean, moved, white, moved_3, white_3))])
    header = ["Method", "Chosen", "Clean", "Transferred 0.1", "White-box 0.1"]
    header += ["Transferred 0.3", "White-box 0.3"]
    note = "Test error in percent; mean ± standard deviation over three seeds."
    if options.device.startswith("cuda"):
        note += f" Trained on {torch.cuda.get_device_name(options.device)}."
    publish("torch_fashion", header, rows, note=note)


if __name__ == "__main__":
    benchmarks = {"fashion": fashion, "colour": colour, "exact": exact}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=benchmarks)
    parser.add_argument("--fashion", type=Path, default=arks_images.FASHION)
    parser.add_argument("--device", default="cpu", help="for Fashion-MNIST")
    options = parser.parse_args()
    for name, benchmark in benchmarks.items():
        if options.only in (None, name):
            benchmark(options)
