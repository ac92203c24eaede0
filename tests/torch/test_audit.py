import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score

import shiftproof as sp

N = 300
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
rng = np.random.default_rng(0)
Y = rng.choice([2, 5, 7], N)
GUESS = np.where(rng.random(N) < 0.7, Y, rng.choice([2, 5, 7, 9], N))
P = rng.dirichlet([1, 1, 1], N)
TRUTH = rng.random(N) < 0.3
SCORE = (0.3 * TRUTH + 0.7 * rng.random(N)).round(1)
COUNTS = rng.poisson(2, N).astype(float)
MEANS = rng.gamma(4, 0.5, N)
GROUP = rng.choice([-1, 3, 8], N)
WEIGHTS = rng.integers(3, size=N) * rng.random(N)

CASES = {
    "labels": ({"y_true": Y, "y_pred": GUESS}, {}),
    "cost": ({"y_true": Y, "y_pred": GUESS}, {"cost": {(2, 5): 4, 7: 2}}),
    "table": ({"y_true": Y, "y_pred": P}, {"loss": "log_loss", "labels": [7, 2, 5]}),
    "brier": ({"y_true": Y[:, None], "y_pred": P}, {"loss": "brier"}),
    "one column": ({"y_true": TRUTH, "y_pred": SCORE}, {"loss": "brier"}),
    "both": ({"y_true": 1.0 * TRUTH, "y_pred": SCORE > 0.4, "probabilities": SCORE}, {}),
    "losses": ({"losses": MEANS}, {}),
    "losses and classes": ({"y_true": Y, "losses": MEANS}, {}),
    "losses and values": ({"y_true": MEANS, "losses": COUNTS}, {}),
    "gamma": ({"y_true": COUNTS + 1, "y_pred": MEANS}, {"loss": "gamma"}),
    **{
        loss: ({"y_true": COUNTS, "y_pred": MEANS[:, None]}, {"loss": loss})
        for loss in ("squared_error", "absolute_error", "poisson", "tweedie:1.2")
    },
}


def assert_close(ours, expected):
    if isinstance(expected, dict):
        assert list(ours) == list(expected)
        assert_close(list(ours.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for pair in zip(ours, expected, strict=True):
            assert_close(*pair)
    else:
        assert ours == (pytest.approx(expected) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_tensors_give_the_report_of_arrays(case, grouped, device):
    columns, options = CASES[case]
    if grouped:
        columns = columns | {"sample_group": GROUP, "sample_weight": WEIGHTS}
    expected = sp.audit(**columns, **options)
    tensors = {name: torch.tensor(column, device=device) for name, column in columns.items()}
    report = sp.audit(**tensors, **options)
    assert_close(report.to_dict(), expected.to_dict())
    assert report.diagnostics.scores.keys() == expected.diagnostics.scores.keys()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_networks_output_is_taken_as_it_is(dtype):
    logits = torch.tensor(P[:, :2], dtype=dtype, requires_grad=True)
    probabilities = logits.softmax(dim=1)[:, 1]
    names = np.array(["north", "south"])[1 * (GROUP > 0)]
    report = sp.audit(torch.tensor(TRUTH), probabilities, loss="log_loss", sample_group=names)
    exact = probabilities.detach().double().numpy()
    assert report.ordinary_risk == pytest.approx(log_loss(TRUTH, exact))
    auc = [roc_auc_score(TRUTH[names == name], exact[names == name]) for name in ("north", "south")]
    assert report.metrics["auc"].to_list() == pytest.approx(auc)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_table_of_probabilities_may_be_rounded_to_its_precision(dtype):
    probabilities = torch.tensor(P, dtype=dtype, requires_grad=True).log().softmax(dim=1)
    report = sp.audit(torch.tensor(Y), probabilities, loss="log_loss")
    assert report.ordinary_risk == pytest.approx(log_loss(Y, P), rel=0.01)


@pytest.mark.parametrize(
    "options",
    [{"X": P}, {"against": COUNTS}, {"sample_unit": GROUP}, {"sample_group": MEANS}],
    ids=lambda options: next(iter(options)),
)
def test_every_argument_takes_a_tensor(options):
    tensors = {name: torch.tensor(1.0 * x, requires_grad=True) for name, x in options.items()}
    report = sp.audit(losses=torch.tensor(MEANS, requires_grad=True), **tensors)
    expected = sp.audit(losses=MEANS, **{name: 1.0 * x for name, x in options.items()})
    assert_close(report.to_dict(), expected.to_dict())


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"losses": np.where(GROUP < 0, np.nan, 1)}, {}, f"{(GROUP < 0).sum()} NaN"),
        ({"y_true": Y, "y_pred": P * np.r_[np.ones(N - 1), 0.9][:, None]}, {}, "miss a sum of 1"),
        ({"y_true": TRUTH, "y_pred": SCORE}, {}, "continuous"),
        ({"y_true": Y, "y_pred": GUESS[1:]}, {}, "one per row"),
        ({"y_true": COUNTS, "y_pred": MEANS - 0.5}, {"loss": "poisson"}, "positive predictions"),
        ({"losses": MEANS, "sample_weight": WEIGHTS - 0.01}, {}, "not negative"),
    ],
)
def test_bad_tensors_are_refused(columns, options, message):
    with pytest.raises(sp.InputError, match=message):
        sp.audit(**{name: torch.tensor(column) for name, column in columns.items()}, **options)
