"""Robust Poisson and elastic-net fits against the plain fits of glum and skglm.

Usage: python benchmarks/glm_speed.py FOLDER, which holds paper/ and real-shift/.
Every method runs at the loosest tolerance that brings it within 1e-6 of its own minimum.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import paper_data
import polars as pl
from harness import publish, remembered
from scipy.stats import gmean
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import shiftproof as sp

ALPHA, ACCURACY = 1e-3, 1e-6
TOLERANCES = [mantissa * 10.0**-power for power in range(2, 10) for mantissa in (3, 1)]
COUNTS = ["bike_rentals", "vietnam_pharmacy"]  # real counts, whose environments shift
L1_RATIOS = {"poisson": 0.0, "elastic net": 0.5}


def task(folder, name, kind):
    """Two classes that shift, or counts simulated on the real features, in four groups."""
    if name in COUNTS:
        table = pl.read_parquet(Path(folder) / "real-shift" / f"{name}.parquet")
        encoder = sp.TableEncoder(sparse_output=False)
        X = scale(encoder.fit_transform(table.drop("target", "environment", "split")))
        return X, table["target"].to_numpy().astype(float), table["environment"].to_numpy()
    folder = Path(folder) / "paper"
    loaded = paper_data.load(
        folder, name, shift="subcategory" if name in paper_data.SUBCATEGORY else "class"
    )
    X = scale(loaded.X)
    if kind == "elastic net":
        return X, (loaded.y == loaded.y.max()).astype(float), None
    rng = np.random.default_rng(0)
    group = rng.choice(4, len(X), p=[0.4, 0.3, 0.2, 0.1])
    signal = np.clip(scale(X @ rng.normal(size=X.shape[1])), -4, 4)
    return X, rng.poisson(np.exp(0.5 * signal + 0.2 * group)).astype(float), group


def ours(kind, X, y, group, tol=1e-6, shift="kl:0.5"):
    if kind == "poisson":  # the peers minimise half the deviance
        model = sp.RobustRegressor(shift, loss="poisson", alpha=2 * ALPHA, tol=tol)
    else:
        model = sp.RobustClassifier(shift, alpha=ALPHA, l1_ratio=L1_RATIOS[kind], tol=tol)
    return model.fit(X, y, sample_group=group)


def glum(kind, X, y, tol):
    from glum import GeneralizedLinearRegressor

    family = "poisson" if kind == "poisson" else "binomial"
    options = {"alpha": ALPHA, "l1_ratio": L1_RATIOS[kind], "gradient_tol": tol}
    return GeneralizedLinearRegressor(family=family, **options).fit(X, y)


def skglm(solver, kind, X, y, tol):
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    datafit = datafits.Poisson() if kind == "poisson" else datafits.Logistic()
    penalty = penalties.L1_plus_L2(ALPHA, L1_RATIOS[kind])
    method = getattr(solvers, solver)(tol=tol, max_iter=1000, fit_intercept=True)
    return GeneralizedLinearEstimator(datafit, penalty, method).fit(X, y)


def plain_objective(kind, model, X, y):
    coef = np.ravel(model.coef_)
    scores = X @ coef + model.intercept_
    if kind == "poisson":
        loss = mean_poisson_deviance(y, np.exp(scores)) / 2
    else:
        loss = log_loss(y, 1 / (1 + np.exp(-scores)))
    ratio = L1_RATIOS[kind]
    return loss + ALPHA * (ratio * np.abs(coef).sum() + (1 - ratio) / 2 * coef @ coef)


def seconds(run):
    """Processor time, which other work on the machine disturbs the least."""
    start = time.process_time()
    result = run()
    return time.process_time() - start, result


def measure(folder, name, kind):
    X, y, group = task(folder, name, kind)
    by_column = np.asfortranarray(X)  # the layout that coordinate descent prefers
    best = plain_objective(kind, ours(kind, X, y, group, 1e-12, "kl:0"), X, y)
    peers = {"glum": partial(glum, kind)}
    # Its coordinate descent takes no Poisson loss, and its L-BFGS fits no intercept.
    for solver in ["ProxNewton"] if kind == "poisson" else ["ProxNewton", "AndersonCD"]:
        peers[f"skglm {solver}"] = partial(skglm, solver, kind)
    runs, limit = {"ours": partial(ours, kind, X, y, group)}, np.inf
    for peer, fit in peers.items():
        fit(np.asfortranarray(X[:: len(X) // 200, :5]), y[:: len(X) // 200], 0.1)  # compiles skglm
        for tol in TOLERANCES:
            spent, model = seconds(partial(fit, by_column, y, tol))
            if plain_objective(kind, model, X, y) <= best * (1 + ACCURACY):
                if spent <= limit:
                    runs[peer] = partial(fit, by_column, y, tol)
                limit = min(limit, 2 * spent)
                break
            if spent > limit:  # already far slower than another peer, and not yet accurate
                break
    rounds = [{method: seconds(run)[0] for method, run in runs.items()} for _ in range(7)]
    fitted = runs["ours"]()
    return {
        "times": {method: min(each[method] for each in rounds) for method in runs},
        "error": fitted.objective_ / ours(kind, X, y, group, 1e-11).objective_ - 1,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    header = ["Model", "Dataset", "Our ms", "÷ the fastest peer", "That peer", "Our relative error"]
    rows = []
    for kind, names in [*((kind, paper_data.LARGE) for kind in L1_RATIOS), ("poisson", COUNTS)]:
        ratios = []
        for name in names:
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                result = remembered("glm", f"{kind}-{name}", partial(measure, folder, name, kind))
            own = result["times"].pop("ours")
            peer = min(result["times"], key=result["times"].get)
            ratios.append(own / result["times"][peer])
            rows.append(
                [
                    kind,
                    name,
                    f"{1e3 * own:.0f}",
                    f"{ratios[-1]:.2f}",
                    peer,
                    f"{abs(result['error']):.0e}",
                ]
            )
        rows.append([kind, "**geometric mean**", "", f"**{gmean(ratios):.2f}**", "", ""])
    publish("glm-speed", header, rows, note="Processor time, one thread.")


if __name__ == "__main__":
    main()
