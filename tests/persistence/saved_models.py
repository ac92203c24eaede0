"""One small model of each kind, and the rows on which to compare its predictions.

The files in ``format-1/`` stand for those that users already have, so they are never replaced. Each
has its predictions beside it. Those that are not among the `KINDS` here were made by ``fit_table``,
``update_table`` and ``select_model``, or have members from scikit-learn.
"""

import datetime as dt
import functools
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shiftproof as sp
from shiftproof._tables.kinds import SPARSE

FOLDER = Path(__file__).with_name("format-1")
RELEASED = sorted(file.stem for file in FOLDER.glob("*.model"))


def inputs(n):
    """The same rows in three forms, from formulas, since a generator's stream may change."""
    i = np.arange(n)
    X = np.column_stack([np.sin(i), np.cos(3 * i), (i % 7) / 7])
    table = pl.DataFrame(
        {
            "size": np.where(i % 11 == 3, np.nan, X[:, 0]),
            "job": [[None, "cook", "nurse", "007"][k % 4] if k != 5 else "spy" for k in range(n)],
            "day": [dt.datetime(2020, 1, 1) + dt.timedelta(days=9 * k, hours=k) for k in range(n)],
            "owner": X[:, 1] > 0,
        }
    )
    cells = [[{"index": 10 * j, "value": v} for j, v in enumerate(row) if v > 0] for row in X]
    return {"matrix": X, "table": table, "sparse": pl.Series("features", cells, SPARSE).to_frame()}


def _table(output, model):
    return make_pipeline(sp.TableEncoder(output=output, warn=False), model)


def _frozen():
    X = inputs(40)["matrix"]
    y = np.where(X @ [2, 1, 1] > 0.5, "high", "low")
    return FrozenEstimator(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y))


_MMD = sp.MMD(0.05, kernel=0.5 * sp.Gaussian(2.0) + sp.Polynomial(2) * sp.Matern(1.0))
# Each kind's input, number of classes (0 for regression) and estimator.
KINDS = {
    "auto-conformal": ("matrix", 0, lambda: sp.RobustConformal(sp.RobustRegressor("kl:0"))),
    "auto-updated-classifier": ("matrix", 2, lambda: sp.RobustClassifier("kl:0")),
    "auto-updated-regressor": ("matrix", 0, lambda: sp.RobustRegressor("kl:0")),
    "auto-classifier": ("table", 3, lambda: sp.RobustAutoClassifier(cost={"top": 2})),
    "auto-regressor": ("matrix", 0, lambda: sp.RobustAutoRegressor(cv="time")),
    "auto-kernel": ("matrix", 2, lambda: sp.RobustAutoClassifier(learners="kernel")),
    "auto-own": ("matrix", 2, lambda: sp.RobustAutoClassifier(learners=[LogisticRegression()])),
    "classifier": ("matrix", 2, lambda: sp.RobustClassifier("kl:0.1")),
    "softmax": ("matrix", 3, lambda: sp.RobustClassifier(sp.CVaR(0.8))),
    "regressor": ("matrix", 0, lambda: sp.RobustRegressor(loss="huber", by="sample")),
    "classifier-cv": ("matrix", 2, lambda: sp.RobustClassifierCV("kl:0.1", alphas=[0.1, 0.01])),
    "regressor-cv": ("matrix", 0, lambda: sp.RobustRegressorCV(alphas=[0.1, 0.01])),
    "boosting-classifier": ("matrix", 3, lambda: sp.RobustBoostingClassifier(n_estimators=4)),
    "boosting-regressor": ("matrix", 0, lambda: sp.RobustBoostingRegressor(n_estimators=4)),
    "threshold": ("matrix", 2, lambda: sp.RobustThresholdClassifier(sp.RobustClassifier("kl:0"))),
    "kernel": ("matrix", 0, lambda: sp.RobustRegressor(_MMD, by="sample")),
    "combination": ("matrix", 0, lambda: sp.RobustRegressor(sp.Intersection([_MMD, sp.KL(0.1)]))),
    "wasserstein": ("matrix", 2, lambda: sp.RobustClassifier("wasserstein:0.01")),
    "outlier-wasserstein": (
        "matrix",
        0,
        lambda: sp.RobustRegressor("outlier-wasserstein:0.02", loss="absolute_error"),
    ),
    "table-linear": ("table", 2, lambda: _table("linear", sp.RobustClassifier("kl:0.05"))),
    "table-trees": (
        "table",
        0,
        lambda: _table("trees", sp.RobustBoostingRegressor(n_estimators=4)),
    ),
    "table-sparse": ("sparse", 2, lambda: _table("linear", sp.RobustClassifier("kl:0.05"))),
    "kernel-classifier": ("matrix", 3, lambda: sp.RobustKernelClassifier("kl:0.1", max_rank=9)),
    "kernel-regressor": ("matrix", 0, lambda: sp.RobustKernelRegressor(max_rank=9)),
    "anchor": ("matrix", 0, lambda: sp.RobustRegressor(sp.Anchor(4))),
    "lasso": ("matrix", 0, lambda: sp.RobustRegressor(alpha=0.3, l1_ratio=1, signs={0: 1})),
    "meta-classifier": ("matrix", 3, lambda: sp.RobustMetaClassifier(LogisticRegression())),
    "meta-regressor": ("matrix", 0, lambda: sp.RobustMetaRegressor(sp.RobustRegressor("kl:0"))),
    "frozen": ("matrix", 2, lambda: sp.RobustThresholdClassifier(_frozen())),
}
# A shift or kernel is saved inside a regressor. Its description is among the expected results.
_LAPLACIAN = sp.MMD(0.05, kernel=sp.Laplacian(2.0) + sp.Linear())
SHIFTS = {
    "hellinger": sp.Hellinger(0.02),
    "reverse-kl": sp.ReverseKL(0.05),
    "total-variation": sp.TotalVariation(0.1),
    "worst-group": sp.WorstGroup(),
    "laplacian": _LAPLACIAN,
    "convex-hull": sp.ConvexHull([_LAPLACIAN, sp.KL(0.1)]),
    "minkowski-sum": sp.MinkowskiSum([_LAPLACIAN, sp.MMD(0.02)]),
    "kernel-smoothing": sp.KernelSmoothing(0.05),
    "extremile": sp.Extremile(2),
    "exponential-spectral": sp.ExponentialSpectral(1),
    "spectral": sp.Spectral([1, 2, 4]),
    "marginal-cvar": sp.MarginalCVaR(0.5, columns=[0, 2], cells=6, lipschitz=2),
    "conditional-cvar": sp.ConditionalCVaR(0.8, columns=[1], floor=0.5),
    "sinkhorn": sp.Sinkhorn(0.05, blur=0.5, fixed=[2]),
    "mot": sp.MOT(0.01, move_cost=2),
    "holistic": sp.Holistic(0.01, noise=0.02, corruption=0.01),
    "composed": sp.Composed(sp.Wasserstein(0.02, fixed=[0]), "kl:0.1"),
    "trimmed": sp.Trimmed(0.05, "cvar:0.8"),
    "bayesian": sp.Bayesian("kl:0.05", draws=2, samples=100),
    "satisficing": sp.Satisficing(0.6, "wasserstein:0.1"),
}
for name, shift in SHIFTS.items():
    KINDS[name] = ("matrix", 0, functools.partial(sp.RobustRegressor, shift))


