"""A robust fit against scikit-learn's plain one, on the paper's nine large datasets.

Usage: python benchmarks/linear_speed.py FOLDER, which holds NAME.parquet.
"""

import argparse
from functools import partial

import numpy as np
import paper_data
import peers
from harness import best_times, publish
from scipy.stats import gmean
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import shiftproof as sp


def measure(name, X, y):
    """Our time, and its ratios to the peers, with one thread and with two."""
    model = sp.RobustClassifier("kl:0.5", by="class", alpha=peers.ALPHA)
    best = model.set_params(tol=1e-12).fit(X, y).objective_
    error = model.set_params(tol=sp.RobustClassifier().tol).fit(X, y).objective_ / best - 1
    plain = peers.scikit_learn_solvers(name, X, y)
    others = {"glum": peers.calibrated("glum", name, X, y)} if y.max() == 1 else {}
    runs = {
        "ours": partial(model.fit, X, y),
        "default": partial(peers.scikit_learn, "lbfgs", X, y),
        "pass": partial(np.matmul, X, model.coef_[0]),
    }
    rows = {}
    for threads in (1, 2):
        with threadpool_limits(threads):
            times = best_times(runs | plain | others, repeats=3 if y.max() > 1 else 7)
        ours, solver = times["ours"], min(plain, key=times.get)
        times["faster"] = min(times[peer] for peer in [*plain, *others])
        compared = "faster", solver, "default", "glum"
        ratios = [ours / times[peer] if peer in times else None for peer in compared]
        rows[threads] = ours, solver, ratios, ours / times["pass"], error
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    folder, results = parser.parse_args().folder, {}
    for name in paper_data.LARGE:
        task = paper_data.load(folder, name)
        results[name] = measure(name, scale(task.X), task.y)
    header = ["Dataset", "Our ms", "÷ the faster peer", "÷ scikit-learn", "÷ its default", "÷ glum"]
    header += ["scikit-learn's solver", "÷ one X @ w", "Our relative error"]
    for threads in (1, 2):
        rows, all_ratios = [], []
        for name, result in results.items():
            ours, solver, ratios, passes, error = result[threads]
            cells = ["" if ratio is None else f"{ratio:.2f}" for ratio in ratios]
            rows.append(
                [name, f"{1e3 * ours:.0f}", *cells, solver, f"{passes:.0f}", f"{error:.0e}"]
            )
            all_ratios.append(ratios)
        means = (
            f"**{gmean([*filter(None, column)]):.2f}**" for column in zip(*all_ratios, strict=True)
        )
        rows.append(["**geometric mean**", "", *means, "", "", ""])
        publish(f"linear-speed-{threads}", header, rows, note=f"Threads: {threads}.")


if __name__ == "__main__":
    main()
