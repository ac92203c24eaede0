"""The types that a model file may name, beyond those that skops trusts by itself.

skops trusts scikit-learn's estimators, arrays and NumPy's ufuncs. The parts inside a fitted
estimator, such as its trees, have no public names, so they are read from small examples.
"""

import sys
import warnings
from collections import OrderedDict, defaultdict
from functools import cache, partial
from typing import Any

import numpy as np
import skops.io
from lightgbm import Booster, LGBMClassifier, LGBMRegressor
from scipy import sparse, special
from sklearn import config_context, feature_selection, metrics, model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import BisectingKMeans
from sklearn.compose import make_column_selector
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.gaussian_process import GaussianProcessClassifier, kernels
from sklearn.impute import IterativeImputer
from sklearn.linear_model import TweedieRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import SplineTransformer
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Bunch, check_array

_DISTANCES = ("braycurtis", "canberra", "chebyshev", "hamming", "haversine", "jaccard")
_NAMED = (
    OrderedDict,
    defaultdict,
    partial,
    np.dtype,
    Booster,
    LGBMClassifier,
    LGBMRegressor,
    Bunch,
    check_array,
    make_column_selector,
    feature_selection.chi2,
    feature_selection.f_classif,
    feature_selection.f_regression,
    feature_selection.mutual_info_classif,
    feature_selection.mutual_info_regression,
    feature_selection.r_regression,
    np.clip,
    np.mean,
    np.median,
    np.nan_to_num,
    sparse.csc_array,
    sparse.csc_matrix,
    sparse.csr_array,
    sparse.csr_matrix,
    IterativeImputer,
    model_selection.HalvingGridSearchCV,
    model_selection.HalvingRandomSearchCV,
)


@cache
def trusted_types() -> frozenset[str]:
    """Their full names, as skops writes them."""
    public = (*_NAMED, *_kernels_and_splitters())
    named = {f"{each.__module__}.{each.__name__}" for each in public}
    scorers = list(map(metrics.get_scorer, metrics.get_scorer_names()))
    distances = list(map(metrics.DistanceMetric.get_metric, _DISTANCES))
    distances.append(metrics.DistanceMetric.get_metric("minkowski", p=3))
    parts = skops.io.dumps([*_examples(), *scorers, *distances])
    return frozenset(named.union(skops.io.get_untrusted_types(data=parts)))


def is_ufunc(name: str) -> bool:
    """Whether a name is one of the ufuncs of NumPy or SciPy, whose modules differ by version."""
    module, _, function = name.rpartition(".")
    public = {"numpy": np, "scipy": special}.get(module.partition(".")[0])
    ufunc = getattr(public, function, None)
    # Only modules that are loaded already are looked into, so a name imports nothing.
    return isinstance(ufunc, np.ufunc) and getattr(sys.modules.get(module), function, None) is ufunc


def _kernels_and_splitters() -> list[type]:
    members = [*vars(kernels).values(), *vars(model_selection).values()]
    classes = [each for each in members if isinstance(each, type)]
    return [c for c in classes if issubclass(c, kernels.Kernel) or hasattr(c, "get_n_splits")]


def _examples() -> list[Any]:
    """A fitted estimator with each kind of inner part."""
    X = np.arange(8.0)[:, None]
    y = np.arange(8) % 2
    estimators = [
        CalibratedClassifierCV(GaussianNB(), method="sigmoid", cv=2),
        CalibratedClassifierCV(GaussianNB(), method="temperature", cv=2),
        BisectingKMeans(2, random_state=0),
        DecisionTreeClassifier(random_state=0),
        GaussianProcessClassifier(optimizer=None),
        HistGradientBoostingClassifier(max_iter=1, random_state=0),
        KNeighborsClassifier(algorithm="ball_tree", p=1),
        KNeighborsClassifier(algorithm="kd_tree", p=2),
        MLPClassifier(1, solver="adam", max_iter=1, random_state=0),
        MLPClassifier(1, solver="sgd", max_iter=1, random_state=0),
        SplineTransformer(),
        TweedieRegressor(link="identity"),
        TweedieRegressor(link="log"),
        model_selection.GridSearchCV(GaussianNB(), {}, cv=2),
        model_selection.GridSearchCV(GaussianNB(), {}, cv=2, scoring="accuracy"),
        model_selection.TunedThresholdClassifierCV(GaussianNB(), cv=2),
    ]
    with warnings.catch_warnings(action="ignore"), config_context(enable_metadata_routing=False):
        constant = OneVsRestClassifier(GaussianNB()).fit(X, np.column_stack([y, 0 * y]))
        imputer = IterativeImputer(max_iter=1).fit(np.column_stack([X, y]))
        return [constant, imputer, *(estimator.fit(X, y) for estimator in estimators)]
