"""Does the paired interval cover, and does the decomposition find the cause of a change?

Usage: python benchmarks/differences.py [paired] [decomposition]
"""

import sys

import numpy as np
import polars as pl
from harness import publish

import shiftproof as sp

THREE = np.array([0.6, 0.3, 0.1])
TWENTY = np.full(20, 0.05)
# The rows, the groups' shares, each model's mean loss in them, and the kind of loss.
PAIRS = {
    "3 groups": (2000, THREE, [[0.1, 0.2, 0.4], [0.12, 0.2, 0.3]], "errors"),
    "3 groups, few rows": (200, THREE, [[0.1, 0.2, 0.4], [0.12, 0.2, 0.3]], "errors"),
    "3 groups, tied in one model": (2000, THREE, [[0.2] * 3, [0.1, 0.2, 0.4]], "errors"),
    "20 groups, tied in one model": (
        2000,
        TWENTY,
        [[0.2] * 20, np.linspace(0.1, 0.3, 20)],
        "errors",
    ),
    "3 groups, squared errors": (2000, THREE, [[1, 2, 4], [1.2, 2, 3]], "squares"),
    "Single rows, squared errors": (2000, np.ones(1), [[1], [1.2]], "squares"),
}


def two_models(rows, shares, means, kind, rng):
    """Losses of two models that mostly fail on the same rows."""
    group = rng.choice(len(shares), rows, p=shares)
    means = np.array(means)[:, group]
    if kind == "squares":
        misses = 0.9 * rng.normal(size=rows) + np.sqrt(0.19) * rng.normal(size=(2, rows))
        return means * misses**2, group
    draws = np.where(rng.random((2, rows)) < 0.85, rng.random(rows), rng.random((2, rows)))
    return 1.0 * (draws < means), group


def true_worst_cases(shares, means, rng):
    if len(shares) > 1:
        return [sp.KL(0.5).worst_case(each, shares).risk for each in means]
    unit = sp.ChiSquare(0.1).worst_case(rng.chisquare(1, 4_000_000)).risk
    return [unit * each[0] for each in means]


def paired(runs=400):
    rng = np.random.default_rng(0)
    lines = []
    for name, (rows, shares, means, kind) in PAIRS.items():
        worst = true_worst_cases(shares, means, rng)
        truth = [np.subtract(*means) @ shares, worst[0] - worst[1]]
        covered = []
        widths = []
        for run in range(runs):
            losses, group = two_models(rows, shares, means, kind, rng)
            group = group if len(shares) > 1 else None
            ours = sp.audit(losses=losses[0], against=losses[1], sample_group=group)
            found = ours.difference
            spans = np.array([found.ordinary_interval, found.worst_case_interval])
            covered.append((spans[:, 0] <= truth) & (truth <= spans[:, 1]))
            if run < 30:
                theirs = sp.audit(losses=losses[1], sample_group=group)
                alone = [np.ptp([r.ordinary_interval, r.interval], axis=1) for r in (ours, theirs)]
                widths.append(np.ptp(spans, axis=1) / np.hypot(*alone))
        coverage = [f"{rate:.1%}" for rate in np.mean(covered, axis=0)]
        lines.append([name, f"{rows:,}", *coverage, *(f"{w:.2f}" for w in np.mean(widths, axis=0))])
    publish(
        "paired",
        ["Case", "Rows", "Covers, mean", "Covers, worst", "Width, mean", "Width, worst"],
        lines,
        note=f"{runs} runs of each case, with 95% intervals. A width is relative to the root of "
        "the summed squares of the two models' own widths.",
    )


def table(rows, rng, *, moved=0.0, changed=0.0):
    """Errors that grow with x0 and x1. The relation may change where x2 is above 0.5."""
    X = rng.normal(size=(rows, 6))
    X[:, :2] += moved
    rate = 0.5 / (1 + np.exp(1.5 - X[:, 0] - X[:, 1])) + changed * (X[:, 2] > 0.5)
    return pl.DataFrame(X, [f"x{i}" for i in range(6)]), rng.random(rows) < rate


def decomposition(runs=100):
    rng = np.random.default_rng(0)
    lines = []
    for name, moved, changed in (
        ("Nothing", 0, 0),
        ("The inputs", 0.7, 0),
        ("The relation", 0, 0.3),
        ("Both", 0.7, 0.3),
    ):
        relation = changed * 0.3085  # x2 does not move, and this share of it is above 0.5
        inputs = table(10**6, rng, moved=moved)[1].mean() - table(10**6, rng)[1].mean()
        figures = []
        for _ in range(runs):
            found = sp.explain_change(
                *table(4000, rng), *table(4000, rng, moved=moved, changed=changed)
            )
            low, high = found.relation_interval
            named = any(
                "x2 >" in each.rule or "< x2" in each.rule for each in found.changed_regions
            )
            figures.append(
                [
                    found.inputs,
                    found.relation,
                    low <= relation <= high,
                    bool(found.changed_regions),
                    named,
                ]
            )
        means = np.mean(figures, axis=0)
        parts = [
            f"{100 * a:z.1f} ({100 * b:z.1f})"
            for a, b in zip(means, [inputs, relation], strict=False)
        ]
        lines.append([name, *parts, *(f"{rate:.0%}" for rate in means[2:])])
    publish(
        "decomposition",
        [
            "What changed",
            "Inputs (truth)",
            "Relation (truth)",
            "Covers",
            "Names a region",
            "The right one",
        ],
        lines,
        note=f"Points of error rate, as means of {runs} runs on 4,000 old and 4,000 new rows. "
        "Coverage is that of the relation's 95% interval.",
    )


if __name__ == "__main__":
    parts = {"paired": paired, "decomposition": decomposition}
    for part in sys.argv[1:] or parts:
        parts[part]()
