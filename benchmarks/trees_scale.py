"""Robust boosting from hundreds of rows to millions.

Usage: python benchmarks/trees_scale.py
"""

import time

import numpy as np
from boosting import SHIFT, early_stopped, worst_case_risk
from harness import publish
from paper_data import Task
from scipy.special import expit
from threadpoolctl import threadpool_limits

import shiftproof as sp

TEST_ROWS = 200_000
# Training rows, and how many samples of that size are drawn.
SIZES = {300: 10, 3_000: 10, 30_000: 3, 300_000: 1, 2_000_000: 1}


def draw(n_rows, seed):
    """Twenty features, a rare class, and a small group in which one effect is reversed."""
    rng = np.random.default_rng([n_rows, seed])
    group = rng.choice(3, n_rows, p=[0.6, 0.33, 0.07])
    X = rng.standard_normal((n_rows, 20), dtype=np.float32)
    X[:, 0] += 1.5 * (group == 2)
    logits = np.where(group == 2, -1.5, 1.5) * X[:, 1] + X[:, 2] * X[:, 3] + 2 * np.sin(X[:, 4])
    return Task(X, (rng.random(n_rows) < expit(logits - 5)).astype(int), group)


def compare(train, test):
    """Worst-case error in percent and CPU seconds: of plain, balanced and robust trees."""
    cells = 2 * train.group + train.y
    fits = (
        lambda: early_stopped(train.X, train.y, cells, regression=False, balanced=False)[0],
        lambda: early_stopped(train.X, train.y, cells, regression=False, balanced=True)[0],
        lambda: sp.RobustBoostingClassifier(SHIFT, n_jobs=1).fit(
            train.X, train.y, sample_group=train.group
        ),
    )
    for fit in fits:
        with threadpool_limits(1):  # idle threads spin, which would count as CPU time
            start = time.process_time()
            model = fit()
            seconds = time.process_time() - start
        yield 100 * worst_case_risk(test, slice(None), model.predict(test.X)), seconds


def main():
    test, lines = draw(TEST_ROWS, seed=0), []
    for n_rows, repeats in SIZES.items():
        runs = [list(compare(draw(n_rows, seed), test)) for seed in range(1, repeats + 1)]
        errors, seconds = np.mean(runs, axis=0).T
        figures = [*errors, seconds[2], seconds[2] / seconds[0]]
        lines.append([f"{n_rows:,}", repeats, *(f"{figure:.1f}" for figure in figures)])
    header = ["Training rows", "Samples", "LightGBM", "balanced", "robust"]
    note = f"Mean worst-case error in percent under {SHIFT}, on {TEST_ROWS:,} new rows."
    note += f" The rare class has {test.y.mean():.1%} of the rows."
    publish("trees-rows", [*header, "CPU seconds, robust", "÷ LightGBM"], lines, note=note)


if __name__ == "__main__":
    main()
