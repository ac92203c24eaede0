"""A new last layer, from few group labels or none."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import shiftproof as sp
from shiftproof.torch import infer_groups, retrain_head


def shortcut(n, agreement, seed=0):
    """The first feature tells the label weakly. The second, the colour, is loud."""
    torch.manual_seed(seed)
    y = torch.arange(n) % 2
    colour = y ^ (torch.rand(n) > agreement)
    return torch.stack([3 * y, 20 * colour], dim=1) + torch.randn(n, 2), y, colour


def worst_error(model):
    x, y, colour = shortcut(4000, 0.5, seed=1)
    wrong = (model(x).argmax(dim=1) != y).float()
    return (torch.bincount(2 * y + colour, wrong) / torch.bincount(2 * y + colour)).max()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_head_is_that_of_the_exact_classifier(n_classes):
    torch.manual_seed(0)
    y = torch.arange(120) % n_classes
    groups = torch.arange(120) // 60
    x = torch.randn(120, 3) + y[:, None] * groups[:, None]
    model = nn.Sequential(nn.Linear(3, 4), nn.Dropout(0.5), nn.Linear(4, n_classes, bias=False))
    before = copy.deepcopy(model.state_dict())
    repaired = retrain_head(model, x, y, groups, shift="kl:0.2", alpha=0.1, batch_size=50)
    features = model[0](x).detach().double().numpy()
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    exact = sp.RobustClassifier("kl:0.2", alpha=0.1).fit(features, y, sample_group=groups.numpy())
    assert model.training
    assert repaired.training
    found = repaired.eval()(x).softmax(dim=1).detach()
    np.testing.assert_allclose(found, exact.predict_proba(features), atol=1e-3)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert not repaired[0]._forward_hooks


@pytest.mark.parametrize("n_labelled", [1500, 200, 0])
def test_the_shortcut_goes_with_all_some_or_no_group_labels(n_labelled):
    x, y, colour = shortcut(1500, 0.95)
    groups = torch.where(torch.arange(1500) < n_labelled, colour, -1)
    # Without the colour, the best possible error is Φ(−1.5) = 6.7%.
    assert worst_error(retrain_head(nn.Linear(2, 2), x, y, groups)) < 0.12


def test_inferred_groups_are_the_true_ones_where_the_shortcut_is_loud():
    x, y, colour = shortcut(400, 0.9)
    assert torch.equal(infer_groups(nn.Linear(2, 2), x, y), 2 * y + (colour != y))
    groups = 7 * colour
    some = torch.where(torch.arange(400) < 200, groups, -1)
    assert torch.equal(infer_groups(nn.Linear(2, 2), x, y, some), groups)


class Tokens(nn.Module):
    """Integer inputs, one logit, and a head that is not the last layer defined."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 1)
        self.embedding = nn.Embedding(4, 4)
        self.unused = nn.Linear(4, 2)

    def forward(self, tokens):
        return self.head(self.embedding(tokens))[:, 0]


def test_the_head_is_the_layer_that_gives_the_output():
    torch.manual_seed(0)
    tokens = torch.arange(40) % 4
    repaired = retrain_head(Tokens().double(), tokens, tokens % 2, tokens // 2, alpha=0.01)
    assert torch.equal(repaired(tokens) > 0, tokens % 2 == 1)


def test_features_that_say_nothing_are_warned_of():
    x, y, colour = shortcut(80, 0.5)
    with pytest.warns(sp.ShiftproofWarning, match="guessing"):
        retrain_head(nn.Linear(1, 2), x[:, 1:], y, colour)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, x, y: retrain_head(nn.Sequential(m, nn.ReLU(inplace=True)), x, y), "nn.Linear"),
        (lambda m, x, y: retrain_head(lambda z: z, x, y), "torch.nn.Module"),
        (lambda m, x, y: retrain_head(m, x, 0 * y), "0 of class 1"),
        (lambda m, x, y: retrain_head(m, x, y.float()), "integer labels"),
        (lambda m, x, y: retrain_head(m, x * torch.nan, y), "NaN"),
        (lambda m, x, y: retrain_head(m, x, y, y[1:]), "one group per row"),
        (lambda m, x, y: retrain_head(m, x, y, y - 2), "-1 where"),
        (lambda m, x, y: retrain_head(m, x, y, y - 1), "No row of class 0"),
        (lambda m, x, y: retrain_head(m, x, y, shift="mmd:0.1"), "shift of the mix"),
        (lambda m, x, y: retrain_head(m, x, y, alpha="best"), "alpha"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sp.InputError, match=message):
        call(nn.Linear(2, 2), *shortcut(40, 0.5)[:2])
