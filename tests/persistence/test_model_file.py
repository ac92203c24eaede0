import functools
import inspect
import io
import json
import pickle
import random
import zipfile

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shiftproof as sp
from shiftproof._store import model_file
from shiftproof._store.schema import SAVED
from tests.persistence import saved_models
from tests.persistence.saved_models import FOLDER, KINDS, RELEASED, inputs, outputs

fitted = functools.cache(saved_models.fitted)
X = inputs(60)["matrix"]
HOLD_ROWS = {"majorant_", "support_", "support_probabilities_"}
POSITIVE = X[:, 0] + np.sin(np.arange(60) ** 2) > 0


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.model"


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("kind", KINDS)
def test_loading_gives_identical_predictions(path, kind):
    sp.save(fitted(kind), path)
    loaded, first = sp.load(path), path.read_bytes()
    assert outputs(loaded, kind) == outputs(fitted(kind), kind)
    assert repr(clone(loaded)) == repr(clone(fitted(kind)))
    sp.save(fitted(kind), path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.startswith("auto")])
def test_a_blend_saves_no_list_as_long_as_its_rows(path, kind):
    sp.save(fitted(kind, 400), path)
    members = members_of(path)
    shapes = [np.load(io.BytesIO(members[name])).shape for name in members if name.endswith(".npy")]
    assert max(max(shape) for shape in shapes) < 110
    assert members["model.json"].count(b"\n") < 4000


@pytest.mark.parametrize("kind", [kind for kind in KINDS if not kind.startswith("auto")])
def test_nothing_is_saved_per_training_row(path, kind):
    sp.save(fitted(kind), path)
    arrays = [content for name, content in members_of(path).items() if name.endswith(".npy")]
    assert max(np.load(io.BytesIO(content)).size for content in arrays) < 30
    assert len(members_of(path)["model.json"]) < 10_000


@pytest.mark.parametrize("kind", RELEASED)
def test_files_of_format_1_keep_loading(path, kind):
    expected = json.loads((FOLDER / f"{kind}.json").read_text())
    model = sp.load(FOLDER / f"{kind}.model")
    got = outputs(model, kind)
    assert got.keys() - {"predict_set"} == expected.keys() - {"predict_set"}
    sp.save(model, path)
    assert outputs(sp.load(path), kind) == got
    for name, values in expected.items():
        if isinstance(values[0], str):
            assert got[name] == values
        else:
            np.testing.assert_allclose(got[name], values, rtol=1e-9, atol=1e-12, strict=True)


def objects_in(value):
    """Each object in a manifest."""
    if isinstance(value, dict):
        if "class" in value:
            yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from objects_in(item)


def stored_objects(path):
    return list(objects_in(json.loads(members_of(path)["model.json"])))


def test_every_savable_class_is_saved_by_some_test(path):
    stored = set()
    released = (sp.load(FOLDER / f"{kind}.model") for kind in RELEASED)
    for model in [*map(fitted, KINDS), *released, *saved_models.for_raw_tables()]:
        sp.save(model, path)
        stored |= {each["class"] for each in stored_objects(path)}
    assert set(SAVED) - stored == set(), "Add a kind to tests/persistence/saved_models.py"


def test_models_of_raw_tables_load_with_identical_predictions(path):
    for model in saved_models.for_raw_tables():
        sp.save(model, path)
        rows = saved_models.shops().sample(50, seed=0)
        for later in (rows, rows.with_columns(pl.col("date").dt.offset_by("1y"))):
            np.testing.assert_array_equal(sp.load(path).predict(later), model.predict(later))


def values_in(file):
    """Each number, text and array in a model file, whatever holds it."""
    members = members_of(file)

    def walk(value):
        match value:
            case {"array": name}:
                yield members[name]
            case {"parameters": parameters, "state": state}:
                # These are now in the trees or the intercept, where the predictions show them.
                folded = ("intercept_", "temperature_") if "booster_" in state else ()
                folded += ("slope",) if "terms" in parameters and "link" in parameters else ()
                kept = [item for name, item in (parameters | state).items() if name not in folded]
                yield from walk(kept)
            case {"booster": _} | {"skops": _} | {"same": _}:
                pass
            case dict():
                yield from walk(list(value.values()))
            case list():
                yield from (each for item in value for each in walk(item))
            case _:
                yield value

    return set(walk(json.loads(members["model.json"])["model"]))


@pytest.mark.parametrize("kind", RELEASED)
def test_files_of_format_1_load_whole(path, kind):
    sp.save(sp.load(FOLDER / f"{kind}.model"), path)
    # These named a pipeline's only step, and the roles of columns.
    names = {"model", "target", "groups", "weight", "exposure"}
    assert values_in(FOLDER / f"{kind}.model") - values_in(path) <= names


@pytest.mark.parametrize("kind", [kind for kind in RELEASED if kind.startswith("command")])
def test_the_commands_know_the_roles_in_a_file_of_format_1(kind):
    table = saved_models.rows_for(kind).with_columns(years=2.0)
    model = sp.load(FOLDER / f"{kind}.model")
    roles = model.card_.schema.roles
    assert roles.target == "y"
    assert roles.groups == (() if kind[8:] in ("boosting", "exposure") else ("site",))
    assert roles.weight == ("w" if kind in ("command-linear", "command-auto") else None)
    predictions = sp.predict_table(FOLDER / f"{kind}.model", table).table["prediction"].to_numpy()
    expected = outputs(model, kind)["predict"]
    assert predictions.tolist() == (list(2 * np.array(expected)) if roles.exposure else expected)
    assert model.card_.per_exposure == (kind == "command-exposure")
    assert model.card_.figures.ordinary_risk > 0


