"""Time the sets beside the package dro, and on many rows beside a plain fit.

python benchmarks/sets_speed.py peer [CAP]    needs ``pip install dro``; CAP is in CPU seconds
python benchmarks/sets_speed.py scale
"""

import contextlib
import io
import multiprocessing
import resource
import sys
import time
import tracemalloc
import warnings
from functools import partial
from statistics import geometric_mean

import numpy as np
from harness import publish, remembered

import shiftproof as sp
from shiftproof._losses import make_loss
from shiftproof._solvers.sample import Sample

COLUMNS = 20
HINGE, ABSOLUTE = "hinge", "absolute_error"
HOLISTIC = {"r": 0.01, "alpha": 0.01, "epsilon": 0.05, "epsilon_prime": 0.1}
# Our shift, and the peer's class with the settings that describe the same set.
PEERS = {
    "wasserstein:0.05": ("WassersteinDRO", {"eps": 0.05, "p": 2, "kappa": "inf"}),
    "conditional-cvar:0.8,floor=0.8": ("ConditionalCVaRDRO", {"alpha": 0.8}),
    "marginal-cvar:0.3,lipschitz=10,columns=0,1": (
        "MarginalCVaRDRO",
        {"alpha": 0.3, "L": 10.0, "control_name": [0, 1]},
    ),
    "mot:0.01,move_cost=2,reweight_cost=2,order=2": ("MOTDRO", {"eps": 0.01, "theta1": 2.0}),
    "holistic:0.01,noise=0.05,corruption=0.01,outlier_noise=0.1": ("HR_DRO_LR", HOLISTIC),
    "outlier-wasserstein:0.05,spread=4.472": ("ORWDRO", {"eps": 0.05, "eta": 0.05, "dual_norm": 2}),
    "sinkhorn:0.05": ("SinkhornLinearDRO", {"reg": 0.0025, "lambda": 30.0}),
    "bayes:draws=1,samples=5000+kl:0.05": ("BayesianDRO", {"eps": 0.05}),
}
LARGE = [
    ("extremile:2", "log_loss"),
    ("esrm:1", "squared_error"),
    ("trim:0.05+cvar:0.8", "log_loss"),
    ("outlier-wasserstein:0.05", ABSOLUTE),
    ("marginal-cvar:0.3,columns=0,1", "log_loss"),
    ("marginal-cvar:0.3,lipschitz=1", "log_loss"),
    ("conditional-cvar:0.8", "log_loss"),
    ("wasserstein:0.05,fixed=0", "softmax"),
    ("arks:0.1", "softmax"),
    ("sinkhorn:0.05", "log_loss"),
    ("mot:0.01", "log_loss"),
    ("holistic:0.01,noise=0.05,corruption=0.01", "log_loss"),
    ("wasserstein:0.05+kl:0.05", "log_loss"),
    ("bayes+kl:0.05", "log_loss"),
    ("satisfice:0.6+kl:0.1", "log_loss"),
]


def make_rows(n_rows, loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, COLUMNS))
    scores = X @ rng.normal(size=(COLUMNS, 3)) / 2
    if loss == "softmax":
        return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    if loss.endswith("error"):
        return X, scores[:, 0] / 2 + rng.normal(size=n_rows) / 2
    return X, (scores[:, 0] + rng.logistic(size=n_rows) > 0).astype(int)


def estimator(shift, loss, **options):
    family = sp.RobustRegressor if loss.endswith("error") else sp.RobustClassifier
    return family(shift, loss=loss.replace("softmax", "log_loss"), by="sample", **options)


def cpu_seconds(run):
    start = time.process_time()
    run()
    return time.process_time() - start


def fit_peer(shift, loss, X, y, cap, pipe):
    """Runs in a process of its own, which the system ends after ``cap`` CPU seconds."""
    name, settings = PEERS[shift]
    model = getattr(sys.modules["dro.linear_model"], name)(
        COLUMNS, "svm" if loss == HINGE else "lad"
    )
    model.update(settings)
    resource.setrlimit(resource.RLIMIT_CPU, (cap, cap))
    start = time.process_time()
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            found = model.fit(X, 2.0 * y - 1 if loss == HINGE else y)
        coef = np.ravel(found["theta"]).astype(float).reshape(1, COLUMNS)
        intercept = np.ravel(found.get("b", found.get("bias", 0.0))).astype(float)
        pipe.send((time.process_time() - start, coef, intercept))
    except Exception as error:
        print(f"{name}: {error!r}", file=sys.stderr)
        pipe.send((None, None, None))


