"""Strengths that follow from the size of a perturbation."""

import math
from functools import partial

import pytest
import torch
from torch import nn

import shiftproof as sp
from shiftproof.torch import ARKS, PGD, WRM, suggest_bandwidth, suggest_penalty


def linear(*weights):
    model = nn.Linear(len(weights), 1, bias=False)
    model.load_state_dict({"weight": torch.tensor([weights])})
    return model


def absolute(outputs, y):
    return (outputs[:, 0] - y).abs()


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return torch.rand(16, 3), torch.zeros(16, dtype=torch.long)


@pytest.mark.parametrize("sureness", [0.01, 100.0])
def test_the_suggestion_is_the_squared_length_that_does_the_same_harm(batch, sureness):
    model = linear(3 * sureness, -4 * sureness, 0.0)
    expected = (0.1 * 7 / 5) ** 2
    assert suggest_bandwidth(model, *batch, size=0.1) == pytest.approx(expected, rel=1e-4)
    assert suggest_bandwidth(model, *batch, size=0.1, norm="l2") == pytest.approx(0.01, rel=1e-4)
    assert suggest_penalty(model, *batch, size=0.1) == pytest.approx(math.log(2) / expected, 1e-4)


def test_a_feature_that_its_bound_holds_does_not_count():
    x = torch.tensor([[0.5, 0.0]])
    model = linear(3.0, -4.0)
    with torch.inference_mode():
        found = suggest_bandwidth(model, x, torch.tensor([0]), size=0.1, bounds=(0, 1))
    assert found == pytest.approx(0.01, rel=1e-4)


def test_the_penalty_is_in_the_units_of_the_loss():
    options = {"size": 0.5, "loss_fn": absolute}
    assert suggest_penalty(linear(1.0), torch.zeros(2, 1), torch.tensor([2.0, 4]), **options) == 12


@pytest.mark.parametrize("kind", [ARKS, WRM])
@pytest.mark.parametrize(("norm", "length"), [("l2", 0.2), ("linf", 0.2 * 3**0.5)])
def test_the_size_is_held_while_the_model_changes(batch, kind, norm, length):
    criterion = kind(size=0.2, norm=norm, steps=2)
    y = torch.arange(16) % 2
    x = 0.1 * batch[0] + (2 * y[:, None] - 1) * torch.tensor([1.0, -1, 1])
    for scale in (0.2, 0.8):
        model = linear(scale, -scale, scale)
        for _ in range(40):
            criterion(model, x, y)
        lengths = (criterion.perturb(model, x, y) - x).norm(dim=1)
        assert lengths.square().mean().sqrt().item() == pytest.approx(length, rel=0.1)


def two_classes():
    """Two tight clusters whose means lie 0.5 apart."""
    torch.manual_seed(0)
    y = torch.arange(64) % 2
    return 0.05 * torch.randn(64, 2) + torch.tensor([0.5, 0.0]) * (y[:, None] - 0.5), y


def trained(criterion, x, y):
    model = nn.Linear(2, 1)
    optimiser = torch.optim.SGD(model.parameters(), lr=1.0)
    for _ in range(250):
        optimiser.zero_grad()
        criterion(model, x, y).backward()
        optimiser.step()
    return model


@pytest.mark.parametrize("kind", [ARKS, WRM])
def test_a_size_beyond_the_classes_warns_and_leaves_a_useful_model(kind):
    x, y = two_classes()
    criterion = kind(size=1.0, norm="l2", steps=1)
    with pytest.warns(sp.CollapseWarning, match="too large for the classes"):
        model = trained(criterion, x, y)
    assert criterion.bandwidth < 10
    assert nn.functional.binary_cross_entropy_with_logits(model(x)[:, 0], y.float()) < 0.62


def test_only_a_radius_beyond_the_classes_warns():
    trained(PGD(0.1, steps=1), *two_classes())
    with pytest.warns(sp.CollapseWarning, match="radius=0.3"):
        trained(PGD(0.3, steps=1), *two_classes())


