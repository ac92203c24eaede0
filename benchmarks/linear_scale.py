"""The linear solver on large and awkward generated problems. Usage: linear_scale.py [PART]..."""

import sys
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
import peers
from harness import HERE, best_times, publish
from synthetic import gaussian, text
from threadpoolctl import threadpool_limits

import shiftproof as sp

PER_ROW = ["chi2:0.1", "kl:0.1", "cvar:0.8"]
warnings.filterwarnings("error", ".* collapsed .* by sample")  # that would be unfairly quick


def fitter(X, y, group=None, **options):
    return partial(sp.RobustClassifier(**options).fit, X, y, sample_group=group)


def peak_memory(run):
    """The most bytes allocated at once during ``run``."""
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def conic():
    sys.path.insert(0, str(HERE.parent))
    import cvxpy as cp

    from tests.conic import linear_problem

    X, y = gaussian(50_000, 20)
    rows = []
    for shift in PER_ROW:
        ours = fitter(X, y, shift=shift, by="sample")
        seconds, start = best_times({shift: ours})[shift], time.perf_counter()
        problem = linear_problem(X, y, None, shift=sp.as_shift(shift), loss="log_loss", alpha=1e-4)
        try:
            problem.solve(solver=cp.CLARABEL)
        except cp.SolverError:
            rows.append([f"`{shift}`", f"{seconds:.3f}", "", "", "Clarabel failed"])
            continue
        theirs = time.perf_counter() - start
        outcome = f"{ours().objective_ / problem.value - 1:+.0e} ({problem.status})"
        rows.append(
            [f"`{shift}`", f"{seconds:.3f}", f"{theirs:.1f}", f"{theirs / seconds:.0f}", outcome]
        )
    header = [
        "Per-row shift",
        "Our seconds",
        "CVXPY's",
        "Times faster",
        "Our objective ÷ theirs − 1",
    ]
    publish("linear-conic", header, rows, note="50,000 × 20.")


def large():
    X, y = gaussian(1_000_000, 50)
    runs = peers.scikit_learn_solvers("large", X, y)
    ours = {"`kl:0.5` by class": fitter(X, y)}
    ours |= {f"`{shift}` by sample": fitter(X, y, shift=shift, by="sample") for shift in PER_ROW}
    ours["`kl:0.5`, 10 groups × 2 classes"] = fitter(X, y, np.arange(len(y)) % 10)
    ours["`kl:0.5`, 10,000 groups"] = fitter(X, y, np.arange(len(y)) % 10_000, by="group")
    ours["`kl:0.5`, with a third class of five rows"] = fitter(X, np.r_[[2] * 5, y[5:]])
    times = best_times(runs | ours, repeats=3)
    plain = min(times[solver] for solver in runs)
    rows = [
        [
            name,
            f"{times[name]:.2f}",
            f"{times[name] / plain:.2f}",
            f"{peak_memory(run) / X.nbytes:.2f}",
        ]
        for name, run in ours.items()
    ]
    header = ["Fit", "Seconds", "÷ scikit-learn's plain two-class fit", "Extra peak memory ÷ X"]
    publish("linear-large", header, rows, note="1,000,000 × 50.")


def threads():
    def limited(count, run):
        with threadpool_limits(count):
            run()

    X, y = gaussian(1_000_000, 50)
    runs = {
        "`kl:0.5` by class": fitter(X, y),
        "`cvar:0.8` by sample": fitter(X, y, shift="cvar:0.8", by="sample"),
        "`kl:0.5`, 10,000 groups": fitter(X, y, np.arange(len(y)) % 10_000, by="group"),
        "`X @ w`": partial(np.matmul, X, X[0]),
    }
    rows = []
    for name, run in runs.items():
        one, two = best_times({count: partial(limited, count, run) for count in (1, 2)}).values()
        rows.append([name, f"{one:.3f}", f"{two:.3f}", f"{one / two:.2f}"])
    header = ["Work", "Seconds on one thread", "On two", "Times faster"]
    publish("linear-threads", header, rows, note="1,000,000 × 50.")


def shapes():
    rows = []
    for name, key, (X, y), group in [
        ("Sparse 100,000 × 50,000", "sparse", text(100_000, 50_000), None),
        ("Sparse 100,000 × 1,000,000", "wide", text(100_000, 1_000_000), None),
        (
            "The same in 10,000 groups",
            "wide",
            text(100_000, 1_000_000),
            np.arange(100_000) % 10_000,
        ),
        ("100 classes, 50,000 × 50", "classes", gaussian(50_000, 50, n_classes=100), None),
    ]:
        ours = fitter(X, y, group, by="class" if group is None else "group")
        times = best_times({"ours": ours, "plain": peers.calibrated("lbfgs", key, X, y)}, repeats=2)
        ratio = times["ours"] / times["plain"]
        rows.append(
            [name, f"{times['ours']:.2f}", f"{ratio:.2f}", f"{peak_memory(ours) / 1e6:.0f}"]
        )
    publish(
        "linear-shapes", ["Data", "Seconds", "÷ scikit-learn's plain fit", "Extra peak MB"], rows
    )


def growth():
    X, y = gaussian(1_000_000, 50)
    groups, few = np.arange(len(y)), slice(100_000)
    pairs = {
        "100,000 → 1,000,000 rows, by class": (fitter(X[few], y[few]), fitter(X, y)),
        "The same, by sample": (fitter(X[few], y[few], by="sample"), fitter(X, y, by="sample")),
        "1,000 → 10,000 groups, 1,000,000 rows": [
            fitter(X, y, groups % count, by="group") for count in (1000, 10_000)
        ],
    }
    rows = []
    for name, (small, big) in pairs.items():
        times = best_times({"small": small, "big": big}, repeats=3)
        memory = peak_memory(big) / peak_memory(small)
        rows.append([name, f"{times['big'] / times['small']:.1f}", f"{memory:.1f}"])
    publish("linear-growth", ["Tenfold growth", "Time grows by", "Memory grows by"], rows)


def path():
    def cold(X, y):
        return [sp.RobustClassifier(alpha=alpha).fit(X, y) for alpha in alphas]

    def warm(X, y):
        model = sp.RobustClassifier(warm_start=True)
        return [model.set_params(alpha=alpha).fit(X, y) for alpha in alphas]

    alphas, rows = np.geomspace(1e-1, 1e-5, 10), []
    ways = {"cold": cold, "warm": warm}
    ways["path"] = partial(sp.fit_path, sp.RobustClassifier(), alphas=alphas)
    for name, data in {
        "2 classes, 200,000 × 50": gaussian(200_000, 50),
        "10 classes, 20,000 × 50": gaussian(20_000, 50, n_classes=10),
        "Sparse 100,000 × 50,000": text(100_000, 50_000),
    }.items():
        times = best_times({way: partial(run, *data) for way, run in ways.items()}, repeats=2)
        rows.append([name, *(f"{times[way] / times['cold']:.2f}" for way in ("path", "warm"))])
    header = ["Data", "`fit_path` ÷ ten cold fits", "`warm_start=True` ÷ ten cold fits"]
    publish("linear-path", header, rows, note="Ten alphas from 0.1 to 1e-5.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (conic, large, threads, shapes, growth, path)}
    for part in sys.argv[1:] or parts:
        # A second thread can slow scikit-learn down, which would flatter the ratios.
        with threadpool_limits(1):
            parts[part]()
