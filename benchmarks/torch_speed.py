"""What RobustLoss adds to a training step, and ARKS's ascent against 15 steps of AMSGrad.

Usage: python benchmarks/torch_speed.py [FASHION_MNIST_FOLDER]
"""

import sys
from functools import partial
from pathlib import Path

import torch
from harness import HERE, best_times, publish
from torch import nn

from shiftproof.torch import ARKS, RobustLoss

sys.path.append(str(HERE.parent / "examples"))
import arks_images

BANDWIDTH = 0.5


def small_cnn():
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 16, 5, stride=2), nn.ELU(), nn.Conv2d(16, 32, 5, stride=2), nn.ELU()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 10))


def step(model, optimiser, reduce, x, y):
    optimiser.zero_grad()
    reduce(nn.functional.cross_entropy(model(x), y, reduction="none")).backward()
    optimiser.step()


def overhead(x, y):
    model, reducers = small_cnn(), {"mean": torch.mean}
    for shift in ("kl:0.5", "chi2:0.5", "cvar:0.2"):
        grouped = RobustLoss(shift, group_counts=torch.bincount(y))
        reducers[f"`{shift}` over 10 groups"] = partial(grouped, groups=y)
        reducers[f"`{shift}` over rows"] = RobustLoss(shift)
    optimiser = torch.optim.Adam(model.parameters())
    steps = {name: partial(step, model, optimiser, each, x, y) for name, each in reducers.items()}
    times = best_times(steps, repeats=60)
    plain = times.pop("mean")
    rows = [[name, f"{seconds / plain:.3f}"] for name, seconds in times.items()]
    note = f"A plain step of this CNN at batch 256 takes {1000 * plain:.0f} ms."
    publish("torch_overhead", ["RobustLoss", "Step time ÷ plain step"], rows, note=note)


def surrogate(model, z, x, y):
    losses = nn.functional.cross_entropy(model(z), y, reduction="none")
    return (losses * torch.exp(-(z - x).square().sum(dim=(1, 2, 3)) / BANDWIDTH)).mean()


def amsgrad(model, x, y):
    """The inner loop of the ARKS paper: 15 steps at rate 0.01, without bounds."""
    z = x.clone().requires_grad_()
    optimiser = torch.optim.Adam([z], lr=0.01, amsgrad=True, maximize=True)
    for _ in range(15):
        (z.grad,) = torch.autograd.grad(surrogate(model, z, x, y), z)
        optimiser.step()
    return z.detach()


def ascent(models, x, y):
    rows = []
    for name, model in models.items():
        target = surrogate(model, amsgrad(model, x, y), x, y).item()
        values = {n: ARKS(BANDWIDTH, steps=n)(model, x, y).item() for n in range(1, 9)}
        needed = next((n for n, value in values.items() if value >= target), None)
        runs = {n: partial(ARKS(BANDWIDTH, steps=n).perturb, model, x, y) for n in {5, needed or 5}}
        times = best_times({**runs, "theirs": partial(amsgrad, model, x, y)}, repeats=10)
        ratios = {n: f"{times[n] / times['theirs']:.2f}" for n in runs}
        reached = [needed, ratios[needed]] if needed else ["over 8", ""]
        rows.append([name, f"{target:.4f}", *reached, f"{values[5]:.4f}", ratios[5]])
    header = ["Model", "AMSGrad's surrogate", "Steps to reach it", "Time ÷ AMSGrad"]
    header += ["Surrogate at the default 5 steps", "Time ÷ AMSGrad"]
    note = f"256 Fashion-MNIST test images, bandwidth {BANDWIDTH}, plainly trained models."
    publish("torch_ascent", header, rows, note=note)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else arks_images.FASHION
    x, y = arks_images.read_fashion(folder, "train")
    test = [part[:256] for part in arks_images.read_fashion(folder, "t10k")]
    overhead(*test)
    cnn = small_cnn()
    optimiser = torch.optim.Adam(cnn.parameters(), lr=3e-3)
    for rows in torch.arange(len(y)).split(256):
        step(cnn, optimiser, torch.mean, x[rows], y[rows])
    ascent({"MLP": arks_images.train(arks_images.plain, x, y, seed=0), "CNN": cnn}, *test)
