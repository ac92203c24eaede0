"""The classification experiment of Zhu, Jitkrittum, Diehl and Schölkopf (arXiv:2006.06981).

One class rotates at test time. The extra support points anticipate that, and the radius says how
much mass may move to them. Radius 0 is the support vector machine. Writes rotating_class.png.
An argument sets the number of trials.
"""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np

import shiftproof as sp

# The few extra points nearest the other class are meant to carry the worst case.
warnings.simplefilter("ignore", sp.ConcentrationWarning)

TRIALS = int(sys.argv[1]) if sys.argv[1:] else 50
RADII = {"Plain": 0, "MMD 0.05": 0.05, "MMD 0.1": 0.1}
PIVOT = np.array([3, -1])
angles = np.arange(0, 51, 5)
rng = np.random.default_rng(0)


def draw(count):
    """``count`` rows of the fixed class, and as many of the one that will rotate."""
    return rng.normal([5, 0], 1, (count, 2)), rng.normal([3, 1], np.sqrt([0.5, 2]), (count, 2))


def rotate(rows, degrees):
    """Turn rows clockwise about the pivot."""
    turned = (rows - PIVOT) @ [1, 1j] * np.exp(-1j * np.radians(degrees))
    return PIVOT + np.column_stack([turned.real, turned.imag])


fixed, moving = draw(2000)
tests = [np.vstack([fixed, rotate(moving, angle)]) for angle in angles]
errors, models = {name: [] for name in RADII}, {}
for _ in range(TRIALS):
    X, y = np.vstack(draw(50)), np.repeat([0, 1], 50)
    extra = rotate(X[rng.integers(50, 100, size=200)], rng.exponential(40, size=200))
    for name, radius in RADII.items():
        shift = sp.MMD(radius, support=extra, support_targets=np.ones(200, dtype=int))
        models[name] = sp.RobustClassifier(shift, loss="hinge").fit(X, y)
        errors[name].append([1 - models[name].score(t, np.repeat([0, 1], 2000)) for t in tests])

figure, (plane, panel) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
plane.scatter(*extra.T, c="0.75", s=6, label="Extra support")
plane.scatter(*X[y == 0].T, c="tab:purple", s=14, marker="s", label="Fixed class")
plane.scatter(*X[y == 1].T, c="k", s=14, label="Rotating class")
heights = np.array([-5, 5])
print(f"{'Test error':12}{'unrotated':>10}{'at 25°':>10}{'at 50°':>10}")
for name, runs in errors.items():
    mean, error = 100 * np.mean(runs, axis=0), 100 * np.std(runs, axis=0) / np.sqrt(TRIALS)
    (line,) = panel.plot(angles, mean, label=name)
    panel.fill_between(angles, mean - error, mean + error, alpha=0.2)
    (across, up), offset = models[name].coef_[0], models[name].intercept_[0]
    plane.plot(-(offset + up * heights) / across, heights, color=line.get_color())
    print(f"{name:12}{mean[0]:9.1f}%{mean[5]:9.1f}%{mean[-1]:9.1f}%")
plane.set(xlim=(-1, 9), ylim=heights, title="One trial and its three boundaries")
plane.legend(loc="lower left")
panel.set(xlabel="Rotation at test time (degrees)", ylabel="Test error (%)")
panel.set_title(f"Mean of {TRIALS} trials")
panel.legend()
figure.savefig("rotating_class.png", dpi=90)