def test_the_suggestion_keeps_to_a_size_that_the_classes_bear():
    x, y = two_classes()
    suggest = partial(suggest_bandwidth, linear(9.0, 0.0), x, y, norm="l2")
    assert suggest(size=0.2) == pytest.approx(0.04, rel=1e-4)
    with pytest.warns(sp.CollapseWarning, match="size=1 is too large"):
        assert suggest(size=1) == pytest.approx((0.5 / 4) ** 2, rel=0.1)


def test_rings_with_one_centre_bear_a_size():
    y = torch.arange(40) % 2
    angles = torch.linspace(0, 6, 40)
    x = (1 + 2 * y[:, None]) * torch.stack([angles.cos(), angles.sin()], dim=1)
    found = suggest_bandwidth(lambda z: z.norm(dim=1) - 2, x, y, size=0.5, norm="l2")
    assert found == pytest.approx(0.25, rel=1e-4)


def test_the_held_bandwidth_is_saved_and_rests_in_evaluation(batch):
    model = linear(1.0, 2.0, 3.0)
    first = ARKS(size=0.2)
    first(model, *batch)
    second = ARKS(size=0.2).eval()
    second.load_state_dict(first.state_dict())
    second(model, *batch)
    assert second.bandwidth == first.bandwidth
    assert not ARKS(1.0).state_dict()


@pytest.mark.parametrize("cost", ["gaussian", "chebyshev"])
def test_a_size_needs_no_value_from_the_device(batch, cost):
    parts = (each.to("meta") for each in (linear(1.0, 2.0, 3.0), *batch))
    assert ARKS(size=0.1, cost=cost)(*parts).is_meta


def test_the_chebyshev_cost_matches_its_closed_form(batch):
    x, _ = batch
    model = linear(1.0, -2.0, 1.0)
    residuals = torch.linspace(0.05, 3, 16)
    # ln(r + 4t) − t/bandwidth is highest at t = bandwidth − r/4.
    t = (0.5 - residuals / 4).clamp(0, 0.3)
    arks = ARKS(0.5, size=0.3, cost="chebyshev", loss_fn=absolute, reduction="none")
    found = arks(model, x, model(x)[:, 0].detach() + residuals)
    torch.testing.assert_close(found, (residuals + 4 * t) * torch.exp(-t / 0.5), rtol=1e-3, atol=0)


def test_the_chebyshev_search_keeps_to_the_size_and_the_bounds(batch):
    x, y = batch
    z = ARKS(10, size=0.3, cost="chebyshev", bounds=(0, 1)).perturb(linear(1.0, -2.0, 0.0), x, y)
    torch.testing.assert_close(z, (x + torch.tensor([0.3, -0.3, 0])).clamp(0, 1))


@pytest.mark.parametrize("criterion", [ARKS(1e-5, steps=1), WRM(1e5, steps=1)], ids=str)
def test_a_search_that_moves_nothing_warns(batch, criterion):
    model = linear(1.0, 2.0, 3.0)
    for _ in range(49):
        criterion(model, *batch)
    with pytest.warns(sp.ShiftproofWarning, match="close to plain training.*size="):
        criterion(model, *batch)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: ARKS(), "needs size="),
        (lambda x, y: ARKS(1, cost="chebyshev"), "needs size="),
        (lambda x, y: WRM(1, norm="l2"), "needs size="),
        (lambda x, y: WRM(size=1, cost="laplacian"), "pass a penalty"),
        (lambda x, y: ARKS(size=1, cost="chebyshev", norm="l2"), "norm='linf'"),
        (lambda x, y: suggest_bandwidth(linear(1.0, 1.0, 1.0), x, y, size=0), "size"),
        (lambda x, y: suggest_bandwidth(linear(0.0, 0.0, 0.0), x, y, size=1), "No small move"),
    ],
)
def test_bad_input_is_named(call, message, batch):
    with pytest.raises(sp.InputError, match=message):
        call(*batch)