def fitted(kind, n=150):
    form, classes, make = KINDS[kind]
    data, model = inputs(n), make()
    y = data["matrix"] @ [2, 1, 1] + np.sin(np.arange(n) ** 2)
    y = np.array(["low", "high", "top"])[np.digitize(y, [0, 1.5][: classes - 1])] if classes else y
    prefix = f"{model.steps[-1][0]}__" if hasattr(model, "steps") else ""
    model.fit(data[form], y, **{f"{prefix}sample_group": np.arange(n) % 3})
    if "updated" in kind:
        model = sp.update(model, data[form] * [1, -1, 1], y)
    return model


def shops():
    i = np.arange(1500)
    return pl.DataFrame(
        {
            "date": np.datetime64("2022-01-03") + 7 * (i // 25),
            "shop": [f"s{k % 25}" for k in i],
            "note": [f"{['new', 'old', 'big'][k % 3]} item {k % 37}" for k in i],
        }
    )


@functools.cache
def for_raw_tables():
    """A blend of every learner, a trend, its update for one shop, and a constant."""
    i, X = np.arange(1500), shops()
    y = 20 + (i % 25) * (1 + i / 500) + 3 * (i % 3) + np.sin(i**2)
    with mock.patch("shiftproof._fit.combine.blend_weights") as weights:
        weights.side_effect = lambda risks, *_: np.full(
            risks.forms.shape[1], 1 / risks.forms.shape[1]
        )
        blend = sp.RobustAutoRegressor(holidays="US", cv=2).fit(X, y, time="date")
    trend = sp.RobustAutoRegressor(learners="linear").fit(X, y, time="date")
    noise = np.random.default_rng(0).normal(size=len(X))
    later = X.filter(shop="s3").with_columns(pl.col("date").dt.offset_by("14mo"))
    one_shop = sp.update(trend, later, 200 + noise[: len(later)])
    return (
        blend,
        trend,
        one_shop,
        sp.RobustAutoRegressor(learners="linear", alpha=1e-6).fit(X, noise),
    )


def rows_for(kind):
    """Twelve rows, in the form that a model of this kind takes."""
    data = inputs(12)
    if kind in KINDS:
        return data[KINDS[kind][0]]
    if kind.startswith(("command", "selected")):
        return data["table"].with_columns(site=pl.Series(list("abc") * 4))
    return data["matrix"]


def outputs(model, kind):
    methods = ("predict", "predict_proba", "predict_interval", "predict_set")
    X = rows_for(kind)
    X = X.drop("site") if kind in ("command-linear", "command-boosting", "selected") else X
    results = {name: getattr(model, name)(X).tolist() for name in methods if hasattr(model, name)}
    if kind in SHIFTS:
        results["shift"] = [repr(model.shift_)]
    return results
