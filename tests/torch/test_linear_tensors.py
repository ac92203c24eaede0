"""The linear estimators on tensors, against the same rows as arrays."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import shiftproof as sp
from shiftproof._data.tensors import TensorMatrix

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]


def table(n_classes, n_rows=300, dtype=torch.float32):
    rng = np.random.default_rng(0)
    X = torch.tensor(rng.normal(size=(n_rows, 4))).to(dtype)
    X[:, 3] = 2.0
    scores = X.double().numpy() @ rng.normal(size=(4, 3)) + 2 * rng.normal(size=(n_rows, 3))
    y = scores[:, :n_classes].argmax(axis=1) if n_classes else scores[:, 0]
    return X, y, rng.integers(6, size=n_rows), rng.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("model", "n_classes", "dtype"),
    [
        (sp.RobustClassifier(), 2, torch.float64),
        (sp.RobustClassifier(), 3, torch.bfloat16),
        (sp.RobustClassifier("cvar:0.8", by="sample", loss="hinge"), 2, torch.float32),
        (sp.RobustClassifier(alpha=0.01, l1_ratio=0.5), 2, torch.float16),
        (sp.RobustRegressor("chi2:0.2"), 0, torch.float32),
        (sp.RobustRegressor(sp.Wasserstein(0.05)), 0, torch.bfloat16),
        (sp.RobustKernelRegressor(), 0, torch.float32),
        (sp.RobustClassifierCV(alphas=[0.1, 0.01], cv=2), 2, torch.bfloat16),
    ],
    ids=str,
)
def test_tensors_give_the_fit_of_arrays(model, n_classes, dtype, device):
    X, y, group, weight = table(n_classes, dtype=dtype)
    takes_groups = model.by == "auto" and not isinstance(model.shift, sp.Wasserstein)
    labels = {"y": y, "sample_weight": weight} | ({"sample_group": group} if takes_groups else {})
    array = X.double().numpy()
    objective = model.fit(array, **labels).objective_
    predicted, score = model.predict(array), model.score(array, y)

    X = X.to(device).requires_grad_()
    labels = {name: torch.tensor(values, device=device) for name, values in labels.items()}
    assert model.fit(X, **labels).objective_ == pytest.approx(objective, rel=1e-6)
    assert_allclose(model.predict(X), predicted, atol=1e-3)
    assert model.score(X, labels["y"]) == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("n_groups", [2, 40])
def test_only_samples_of_a_large_tensor_are_copied(monkeypatch, n_groups, device):
    X, y, *_ = table(2, n_rows=100_000)
    X = X[:, :3]
    group = np.arange(len(y)) % n_groups
    expected = sp.RobustClassifier(by="group").fit(X.numpy(), y, sample_group=group).objective_
    copied = []
    copy = TensorMatrix.toarray
    monkeypatch.setattr(TensorMatrix, "toarray", lambda X: copied.append(X.shape[0]) or copy(X))
    model = sp.RobustClassifier(by="group").fit(X.to(device), y, sample_group=group)
    assert model.objective_ == pytest.approx(expected, rel=1e-6)
    assert 0 < sum(copied) < len(y) / 2


def test_bad_tensors_get_the_errors_of_arrays():
    X, y, *_ = table(2)
    model = sp.RobustClassifier().fit(X, y)
    with pytest.raises(ValueError, match="has 3 features"):
        model.predict(X[:, :3])
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.fit(X, y[1:])
    with pytest.raises(ValueError, match="2D array"):
        model.fit(X[:, 0], y)
    X[5, 1] = torch.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, y)
