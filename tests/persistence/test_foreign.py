"""scikit-learn's pipelines in a model file, and at the command line."""

import io
import json
import pickle
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform, randint
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import clear_data_home
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, TweedieRegressor
from sklearn.model_selection import (
    GridSearchCV,
    RandomizedSearchCV,
    RepeatedStratifiedKFold,
    TunedThresholdClassifierCV,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    SplineTransformer,
    StandardScaler,
)

import shiftproof as sp
from shiftproof._store import foreign, model_file

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "name": [f"person {number}" for number in range(120)],
        "age": np.where(rng.random(120) < 0.1, np.nan, rng.normal(size=120)),
        "zip": pd.Series(rng.choice(["007", "010", "020"], 120)).mask(rng.random(120) < 0.2),
        "rooms": rng.integers(1, 4, 120),
    }
)
Y = np.where(FRAME["age"].fillna(0) + (FRAME["zip"] == "007") > 0.4, "yes", "no")


def pipeline(last):
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (text, ["zip"]), (OneHotEncoder(), [3]), (numbers, make_column_selector("age"))
    )
    return make_pipeline(columns, last)


MODELS = {
    "boosting": pipeline(HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5)),
    "lightgbm": pipeline(LGBMClassifier(n_jobs=1, n_estimators=3, verbose=-1)),
    "calibrated": CalibratedClassifierCV(pipeline(sp.RobustClassifier(by="sample")), cv=2),
    "search": GridSearchCV(
        pipeline(sp.RobustClassifier()), {"robustclassifier__shift": [sp.KL(0.1)]}, cv=2
    ),
    "hardened": sp.RobustMetaClassifier(pipeline(RandomForestClassifier(3)), n_rounds=1),
}


@pytest.mark.filterwarnings("ignore::shiftproof.ConcentrationWarning")
@pytest.mark.parametrize("kind", MODELS)
def test_a_users_model_predicts_the_same_from_a_file_and_a_table(kind, tmp_path):
    model, path, table = MODELS[kind].fit(FRAME, Y), tmp_path / "own.model", tmp_path / "rows.csv"
    sp.save(model, path)
    assert_array_equal(sp.load(path).predict_proba(FRAME), model.predict_proba(FRAME))
    FRAME.drop(columns="name").assign(paid=Y).to_csv(table, index=False)
    predicted = sp.predict_table(path, table, probabilities=True).table
    assert_allclose(predicted["probability_yes"], model.predict_proba(FRAME)[:, 1])
    audit = sp.audit_table(table, model=path, target="paid")
    assert audit.report.ordinary_risk == pytest.approx(1 - model.score(FRAME, Y))


def test_categories_of_a_frame_reach_boosting_as_text(tmp_path):
    frame = FRAME[["age", "zip", "rooms"]].astype({"zip": "category"})
    model = HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5).fit(frame, Y)
    sp.save(model, tmp_path / "own.model")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    table = sp.predict_table(
        tmp_path / "own.model", tmp_path / "rows.csv", probabilities=True
    ).table
    assert_allclose(table["probability_yes"], model.predict_proba(frame)[:, 1])


