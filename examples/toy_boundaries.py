"""Figure 1 of Hu, Niu, Sato and Sugiyama: why robustness needs groups.

Writes toy_boundaries.png.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np

import shiftproof as sp

# The outlier is there to carry the per-row worst case.
warnings.simplefilter("ignore", sp.ConcentrationWarning)

figure, (curve, *panels) = plt.subplots(1, 4, figsize=(14, 3.8), layout="constrained")

errors = np.linspace(0, 1, 200)
for text in ("kl:0.1", "kl:0.5", "chi2:0.5"):
    worst = [sp.as_shift(text).worst_case([0, 1], [1 - error, error]).risk for error in errors]
    curve.plot(errors, worst, label=text)
curve.set(title="Per row, the worst case only\nrelabels the ordinary error")
curve.set(xlabel="Ordinary error", ylabel="Worst-case error")
curve.legend()

y = np.repeat([0, 1], [900, 100])
X = np.random.default_rng(0).normal(size=(1000, 2)) + np.outer(y, [3, 0])
outlier = [7.5, 5.0]
samples = {"-": (X, y), "--": (np.vstack([X, outlier]), np.append(y, 0))}
models = {
    "Plain": sp.RobustClassifier("kl:0"),
    "Robust per row": sp.RobustClassifier("kl:0.5", by="sample"),
    "Robust by class": sp.RobustClassifier("kl:0.5", by="class"),
}
heights = np.array([-4, 6])
for panel, (name, model) in zip(panels, models.items(), strict=True):
    panel.scatter(*X.T, c=np.where(y, "tab:orange", "tab:blue"), s=6, alpha=0.6)
    panel.scatter(*outlier, c="tab:blue", marker="*", s=120)
    for style, rows in samples.items():
        (across, up), offset = model.fit(*rows).coef_[0], model.intercept_[0]
        label = "with the outlier" if style == "--" else "without"
        panel.plot(-(offset + up * heights) / across, heights, "k", linestyle=style, label=label)
    right = model.fit(X, y).predict(X) == y
    panel.set(xlim=(-4, 8), ylim=heights)
    panel.set_title(
        f"{name}\naccuracy by class: {right[:900].mean():.0%}, {right[900:].mean():.0%}"
    )
panels[0].legend(loc="lower right")
figure.savefig("toy_boundaries.png", dpi=90)