def race(shift, loss, cap):
    import dro.linear_model  # noqa: F401

    X, y = make_rows(5000, loss)
    ours = estimator(shift, loss, alpha=0)
    result = {"ours": min(cpu_seconds(partial(ours.fit, X, y)) for _ in range(3))}
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=fit_peer, args=(shift, loss, X, y, cap, sender))
    process.start()
    process.join()
    if not receiver.poll():
        return result | {"peer": cap, "capped": True}
    seconds, coef, intercept = receiver.recv()
    if seconds is None:
        return result
    judged = make_loss(loss, n_classes=2 if loss == HINGE else None)
    risk = partial(sp.as_shift(shift).linear_risk, Sample(X, y), judged)
    risks = risk(np.atleast_2d(ours.coef_), np.atleast_1d(ours.intercept_)), risk(coef, intercept)
    return result | {"peer": seconds, "risks": risks}


def peer(cap=30):
    rows, ratios = [], []
    for loss in (ABSOLUTE, HINGE):
        for shift, (name, _) in PEERS.items():
            if loss == HINGE and name == "BayesianDRO":  # it would draw normal labels
                continue
            found = remembered("sets-peer", f"{name}-{loss}-{cap}", partial(race, shift, loss, cap))
            cells = ["failed", "", ""]
            if "peer" in found:
                ratios.append(found["peer"] / found["ours"])
                over = "over " * ("capped" in found)
                risks = " / ".join(f"{risk:.6f}" for risk in found.get("risks", ()))
                cells = [f"{over}{found['peer']:.1f}", f"{over}{ratios[-1]:.0f}", risks]
            rows.append([f"`{name}`", loss, f"{found['ours']:.3f}", *cells])
            print(rows[-1], file=sys.stderr)
    header = ["Peer's class", "Loss", "Ours, s", "`dro`, s", "Ratio", "Worst case, ours / `dro`"]
    note = (
        f"5,000 × {COLUMNS} rows, in CPU seconds on one thread. The peer was stopped after {cap} "
        "s, which then counts as its time. So the geometric mean of the ratios, "
        f"{geometric_mean(ratios):.0f}, is a lower bound."
    )
    publish("sets-peer", header, rows, note=note)


def measure(shift, loss):
    X, y = make_rows(100_000, loss)
    plain = min(cpu_seconds(partial(estimator("kl:0", loss).fit, X, y)) for _ in range(3))
    model = estimator(shift, loss)
    seconds = cpu_seconds(partial(model.fit, X, y))
    peaks = []
    for size in (25_000, 100_000):
        # A few steps reach the peak, since no step keeps anything of the earlier ones.
        with warnings.catch_warnings(action="ignore"):
            tracemalloc.start()
            estimator(shift, loss, max_iter=3).fit(X[:size], y[:size])
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
    return [f"{seconds:.2f}", f"{seconds / plain:.0f}", model.n_iter_, *map(round, peaks)]


def scale():
    rows = []
    for index, (shift, loss) in enumerate(LARGE):
        figures = remembered("sets-scale", str(index), partial(measure, shift, loss))
        rows.append([f"`{shift}`", loss, *figures])
        print(rows[-1], file=sys.stderr)
    header = ["Shift", "Loss", "Seconds", "Plain fits", "Steps", "MB at 25,000", "MB at 100,000"]
    note = (
        f"100,000 × {COLUMNS} rows (16 MB), in CPU seconds on one thread. The softmax has three "
        "classes. Memory is the peak of the allocations in a fit's first steps."
    )
    publish("sets-scale", header, rows, note=note)


if __name__ == "__main__":
    {"peer": peer, "scale": scale}[sys.argv[1]](*map(int, sys.argv[2:]))