def test_our_estimators_inside_theirs_keep_no_figure_per_row(tmp_path):
    model = CalibratedClassifierCV(sp.RobustClassifier("kl:0", by="sample"), cv=2)
    sp.save(model.fit(FRAME[["rooms"]], FRAME["rooms"] > 1), tmp_path / "own.model")
    inner = sp.load(tmp_path / "own.model").calibrated_classifiers_[0].estimator
    assert inner.group_losses_ is None
    assert model.calibrated_classifiers_[0].estimator.group_losses_.shape == (60,)


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(LogisticRegression(), method="temperature", cv=2),
        KNeighborsClassifier(algorithm="ball_tree"),
        TunedThresholdClassifierCV(LogisticRegression(), scoring="f1", cv=2),
        make_pipeline(SplineTransformer(), TweedieRegressor(power=1.5)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_inner_parts_of_estimators_are_trusted(model, tmp_path):
    X = FRAME[["rooms"]]
    sp.save(model.fit(X, 1 * (Y == "yes")), tmp_path / "own.model")
    assert_array_equal(sp.load(tmp_path / "own.model").predict(X), model.predict(X))


def test_a_function_of_scikit_learn_is_not_trusted_unless_listed(tmp_path):
    with pytest.raises(sp.InputError, match="clear_data_home"):
        sp.save(FunctionTransformer(clear_data_home), tmp_path / "own.model")


def test_a_users_function_is_not_saved(tmp_path):
    model = make_pipeline(FunctionTransformer(lambda X: X), LogisticRegression())
    with pytest.raises(sp.InputError, match=r"lambda.*joblib\.dump"):
        sp.save(model.fit(FRAME[["rooms"]], Y), tmp_path / "own.model")


BUILT = []


class Witness:
    """Records that it was built."""

    def __new__(cls):
        BUILT.append(cls)
        return super().__new__(cls)


def test_a_file_that_names_an_untrusted_type_is_refused_before_it_is_built(tmp_path):
    def members_of(source):
        with zipfile.ZipFile(source) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    def zipped(members):
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for name, member in members.items():
                archive.writestr(name, member)
        return content.getvalue()

    sp.save(SimpleImputer().fit([[1.0]]), path := tmp_path / "own.model")
    outer = members_of(path)
    inner = members_of(io.BytesIO(outer["data/0.skops"]))
    schema = json.loads(inner["schema.json"]) | {"__module__": __name__, "__class__": "Witness"}
    outer["data/0.skops"] = zipped(inner | {"schema.json": json.dumps(schema)})
    del outer["SHA256SUMS"]
    path.write_bytes(zipped(outer | {"SHA256SUMS": model_file._checksums(outer)}))
    with pytest.raises(sp.InputError, match=r"Witness.*not among the trusted types"):
        sp.load(path)
    assert BUILT == []


@pytest.mark.parametrize("name", ["plain.bin", "packed.joblib"])
def test_the_message_for_a_pickle_converts_it(name, tmp_path):
    model, path = LogisticRegression().fit([[0], [1]], [0, 1]), tmp_path / name
    if name == "plain.bin":
        path.write_bytes(pickle.dumps(model))
    else:
        joblib.dump(model, path, compress=3)
    with pytest.raises(sp.InputError, match="is a pickle") as refusal:
        sp.load(path)
    exec("\n".join(line.strip() for line in str(refusal.value).splitlines()[-2:]))
    assert_array_equal(sp.load(f"{path}.model").coef_, model.coef_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        GaussianProcessClassifier(Matern() + WhiteKernel(), optimizer=None),
        KNeighborsClassifier(p=3),
        RandomizedSearchCV(
            LogisticRegression(),
            {"C": loguniform(0.1, 10), "max_iter": randint(50, 99)},
            n_iter=2,
            cv=RepeatedStratifiedKFold(n_splits=2, n_repeats=1),
            scoring="matthews_corrcoef",
        ),
    ],
)
def test_scikit_learns_kernels_distances_and_searches_are_saved(tmp_path, estimator):
    X = FRAME[["age", "rooms"]].fillna(0)
    sp.save(estimator.fit(X, Y), tmp_path / "m.model")
    assert_array_equal(sp.load(tmp_path / "m.model").predict_proba(X), estimator.predict_proba(X))


def test_a_file_of_other_versions_opens_or_names_them(tmp_path, monkeypatch):
    def save_as_if_from(module):
        real = skops.io.dumps

        def dumps(estimator):
            stream = io.BytesIO()
            schema = zipfile.ZipFile(io.BytesIO(real(estimator))).read("schema.json").decode()
            assert '"numpy"' in schema
            with zipfile.ZipFile(stream, "w") as archive:
                archive.writestr("schema.json", schema.replace('"numpy"', f'"{module}"'))
            return stream.getvalue()

        with monkeypatch.context() as patch:
            patch.setattr(skops.io, "dumps", dumps)
            patch.setattr(foreign, "_untrusted", lambda content: [])
            patch.setattr(model_file, "library_versions", lambda: {"numpy": "2.0.0"})
            sp.save(FunctionTransformer(np.sqrt).fit([[1.0]]), tmp_path / "m.model")
        return tmp_path / "m.model"

    assert sp.load(save_as_if_from("numpy._core.umath")).transform([[9.0]]) == 3
    with pytest.raises(sp.InputError, match=r"Install numpy==2\.0\.0"):
        sp.load(save_as_if_from("numpy.gone"))
