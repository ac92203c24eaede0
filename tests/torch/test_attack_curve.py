"""`attack_curve` against models whose worst case is known."""

import numpy as np
import pytest
import torch
from torch import nn

import shiftproof as sp
from shiftproof.torch import ARKS, PGD, attack_curve


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("norm", "dual", "size"), [("linf", 1, 0.08), ("l2", 2, 0.3)])
def test_every_wrong_class_is_tried(norm, dual, size):
    model = nn.Linear(20, 10).requires_grad_(False)
    # Classes that are far behind, but quick to catch up, escape an untargeted attack.
    model.weight[5:] *= 4
    model.bias[5:] -= 3
    x = torch.randn(300, 20)
    logits = model(x)
    y = logits.argmax(dim=1)
    reach = (model.weight - model.weight[y][:, None]).norm(dual, dim=2)
    leads = logits - logits.gather(1, y[:, None])
    sizes = [2 * size, size]
    expected = [(leads + each * reach > 0).any(dim=1).double().mean() for each in sizes]
    curve = attack_curve(model, x, y, sizes=sizes, norm=norm, batch_size=200)
    np.testing.assert_allclose(curve.white_box, expected)
    single = attack_curve(model, x, y, sizes=sizes, norm=norm, restarts=0)
    assert single.white_box[0] < expected[0] - 0.01


def saturated(z):
    """Flat around 0, and wrong once both features lie 0.75 away."""
    return (z - z.clamp(-0.2, 0.2)).abs().sum(dim=1) - 1.1


def test_random_starts_leave_a_flat_spot():
    x, y = torch.zeros(40, 2), torch.zeros(40, dtype=torch.long)
    state = torch.get_rng_state()
    assert attack_curve(saturated, x, y, sizes=[0.7, 0.8]).white_box.tolist() == [0, 1]
    assert torch.equal(state, torch.get_rng_state())
    with pytest.warns(sp.ShiftproofWarning, match="no gradient at 40 of 40"):
        assert attack_curve(saturated, x, y, sizes=[0.8], restarts=0).white_box[0] == 0


def test_a_loss_is_raised_from_random_starts_too():
    x, y = torch.zeros(5, 2), torch.zeros(5)
    curve = attack_curve(saturated, x, y, sizes=[0.7], loss_fn=lambda out, y: out - y)
    assert curve.white_box[0] == pytest.approx(-0.1, abs=1e-6)


def test_a_transferred_attack_is_open_to_the_white_box_attacker():
    def source(z):
        return z.sum(dim=1) - 10

    x, y = torch.zeros(5, 50), torch.zeros(5, dtype=torch.long)
    curve = attack_curve(lambda z: source(z).round(), x, y, sizes=[0.25], source=source, restarts=0)
    assert curve.white_box[0] == curve.transferred[0] == 1


def test_a_gradient_whose_square_underflows_still_leads():
    x, y = torch.zeros(5, 4), torch.zeros(5, dtype=torch.long)
    options = {"sizes": [0.49, 0.51], "norm": "l2", "restarts": 0}
    curve = attack_curve(lambda z: 1e-30 * (z.sum(dim=1) - 1), x, y, **options)
    assert curve.white_box.tolist() == [0, 1]


def test_each_example_keeps_to_its_own_bounds():
    x, y = torch.zeros(4, 1), torch.tensor([1, 0, 0, 0])
    bounds = 0, torch.tensor([[2.0], [0.5], [2.0], [0.5]])
    assert attack_curve(lambda z: z - 1, x, y, sizes=[3], bounds=bounds).white_box[0] == 0.5


def test_half_precision_inputs_move_as_far_as_their_grid_allows():
    # Between 0.5 and 1, bfloat16 has steps of 1/256. A size of 2.7 steps allows two.
    x = (0.55 + 0.4 * torch.rand(200, 40)).bfloat16()
    signs = torch.tensor([1.0, -1.0]).repeat(20)

    def model(z):
        assert z.dtype == torch.bfloat16
        return z.float() @ signs + 1e-3

    y = (model(x) > 0).long()
    expected = (model(x).abs() < 40 * 2 / 256).double().mean()
    assert attack_curve(model, x, y, sizes=[2.7 / 256]).white_box[0] == expected > 0.1
    for method in PGD(2.7 / 256, steps=15), ARKS(9, size=2.7 / 256, cost="chebyshev"):
        assert ((method.perturb(model, x, y) - x).abs() == 2 / 256).all()


@pytest.mark.parametrize(
    "option", [{"sizes": [-1]}, {"restarts": -1}, {"norm": "l1"}, {"step_size": 0}], ids=str
)
def test_a_bad_option_is_named(option):
    x, y = torch.zeros(2, 1), torch.zeros(2, dtype=torch.long)
    with pytest.raises(sp.InputError, match=next(iter(option))):
        attack_curve(nn.Linear(1, 2), x, y, **{"sizes": [1]} | option)
