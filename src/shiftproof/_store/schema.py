"""What a model file stores of each class. Nothing that is not listed here is written.

The keys and the listed names are the file format. Correct ``location`` when a class moves or is
renamed. Any other change takes a new format, and a step in `upgrade`.
"""

import pkgutil
from dataclasses import dataclass
from typing import Any

FORMAT, VERSION = "shiftproof model", 2
MANIFEST = "model.json"


@dataclass(frozen=True)
class Saved:
    """The stored form of one class.

    Attributes
    ----------
    location : str
        ``module:Class``.
    parameters, fitted : str
        The stored constructor arguments and fitted attributes, separated by spaces. No fitted
        attribute may hold training rows, or a number for each of them.
    """

    location: str
    parameters: str = ""
    fitted: str = ""

    def find_class(self) -> Any:
        return pkgutil.resolve_name(self.location)


_FEATURES = "n_features_in_ feature_names_in_ per_exposure_"
_WORST_CASE = "shift_ by_ groups_ group_losses_ worst_case_probabilities_"
_KERNEL_FIT = "fitted_shift_ rank_ bracket_ stretch_ violation_"
_LINEAR_OPTIONS = "shift by loss l1_ratio signs fit_intercept tol max_iter random_state"
_LINEAR = (
    f"coef_ intercept_ objective_ optimality_gap_ n_iter_ {_WORST_CASE} {_FEATURES} {_KERNEL_FIT}"
)
_LINEAR_CV = f"{_LINEAR} alpha_ alphas_ cv_risks_ validation_"
_KERNEL_OPTIONS = "shift kernel by loss alpha max_rank fit_intercept tol max_iter random_state"
# Only a kernel model stores training rows: it is made of its landmarks.
_KERNEL_MODEL = f"kernel_ landmarks_ dual_coef_ {_LINEAR.removeprefix('coef_ ')}"
_BOOSTING_OPTIONS = (
    "shift by loss training n_estimators learning_rate num_leaves min_child_samples reg_lambda "
    "categorical_features cv n_iter_no_change lightgbm_params n_jobs random_state"
)
_BOOSTING = f"booster_ categories_ n_iter_ validation_risks_ notes_ {_WORST_CASE} {_FEATURES}"

_AUTO_OPTIONS = (
    "shift by loss learners horizon delay holidays time_limit alpha cv encoder confidence n_jobs "
    "random_state monotonic_cst"
)
_AUTO = "model_ n_features_in_ feature_names_in_"
_META_OPTIONS = "estimator shift by loss n_rounds cv n_jobs random_state"
_UPDATED = f"estimator_ update_ {_AUTO}"

