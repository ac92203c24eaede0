"""Each further shift on the change that it is meant for, beside a plain fit and KL."""

import warnings

import numpy as np
from harness import publish
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.preprocessing import scale

import shiftproof as sp

SEEDS = range(8)
KL = ["kl:0.01", "kl:0.1"]
SQUARED, ABSOLUTE, LOG = "squared_error", "absolute_error", "log_loss"


def minority(rng, n, shifted):
    """A tenth of the rows follow another slope, and grow to four tenths."""
    X = rng.normal(size=(n, 3))
    rare = rng.random(n) < (0.4 if shifted else 0.1)
    return X, X[:, 1] + np.where(rare, -1, 1) * X[:, 0] + rng.normal(size=n) / 2


def far_rows(rng, n, shifted):
    """In training, one row in twenty lies far out and has the opposite slope."""
    X = rng.normal(size=(n, 3))
    y = X.sum(axis=1) + rng.normal(size=n) / 2
    if not shifted:
        X[: n // 20] *= 30
        y[: n // 20] *= -30
    return X, y


def subpopulation(rng, n, shifted):
    """Rows with a negative first column grow from 15% to 60%. The others have noisy targets."""
    X = rng.uniform(size=(n, 2))
    rare = rng.random(n) < (0.6 if shifted else 0.15)
    X[rare, 0] *= -1
    return X, np.abs(X[:, 0]) + ~rare * rng.normal(size=n) / 2


def biased_sample(rng, n, shifted):
    """In training, the top third of the outcomes is recorded a third as often."""
    X, noise = rng.normal(size=(3 * n, 3)), rng.exponential(size=3 * n)
    seen = np.flatnonzero(shifted | (noise < np.log(3)) | (rng.random(3 * n) < 1 / 3))[:n]
    return X[seen], (X.sum(axis=1) + noise)[seen]


def sensors(rng, n, shifted, shares=(1 / 3, 1 / 3, 1 / 3)):
    """Classes, with noise added later to every column but the first."""
    y = rng.choice(len(shares), n, p=shares)
    centres = np.array([[-1.5, 1, 1, 0], [1.5, -1, 0, 1], [0, 0, -1, -1]])
    X = centres[y] + rng.normal(size=(n, 4)) * [1, 0.7, 0.7, 0.7]
    X[:, 1:] += shifted * rng.normal(size=(n, 3)) * 0.7
    return X, y


def two_classes(rng, n, shifted):
    return sensors(rng, n, shifted, (0.5, 0.5))


def sensors_and_mix(rng, n, shifted):
    return sensors(rng, n, shifted, (0.5, 0.5) if shifted else (0.85, 0.15))


def few_rows(rng, n, shifted):
    """Twenty normal rows, and later twice the noise."""
    n = n if shifted else 20
    X = rng.normal(size=(n, 5))
    return X, X.sum(axis=1) / 2 + (1 + shifted) * rng.normal(size=n)


def simulated(make):
    return lambda rng: (make(rng, 500, False), make(rng, 10_000, True))


def corrupted(load, corrupt):
    """Half of a real table trains, with 5% of its targets corrupted. The clean half tests."""
    X, y = load(return_X_y=True)
    X, y = scale(X), y if y.max() == 1 else scale(y)

    def split(rng):
        train, test = np.array_split(rng.permutation(len(y)), 2)
        targets = y[train]
        targets[: len(train) // 20] = corrupt(targets[: len(train) // 20])
        return (X[train], targets), (X[test], y[test])

    return split


# What changes, the rows, the loss, the shift under which the test rows are judged, and the shifts.
CASES = [
    ("A hidden minority grows", simulated(minority), SQUARED, "kl:0", ["extremile:2", "esrm:2"]),
    (
        "5% of labels flipped (breast cancer)",
        corrupted(load_breast_cancer, lambda y: 1 - y),
        LOG,
        "cvar:0.5",
        ["trim:0.05+cvar:0.5"],
    ),
    (
        "5% of targets raised by 10 sd (diabetes)",
        corrupted(load_diabetes, lambda y: y + 10),
        SQUARED,
        "cvar:0.5",
        ["trim:0.05+cvar:0.5"],
    ),
    ("5% of rows far out", simulated(far_rows), ABSOLUTE, "cvar:0.5", ["outlier-wasserstein:0.05"]),
    ("A subpopulation grows", simulated(subpopulation), SQUARED, "kl:0", ["marginal-cvar:0.3"]),
    (
        "Biased outcomes",
        simulated(biased_sample),
        SQUARED,
        "kl:0",
        ["conditional-cvar:0.5,floor=0.5"],
    ),
    (
        "Noisier sensors, three classes",
        simulated(sensors),
        LOG,
        "kl:0",
        ["wasserstein:0.05,fixed=0", "arks:0.2,fixed=0"],
    ),
    (
        "Noisier sensors, two classes",
        simulated(two_classes),
        LOG,
        "kl:0",
        ["sinkhorn:0.3,fixed=0", "satisfice:0.15+wasserstein:0.1,fixed=0"],
    ),
    (
        "Noisier sensors and another class mix",
        simulated(sensors_and_mix),
        LOG,
        "kl:0",
        ["wasserstein:0.03+kl:0.3", "mot:0.03", "holistic:0.01,noise=0.2,corruption=0.01"],
    ),
    ("Twenty normal rows", simulated(few_rows), SQUARED, "kl:0", ["bayes+kl:0.1"]),
]


def held_out_risk(shift, loss, judge, train, test, by="auto"):
    family = sp.RobustClassifier if loss == LOG else sp.RobustRegressor
    model = family(shift, loss=loss, by=by, alpha=1e-2 if loss == LOG else 1e-4).fit(*train)
    X, y = test
    if loss == LOG:
        losses = -np.log(model.predict_proba(X)[np.arange(len(y)), y])
    else:
        losses = np.abs(model.predict(X) - y) ** (2 if loss == SQUARED else 1)
    return sp.as_shift(judge).worst_case(losses).risk


def main():
    warnings.simplefilter("ignore", sp.ShiftproofWarning)
    rows = []
    for name, split, loss, judge, shifts in CASES:
        data = [split(np.random.default_rng(seed)) for seed in SEEDS]

        def risks(shift, by="auto", data=data, loss=loss, judge=judge):
            return np.array([held_out_risk(shift, loss, judge, *pair, by) for pair in data])

        plain = risks("kl:0")
        groupings = ["sample", "class"] if loss == LOG else ["sample"]
        kl = min((risks(shift, by) for shift in KL for by in groupings), key=np.mean)
        for shift in shifts:
            own = risks(shift)
            means = [f"{each.mean():.3f}" for each in (plain, kl, own)]
            wins = np.count_nonzero((own < plain) & (own < kl))
            rows.append([name, f"`{shift}`", *means, f"{wins} of {len(SEEDS)}"])
    header = ["What changes", "Shift", "Plain", "Best `kl`", "This shift", "Beats both"]
    publish("sets-experiments", header, rows, note="Mean test risks; lower is better.")


if __name__ == "__main__":
    main()
