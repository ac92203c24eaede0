"""Checks of ``lightgbm_params``. LightGBM ignores what it does not know, and aborts on some."""

import difflib
import warnings
from typing import Any

import numpy as np

from ..._errors import InputError, ShiftproofWarning
from .features import Categories

# The names, in all their spellings, of what each option of the estimators sets.
_TAKEN = {
    "loss": "objective objective_type app application loss metric metrics metric_types num_class "
    "num_classes is_unbalance unbalance unbalanced_sets scale_pos_weight boosting boosting_type "
    "boost",
    "n_estimators": "num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds "
    "nrounds num_boost_round n_estimators max_iter",
    "n_iter_no_change": "early_stopping_round early_stopping_rounds early_stopping "
    "n_iter_no_change",
    "learning_rate": "learning_rate shrinkage_rate eta",
    "num_leaves": "num_leaves num_leaf max_leaves max_leaf max_leaf_nodes",
    "min_child_samples": "min_data_in_leaf min_data_per_leaf min_data min_child_samples "
    "min_samples_leaf",
    "reg_lambda": "lambda_l2 reg_lambda lambda l2_regularization",
    "categorical_features": "categorical_feature cat_feature categorical_column cat_column "
    "categorical_features",
    "n_jobs": "num_threads num_thread nthread nthreads n_jobs",
    "random_state": "seed random_seed random_state",
}
# The options that act on trees grown for an objective of our own. The main name comes first.
_EFFECTIVE = """
bagging_fraction|bagging|sub_row|subsample bagging_freq|subsample_freq
bagging_seed|bagging_fraction_seed bin_construct_sample_cnt|subsample_for_bin cat_l2 cat_smooth
cegb_penalty_feature_coupled cegb_penalty_feature_lazy cegb_penalty_split cegb_tradeoff
data_random_seed|data_seed data_sample_strategy deterministic device_type|device
enable_bundle|bundle|is_enable_bundle extra_seed extra_trees|extra_tree
feature_contri|fc|fp|feature_contrib|feature_penalty feature_fraction|sub_feature|colsample_bytree
feature_fraction_bynode|colsample_bynode|sub_feature_bynode feature_fraction_seed feature_pre_filter
force_col_wise force_row_wise forcedbins_filename
forcedsplits_filename|fs|forced_splits|forced_splits_file|forced_splits_filename gpu_device_id
gpu_platform_id gpu_use_dp histogram_pool_size|hist_pool_size interaction_constraints
is_enable_sparse|sparse|is_sparse|enable_sparse lambda_l1|reg_alpha|l1_regularization linear_lambda
linear_tree|linear_trees max_bin|max_bins max_bin_by_feature max_cat_threshold max_cat_to_onehot
max_delta_step|max_leaf_output|max_tree_output max_depth min_data_in_bin min_data_per_group
min_gain_to_split|min_split_gain
min_sum_hessian_in_leaf|min_hessian|min_sum_hessian|min_child_weight|min_sum_hessian_per_leaf
monotone_constraints|mc|monotonic_cst|monotone_constraint
monotone_constraints_method|mc_method|monotone_constraining_method
monotone_penalty|mc_penalty|ms_penalty|monotone_splits_penalty num_gpu num_grad_quant_bins
other_rate path_smooth quant_train_renew_leaf stochastic_rounding top_rate use_missing
use_quantized_grad verbosity|verbose zero_as_missing
"""
_MAIN_NAMES = {
    alias: names.split("|")[0] for names in _EFFECTIVE.split() for alias in names.split("|")
}
_PER_FEATURE = (
    "monotone_constraints",
    "feature_contri",
    "max_bin_by_feature",
    "cegb_penalty_feature_coupled",
    "cegb_penalty_feature_lazy",
)


def main_parameters(lightgbm_params: Any) -> dict[str, Any]:
    """The parameters under their main names, which LightGBM prefers to any alias."""
    if not isinstance(lightgbm_params, dict | None):
        raise InputError(f"lightgbm_params={lightgbm_params!r} is not valid. Pass a dict.")
    params: dict[str, Any] = {}
    for name, value in (lightgbm_params or {}).items():
        main = _MAIN_NAMES.get(name) or str(name)
        if main in params:
            raise InputError(f"lightgbm_params names {main!r} twice, once as {name!r}. Keep one.")
        params[main] = value
    for option, names in _TAKEN.items():
        if taken := params.keys() & names.split():
            raise InputError(
                f"lightgbm_params holds {min(taken)!r}, which the estimator sets itself. "
                f"Remove it, and see the option {option}."
            )
    return params


def check_parameters(lightgbm_params: Any, categories: Categories) -> None:
    """Refuse parameters that do not fit the features, and warn of those that have no effect."""
    params = main_parameters(lightgbm_params)
    for name in params.keys() - _MAIN_NAMES.keys():
        close = difflib.get_close_matches(str(name), _MAIN_NAMES, n=1)
        remedy = f"Did you mean {close[0]!r}?" if close else "Remove it."
        _warn(f"{name!r}, which is no option of LightGBM that acts on these trees. {remedy}")
    if params.get("bagging_fraction", 1) != 1 and not params.get("bagging_freq"):
        _warn("'bagging_fraction', which has no effect alone. Add 'bagging_freq': 1.")
    for name in _PER_FEATURE:
        if (values := _entries(params.get(name))) and len(values) != len(categories):
            raise InputError(
                f"{name} in lightgbm_params needs a list of {len(categories)} numbers, one for "
                f"each feature, but is {params[name]!r:.60}. Correct it."
            )
    constraints = _entries(params.get("monotone_constraints"))
    for j, (sign, names) in enumerate(zip(constraints, categories, strict=False)):
        if sign not in ((-1, 0, 1) if names is None else (0,)):
            allowed = "-1, 0 or 1" if names is None else "0, since its categories have no order"
            raise InputError(f"monotone_constraints has {sign!r} for feature {j}. Use {allowed}.")


def _entries(value: Any) -> list[Any]:
    """The items of a list, which LightGBM also takes as text."""
    if isinstance(value, str):
        return [float(item) for item in value.strip("()[]").split(",") if item]
    return [] if value is None else np.ravel(value).tolist()


def _warn(message: str) -> None:
    warnings.warn(f"lightgbm_params holds {message}", ShiftproofWarning, stacklevel=5)
