"""The types that a model file may name, beyond those that skops trusts by itself.

skops trusts scikit-learn's estimators, arrays and NumPy's ufuncs. The parts inside a fitted
estimator, such as its trees, have no public names, so they are read from small examples.
"""

import warnings
from collections import OrderedDict, defaultdict
from functools import cache, partial
from typing import Any

import numpy as np
import skops.io
from lightgbm import Booster, LGBMClassifier, LGBMRegressor
from sklearn import config_context, feature_selection, metrics, model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import TweedieRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import SplineTransformer
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Bunch, check_array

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
    metrics.accuracy_score,
    metrics.average_precision_score,
    metrics.balanced_accuracy_score,
    metrics.brier_score_loss,
    metrics.f1_score,
    metrics.log_loss,
    metrics.mean_absolute_error,
    metrics.mean_gamma_deviance,
    metrics.mean_poisson_deviance,
    metrics.mean_squared_error,
    metrics.precision_score,
    metrics.r2_score,
    metrics.recall_score,
    metrics.roc_auc_score,
    metrics.root_mean_squared_error,
    model_selection.GroupKFold,
    model_selection.KFold,
    model_selection.ShuffleSplit,
    model_selection.StratifiedGroupKFold,
    model_selection.StratifiedKFold,
    model_selection.StratifiedShuffleSplit,
    model_selection.TimeSeriesSplit,
)


@cache
def trusted_types() -> frozenset[str]:
    """Their full names, as skops writes them."""
    named = {f"{each.__module__}.{each.__name__}" for each in _NAMED}
    inner = skops.io.get_untrusted_types(data=skops.io.dumps(_examples()))
    return frozenset(named.union(inner))


def _examples() -> list[Any]:
    """A fitted estimator with each kind of inner part."""
    X = np.arange(8.0)[:, None]
    y = np.arange(8) % 2
    estimators = [
        CalibratedClassifierCV(GaussianNB(), method="sigmoid", cv=2),
        CalibratedClassifierCV(GaussianNB(), method="temperature", cv=2),
        DecisionTreeClassifier(random_state=0),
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
        return [estimator.fit(X, y) for estimator in estimators]