def test_a_linear_model_of_format_1_keeps_its_coefficients():
    table = sp.coefficients(sp.load(FOLDER / "command-linear.model"))
    assert table.filter(feature="size")["per_unit"].item() < -1


def test_an_updated_model_holds_its_blend_once(path):
    for model in (
        sp.load(FOLDER / "command-updated.model"),
        sp.load(FOLDER / "skops-updated.model"),
    ):
        sp.save(model, path)
        assert sum(each["class"] == "Blend" for each in stored_objects(path)) == 1
        assert sum(name.endswith(".skops") for name in members_of(path)) <= 1


@pytest.mark.parametrize("name", [n for n in SAVED if SAVED[n].location.startswith("shiftproof")])
def test_every_constructor_argument_is_stored(name):
    saved = SAVED[name]
    stored = set(saved.parameters.split())
    arguments = inspect.signature(saved.find_class()).parameters.values()
    assert stored == {each.name for each in arguments if each.kind != each.VAR_POSITIONAL}


@pytest.mark.parametrize("kind", KINDS)
def test_only_attributes_with_training_rows_are_lost(path, kind):
    def attributes(model):
        steps = [step for _, step in getattr(model, "steps", ())]
        return {name for each in (model, *steps) for name in vars(each) if name.endswith("_")}

    sp.save(fitted(kind), path)
    assert attributes(fitted(kind)) - attributes(sp.load(path)) <= HOLD_ROWS


def test_an_undeclared_attribute_is_not_written(path):
    model = sp.RobustClassifier("kl:0.01").fit(X, POSITIVE)
    sp.save(model, path)
    declared = path.read_bytes()
    model.training_rows_ = X
    sp.save(model, path)
    assert path.read_bytes() == declared


def test_every_public_estimator_shift_and_kernel_can_be_saved():
    public = {name: getattr(sp, name) for name in sp.__all__ if name[0].isupper()}
    savable = {
        name
        for name, value in public.items()
        if hasattr(value, "get_params") or issubclass(value, sp.Shift | sp.Kernel)
    }
    assert savable - set(SAVED) == {"Shift", "Reweighting", "Kernel", "FDivergence"}


@pytest.mark.parametrize(
    "labels", [POSITIVE, POSITIVE - 7, np.where(POSITIVE, "é", "=").astype(object)]
)
def test_labels_keep_their_type(path, labels):
    model = sp.RobustClassifier("kl:0.01").fit(X, labels, sample_group=np.arange(60) % 2)
    sp.save(model, path)
    np.testing.assert_array_equal(sp.load(path).predict(X), model.predict(X), strict=True)
    assert sp.load(path).groups_.tolist() == model.groups_.tolist()


def test_offsets_around_a_scikit_learn_pipeline(path):
    inner = make_pipeline(StandardScaler(), LogisticRegression())
    model = sp.RobustThresholdClassifier(inner, cv=KFold(3)).fit(X, POSITIVE)
    sp.save(model, path)
    np.testing.assert_array_equal(sp.load(path).predict_proba(X), model.predict_proba(X))


class OwnForest(RandomForestClassifier):
    pass


def test_what_cannot_be_stored_is_refused_and_the_earlier_file_kept(path):
    path.write_bytes(b"earlier")
    own = sp.RobustClassifier(sp.FDivergence(0.01, f=lambda t: (t - 1) ** 2)).fit(X, POSITIVE)
    for model, message in [
        (own, "model.shift holds a function of your own"),
        (OwnForest(2).fit(X, POSITIVE), "is a OwnForest"),
        (sp.RobustClassifier(), "not a fitted estimator"),
    ]:
        with pytest.raises(sp.InputError, match=message):
            sp.save(model, path)
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, b"earlier")]


@pytest.mark.parametrize("kind", ["classifier", "table-trees"])
def test_a_cut_or_altered_file_is_refused_or_predicts_the_same(path, kind):
    sp.save(fitted(kind), path)
    whole, members, r = path.read_bytes(), members_of(path), random.Random(0)

    def flipped(content):
        at = r.randrange(len(content))
        return content[:at] + bytes([content[at] ^ 1 << r.randrange(8)]) + content[at + 1 :]

    for _ in range(40):
        path.write_bytes(whole[: r.randrange(len(whole))])
        with pytest.raises(sp.InputError):
            sp.load(path)
        name = r.choice(list(members))
        rewrite(path, members | {name: flipped(members[name])})
        with pytest.raises(sp.InputError):
            sp.load(path)
    for _ in range(150):
        path.write_bytes(flipped(whole))
        try:
            loaded = sp.load(path)
        except sp.InputError:
            continue
        assert outputs(loaded, kind) == outputs(fitted(kind), kind)  # a date or flag of the zip


def test_foreign_and_newer_files_are_told_apart(path):
    sp.save(fitted("classifier"), path)
    members = members_of(path)
    newer = members["model.json"].replace(b'"version": 2', b'"version": 3')
    rewrite(path, members | {"model.json": newer})
    with pytest.raises(sp.InputError, match="format 3, which is newer"):
        sp.load(path)
    rewrite(path, {"table.csv": b"a,b"})
    for content in (path.read_bytes(), pickle.dumps(fitted("classifier")), b"a,b\n1,2\n", b""):
        path.write_bytes(content)
        with pytest.raises(sp.InputError, match="not a shiftproof model"):
            sp.load(path)


def test_only_listed_classes_are_built(path):
    sp.save(fitted("classifier"), path)
    members = members_of(path)
    del members["SHA256SUMS"]
    members["model.json"] = members["model.json"].replace(b"RobustClassifier", b"RobustLinear")
    rewrite(path, members | {"SHA256SUMS": model_file._checksums(members)})
    with pytest.raises(sp.InputError, match="no class 'RobustLinear'"):
        sp.load(path)