SAVED = {
    # Estimators
    "RobustClassifier": Saved(
        "shiftproof:RobustClassifier", f"{_LINEAR_OPTIONS} alpha warm_start", f"{_LINEAR} classes_"
    ),
    "RobustRegressor": Saved(
        "shiftproof:RobustRegressor",
        f"{_LINEAR_OPTIONS} alpha warm_start epsilon quantile power",
        _LINEAR,
    ),
    "RobustClassifierCV": Saved(
        "shiftproof:RobustClassifierCV",
        f"{_LINEAR_OPTIONS} alphas cv n_jobs criterion",
        f"{_LINEAR_CV} classes_",
    ),
    "RobustRegressorCV": Saved(
        "shiftproof:RobustRegressorCV",
        f"{_LINEAR_OPTIONS} alphas cv n_jobs epsilon quantile power",
        _LINEAR_CV,
    ),
    "RobustKernelClassifier": Saved(
        "shiftproof:RobustKernelClassifier", _KERNEL_OPTIONS, f"{_KERNEL_MODEL} classes_"
    ),
    "RobustKernelRegressor": Saved(
        "shiftproof:RobustKernelRegressor",
        f"{_KERNEL_OPTIONS} epsilon quantile power",
        _KERNEL_MODEL,
    ),
    "RobustBoostingClassifier": Saved(
        "shiftproof:RobustBoostingClassifier",
        f"{_BOOSTING_OPTIONS} tune_offsets",
        f"{_BOOSTING} classes_",
    ),
    "RobustBoostingRegressor": Saved(
        "shiftproof:RobustBoostingRegressor",
        f"{_BOOSTING_OPTIONS} epsilon quantile power",
        _BOOSTING,
    ),
    "RobustThresholdClassifier": Saved(
        "shiftproof:RobustThresholdClassifier",
        "estimator shift by cv n_jobs random_state",
        f"estimator_ offsets_ classes_ {_WORST_CASE}",
    ),
    # The automatic estimators and their parts
    "RobustAutoClassifier": Saved(
        "shiftproof:RobustAutoClassifier",
        f"{_AUTO_OPTIONS} cost pos_label",
        _AUTO,
    ),
    "RobustAutoRegressor": Saved("shiftproof:RobustAutoRegressor", _AUTO_OPTIONS, _AUTO),
    "Model": Saved(
        "shiftproof._model.model:Model", "blend link card classes decision intervals corrections"
    ),
    "Card": Saved(
        "shiftproof._model.card:Card",
        "terms schema per_exposure figures shuffled_figures forecast environments candidates "
        "notes drift_prior persistence recipe limits mixes batches signs",
    ),
    "Persistence": Saved(
        "shiftproof._model.persistence:Persistence", "end series trials refit_rate pending"
    ),
    "Recipe": Saved("shiftproof._model.card:Recipe", "steps members rows"),
    "Step": Saved("shiftproof._model.card:Step", "learner setting risk"),
    "Limits": Saved("shiftproof._model.limits:Limits", "risk bias recalls constant"),
    "CategoryMix": Saved("shiftproof._model.mix:CategoryMix", "column codes shares"),
    "Terms": Saved("shiftproof._audit.terms:Terms", "shift by loss cost pos_label confidence"),
    "Roles": Saved(
        "shiftproof._data.roles:Roles", "target groups time unit weight exposure drop keep"
    ),
    "Figures": Saved("shiftproof._audit.figures:Figures", "entries"),
    "Blend": Saved(
        "shiftproof._model.blend:Blend", "encoding members weights calibration floor past_weights"
    ),
    "Encoding": Saved(
        "shiftproof._estimators.encoding:Encoding",
        "for_linear for_trees categories in_time timeline dates words",
    ),
    "AdditiveModel": Saved(
        "shiftproof._model.members:AdditiveModel", "link intercept terms ceiling"
    ),
    "OwnModel": Saved("shiftproof._model.members:OwnModel", "estimator classes"),
    "ConstantModel": Saved("shiftproof._model.members:ConstantModel", "prediction"),
    "FeatureRange": Saved("shiftproof._model.members:FeatureRange", "low high means"),
    "LinearTerm": Saved("shiftproof._model.members:LinearTerm", "limits coef"),
    "KernelTerm": Saved("shiftproof._model.members:KernelTerm", "centres gamma coef"),
    "TreeTerm": Saved("shiftproof._model.members:TreeTerm", "booster rounds inputs"),
    "TrendTerm": Saved("shiftproof._model.members:TrendTerm", "first last end slope"),
    "Basis": Saved("shiftproof._model.members:Basis", "columns knots is_category"),
    "BasisTerm": Saved("shiftproof._model.members:BasisTerm", "basis coef means"),
    "Key": Saved("shiftproof._model.entities:Key", "columns levels cells"),
    "LookupTerm": Saved("shiftproof._model.entities:LookupTerm", "key effects after"),
    "History": Saved("shiftproof._model.entities:History", "key summary last_seen"),
    "Timeline": Saved(
        "shiftproof._features.timeline:Timeline",
        "unit column kind zone order holidays horizon delay ahead first last cycles period",
    ),
    "WordCoding": Saved("shiftproof._features.words:WordCoding", "column words weights"),
    "Calibration": Saved("shiftproof._model.calibration:Calibration", "scale bias"),
    "Decision": Saved("shiftproof._model.decision:Decision", "costs offsets always"),
    "Candidate": Saved(
        "shiftproof._model.card:Candidate",
        "learner training offsets alpha ordinary_risk worst_case_risk group_risks "
        "proper_risk weight",
    ),
    "Forecast": Saved(
        "shiftproof:Forecast", "expected upper level environment environments horizon by_distance"
    ),
    "RobustMetaClassifier": Saved(
        "shiftproof:RobustMetaClassifier",
        _META_OPTIONS,
        f"estimator_ offsets_ classes_ validation_risks_ per_exposure_ {_WORST_CASE}",
    ),
    "RobustMetaRegressor": Saved(
        "shiftproof:RobustMetaRegressor",
        _META_OPTIONS,
        f"estimator_ validation_risks_ per_exposure_ {_WORST_CASE}",
    ),
    # Intervals and updates
    "RobustConformal": Saved(
        "shiftproof:RobustConformal",
        "estimator shift by cv n_jobs random_state",
        "estimator_ classes_ conformal_ per_exposure_",
    ),
    "Conformal": Saved(
        "shiftproof._model.intervals.calibration:Conformal",
        "thresholds scale floor rows guarantee by_class by_group stretch largest_batch ranges",
    ),
    "Scale": Saved(
        "shiftproof._model.intervals.scale:Scale", "unit encoding boosters entities growth origin"
    ),
    "ColumnRange": Saved(
        "shiftproof._model.intervals.blindness:ColumnRange", "name usual low high is_complete"
    ),
    "DriftPrior": Saved(
        "shiftproof._model.drift:DriftPrior", "level slope dispersion environments targets"
    ),
    "UpdatedClassifier": Saved("shiftproof:UpdatedClassifier", "", _UPDATED),
    "UpdatedRegressor": Saved("shiftproof:UpdatedRegressor", "", _UPDATED),
    "Correction": Saved(
        "shiftproof._model.correction:Correction", "level slope encoding terms scope"
    ),
    "Scope": Saved("shiftproof._model.correction:Scope", "encoding column codes"),
    "Update": Saved(
        "shiftproof:Update",
        "rows loss risk_before risk_after gain_interval error_before error_after changes "
        "mean_before mean_after mean_observed prior_environments notes past_periods",
    ),
    # Shifts
    "KL": Saved("shiftproof:KL", "radius"),
    "ChiSquare": Saved("shiftproof:ChiSquare", "radius"),
    "Hellinger": Saved("shiftproof:Hellinger", "radius"),
    "ReverseKL": Saved("shiftproof:ReverseKL", "radius"),
    "CVaR": Saved("shiftproof:CVaR", "fraction"),
    "TotalVariation": Saved("shiftproof:TotalVariation", "radius"),
    "WorstGroup": Saved("shiftproof:WorstGroup"),
    "MMD": Saved(
        "shiftproof:MMD",
        "radius kernel support support_targets n_support domain rank max_rank rank_tol",
    ),
    "Intersection": Saved("shiftproof:Intersection", "members"),
    "ConvexHull": Saved("shiftproof:ConvexHull", "members"),
    "MinkowskiSum": Saved("shiftproof:MinkowskiSum", "members"),
    "Extremile": Saved("shiftproof:Extremile", "draws"),
    "ExponentialSpectral": Saved("shiftproof:ExponentialSpectral", "aversion"),
    "Spectral": Saved("shiftproof:Spectral", "spectrum"),
    "MarginalCVaR": Saved("shiftproof:MarginalCVaR", "fraction columns cells lipschitz"),
    "ConditionalCVaR": Saved("shiftproof:ConditionalCVaR", "fraction columns floor"),
    "Wasserstein": Saved("shiftproof:Wasserstein", "radius order fixed"),
    "KernelSmoothing": Saved("shiftproof:KernelSmoothing", "bandwidth fixed"),
    "Sinkhorn": Saved("shiftproof:Sinkhorn", "radius blur fixed"),
    "OutlierWasserstein": Saved("shiftproof:OutlierWasserstein", "radius outliers spread"),
    "MOT": Saved("shiftproof:MOT", "radius move_cost reweight_cost order fixed"),
    "Holistic": Saved("shiftproof:Holistic", "radius noise corruption outlier_noise fixed"),
    "Composed": Saved("shiftproof:Composed", "move mix"),
    "Trimmed": Saved("shiftproof:Trimmed", "fraction shift"),
    "Bayesian": Saved("shiftproof:Bayesian", "shift model draws samples"),
    "Satisficing": Saved("shiftproof:Satisficing", "limit shift"),
    "Anchor": Saved("shiftproof:Anchor", "strength"),
    # Kernels
    "Gaussian": Saved("shiftproof:Gaussian", "bandwidth"),
    "Laplacian": Saved("shiftproof:Laplacian", "bandwidth"),
    "Matern": Saved("shiftproof:Matern", "bandwidth smoothness"),
    "Linear": Saved("shiftproof:Linear"),
    "Polynomial": Saved("shiftproof:Polynomial", "degree offset scale"),
    "Sum": Saved("shiftproof._kernels.kernels:Sum", "left right"),
    "Product": Saved("shiftproof._kernels.kernels:Product", "left right"),
    "Scaled": Saved("shiftproof._kernels.kernels:Scaled", "kernel factor"),
    # Tables
    "TableEncoder": Saved(
        "shiftproof:TableEncoder",
        "output min_count sparse_output missing match_case warn",
        f"codings_ unused_columns_ sparse_output_ {_FEATURES}",
    ),
    "NumberCoding": Saved(
        "shiftproof._features.codings:NumberCoding",
        "column kind mean scale flags_gaps cycles zone",
    ),
    "TextCoding": Saved(
        "shiftproof._features.codings:TextCoding",
        "column categories rare_share flags_gaps match_case kind",
    ),
    "SparseCoding": Saved(
        "shiftproof._features.codings:SparseCoding", "column indices scales kind"
    ),
    "Schema": Saved(
        "shiftproof._tables.options:Schema",
        "kinds names roles missing decimal dates percent above_one match_case",
    ),
    # scikit-learn
    "Pipeline": Saved(
        "sklearn.pipeline:Pipeline",
        "steps transform_input memory verbose",
        "card_",
    ),
    "FrozenEstimator": Saved("sklearn.frozen:FrozenEstimator", "estimator"),
    "LogisticRegression": Saved(
        "sklearn.linear_model:LogisticRegression",
        "penalty C l1_ratio dual tol fit_intercept intercept_scaling class_weight random_state "
        "solver max_iter multi_class verbose warm_start n_jobs",
        f"coef_ intercept_ classes_ n_iter_ {_FEATURES}",
    ),
    "StandardScaler": Saved(
        "sklearn.preprocessing:StandardScaler",
        "copy with_mean with_std",
        f"mean_ var_ scale_ n_samples_seen_ {_FEATURES}",
    ),
}

# Where scikit-learn is absent, these take the place of the classes that need it.
BARE = {
    "RobustAutoClassifier": "shiftproof._model.bare:BareClassifier",
    "RobustAutoRegressor": "shiftproof._model.bare:BareRegressor",
    "Update": "types:SimpleNamespace",
}
