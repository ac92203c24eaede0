"""The uncertain least squares of Zhu, Jitkrittum, Diehl and Schölkopf (arXiv:2006.06981).

Minimise ‖(A₀ + ξA₁)x − b‖² from ten samples of ξ in [−0.5, 0.5], then widen the range of ξ.
Writes robust_least_squares.png.
An argument sets the number of trials.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import shiftproof as sp

TRIALS = int(sys.argv[1]) if sys.argv[1:] else 10
RADII = {"Plain": 0, "MMD 0.1": 0.1, "MMD 0.5": 0.5, "Worst point": 2}
widenings = np.linspace(0, 4, 17)

rng = np.random.default_rng(0)
A0, A1 = rng.normal(size=(2, 10, 10)) / np.sqrt(10)
b = rng.normal(size=10)


def loss(x, xi):
    return np.sum((A0 @ x - b + np.multiply.outer(xi, A1 @ x)) ** 2, axis=-1)


curves = {name: [] for name in RADII}
for _ in range(TRIALS):
    samples, extra = rng.uniform(-0.5, 0.5, 10), rng.uniform(-1, 1, 50)
    for name, radius in RADII.items():
        # No two distributions are more than √2 apart, so radius 2 guards the worst point.
        x = sp.minimize(loss, np.zeros(10), samples, shift=sp.MMD(radius, support=extra)).x
        tests = np.outer(1 + widenings, np.linspace(-0.5, 0.5, 501))
        curves[name].append(loss(x, tests).mean(axis=1))

figure, (panel, dual) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
print(f"{'Mean test loss':16}{'as trained':>12}{'5 times wider':>16}")
for name, runs in curves.items():
    mean, error = np.mean(runs, axis=0), np.std(runs, axis=0) / np.sqrt(TRIALS)
    panel.plot(1 + widenings, mean, label=name)
    panel.fill_between(1 + widenings, mean - error, mean + error, alpha=0.2)
    print(f"{name:16}{mean[0]:12.2f}{mean[-1]:16.2f}")
panel.set(xlabel="Test range of ξ ÷ training range", ylabel="Mean test loss", ylim=(0, 25))
panel.set_title("Large radii cost a little, and hold up under shift")
panel.legend()

result = sp.minimize(loss, np.zeros(10), samples, shift=sp.MMD(0.1, support=extra))
case, grid = result.worst_case, np.linspace(extra.min(), extra.max(), 400)
points = case.support[:, 0]
dual.plot(grid, loss(result.x, grid), "k", label="Loss")
dual.plot(grid, case.majorant(grid), "--", color="tab:orange", label="Majorant f₀ + f")
dual.scatter(points, loss(result.x, points), s=800 * case.probabilities, label="Worst-case mass")
dual.plot(samples, np.full(10, dual.get_ylim()[0]), "k|", markersize=14, label="Samples")
dual.set(xlabel="ξ", ylabel="Loss", title="The adversary goes where the majorant touches")
dual.legend(markerscale=0.6)
figure.savefig("robust_least_squares.png", dpi=90)
