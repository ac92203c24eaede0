import copy
import math
import re
from functools import partial

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from scipy.optimize import brentq
from scipy.special import expit
from torch import nn
from torch.nn import functional

import shiftproof as sp
from shiftproof.torch import ARKS, PGD, WRM, KernelDRO, attack_curve, certify


def squared(outputs, y):
    return (outputs[:, 0] - y) ** 2


def absolute(outputs, y):
    return (outputs[:, 0] - y).abs()


@pytest.fixture
def network():
    """A classifier with batch normalisation and dropout, and a batch in the unit square."""
    torch.manual_seed(0)
    layers = [nn.Linear(6, 16), nn.BatchNorm1d(16), nn.ELU(), nn.Dropout(0.3), nn.Linear(16, 3)]
    model = nn.Sequential(nn.Flatten(), *layers)
    with torch.no_grad():
        model[-1].weight.mul_(8)
    return model.eval(), torch.rand(40, 2, 3), torch.randint(3, (40,))


@pytest.fixture
def line():
    """A linear model with one output, the norm of its weights, and some inputs."""
    torch.manual_seed(0)
    model = nn.Linear(4, 1).double().requires_grad_(False)
    model.weight.mul_(3)
    return model, model.weight.norm().item(), torch.randn(30, 4).double()


def cross_entropy(model, x, y):
    return functional.cross_entropy(model(x), y, reduction="none")


@pytest.mark.parametrize(
    "method",
    [
        ARKS(0.5, bounds=(0, 1), reduction="none"),
        ARKS(50, steps=1, reduction="none"),
        ARKS(2, cost="laplacian", bounds=(0, 1), reduction="none"),
        ARKS(size=0.1, bounds=(0, 1), reduction="none"),
        ARKS(1, size=0.1, cost="chebyshev", bounds=(0, 1), reduction="none"),
        WRM(1, size=0.1, cost="chebyshev", bounds=(0, 1), reduction="none"),
        WRM(1, bounds=(0, 1), reduction="none"),
        PGD(0.1, bounds=(0, 1), reduction="none"),
        PGD(3, norm="l2", step_size=10, reduction="none"),
    ],
)
def test_the_surrogate_is_never_below_the_loss(method, network):
    rise = method(*network) - cross_entropy(*network)
    assert rise.min() > -1e-6
    assert rise.mean() > 0.01


def test_the_surrogate_tends_to_the_loss_as_the_bandwidth_falls(network):
    plain = cross_entropy(*network).mean()
    gaps = [(ARKS(bandwidth)(*network) - plain).item() for bandwidth in (1, 1e-1, 1e-2, 1e-5)]
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[-1] < 1e-4


@pytest.mark.parametrize("bandwidth", [0.05, 2.0, 30.0])
@pytest.mark.parametrize(("loss_fn", "power"), [(squared, 2), (absolute, 1)])
def test_arks_matches_the_closed_form_for_linear_regression(line, loss_fn, power, bandwidth):
    model, a, x = line
    r = torch.logspace(-6, 1, 30).double()
    r[0] = 0  # no gradient here
    t = ((r**2 + 2 * power * a**2 * bandwidth).sqrt() - r) / (2 * a)
    arks = ARKS(bandwidth, steps=60, loss_fn=loss_fn, reduction="none")
    expected = (r + a * t) ** power * torch.exp(-(t**2) / bandwidth)
    torch.testing.assert_close(arks(model, x, model(x)[:, 0] + r), expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize("bandwidth", [0.1, 1.0, 10.0])
def test_arks_matches_the_root_for_logistic_regression(line, bandwidth):
    model, a, x = line
    x, y = 10 * x, torch.arange(30) % 2  # margins up to ±40, where the loss underflows
    expected = []
    for margin in (model(x)[:, 0] * (2 * y - 1)).tolist():

        def slope(t, margin=margin):
            return a * expit(a * t - margin) / np.logaddexp(0, a * t - margin) - 2 * t / bandwidth

        t = brentq(slope, 0, a * bandwidth)
        expected.append(np.logaddexp(0, a * t - margin) * math.exp(-(t**2) / bandwidth))
    found = ARKS(bandwidth, steps=60, reduction="none")(model, x, y)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_the_laplacian_kernel_moves_only_the_heaviest_feature(line):
    model, _, x = line
    a, r, bandwidth = model.weight.abs().max().item(), torch.linspace(0.1, 3, 30).double(), 1.0
    t = (bandwidth - r / a).clamp(min=0)
    arks = ARKS(bandwidth, cost="laplacian", steps=200, loss_fn=absolute, reduction="none")
    expected = (r + a * t) * torch.exp(-t / bandwidth)
    torch.testing.assert_close(arks(model, x, model(x)[:, 0] + r), expected, rtol=1e-4, atol=0)


def test_a_scaled_cost_acts_as_a_smaller_bandwidth(network):
    custom = ARKS(1.0, cost=lambda z, x: 4 * (z - x).square().sum(dim=(1, 2)), steps=40)
    assert custom(*network).item() == pytest.approx(ARKS(0.25, steps=40)(*network).item(), 1e-4)


def test_wrm_and_pgd_match_their_linear_solutions(line):
    model, a, x = line
    r = torch.linspace(0.1, 3, 30).double()
    y, options = model(x)[:, 0] + r, {"loss_fn": squared, "reduction": "none", "steps": 60}
    torch.testing.assert_close(WRM(2 * a**2, **options)(model, x, y), 2 * r**2)
    torch.testing.assert_close(PGD(0.3, norm="l2", **options)(model, x, y), (r + 0.3 * a) ** 2)
    expected = (r + 0.3 * model.weight.abs().sum()) ** 2
    torch.testing.assert_close(PGD(0.3, **options)(model, x, y), expected)


def test_the_gradient_is_that_of_the_supremum():
    torch.manual_seed(0)
    x, y, arks = torch.randn(5, 3).double(), torch.randint(3, (5,)), ARKS(0.5, steps=60)
    weight = torch.randn(3, 3).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda w: arks(lambda z: z @ w, x, y), weight, eps=1e-4)


@pytest.mark.parametrize("kind", [ARKS, WRM, PGD])
def test_the_ascent_leaves_the_model_alone_and_keeps_to_the_bounds(kind, network):
    model, x, y = network
    method = kind(2.0, bounds=(0, torch.ones(2, 1)))
    in_evaluation = method.perturb(model, x, y)
    model.train()[1].eval()
    modes, state = [m.training for m in model.modules()], copy.deepcopy(model.state_dict())
    z = method.perturb(model, x, y)
    assert torch.equal(z, in_evaluation)
    assert (z.min(), z.max()) == (0, 1)
    assert [m.training for m in model.modules()] == modes
    assert all(parameter.grad is None for parameter in model.parameters())
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    method(model, x, y)
    assert model[2].num_batches_tracked == 1


def test_autocast_keeps_the_gradients_of_the_parameters(network):
    model, x, y = network
    with torch.autocast("cpu", torch.bfloat16):
        loss = ARKS(0.5)(model, x, y)
    loss.backward()
    assert loss.item() == pytest.approx(ARKS(0.5)(model, x, y).item(), rel=0.02)
    assert all(parameter.grad.abs().sum() > 0 for parameter in model.parameters())


@pytest.mark.parametrize("device", ["meta", "cuda"])
@pytest.mark.parametrize("kind", [ARKS, WRM, PGD])
def test_training_stays_on_the_device(kind, device, network):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    loss = kind(0.5)(*(part.to(device) for part in network))
    loss.backward()
    assert loss.device.type == device


def test_no_moved_data_breaks_the_certificate(line):
    model, a, x = line
    y = model(x)[:, 0] + torch.randn(30).double()
    costs, outward = [0.01, 0.3, 5.0], (model(x) - y[:, None]).sign() * model.weight / a
    certificates = certify(model, x, y, cost=costs, bandwidth=1.0, loss_fn=squared)
    for cost, certificate in zip(costs, certificates, strict=True):
        # The adversary shares the budget among the rows as well as it can.
        shares = torch.zeros(30).double().requires_grad_()
        optimiser, reached = torch.optim.Adam([shares], lr=0.2), []
        for _ in range(100):
            moved = x + (30 * cost * shares.softmax(0)).sqrt()[:, None] * outward
            log_loss = squared(model(moved), y).log().mean()
            reached.append(log_loss.item())
            optimiser.zero_grad()
            (-log_loss).backward()
            optimiser.step()
        assert max(reached) <= certificate.log_risk
        assert cost != 0.3 or max(reached) > certificate.log_risk - 0.3
        assert certificate.kind == "estimate"


def test_a_lipschitz_constant_gives_a_bound_above_the_estimate(network):
    model, x, y = network
    del model[2]
    estimate = certify(model, x, y, cost=0.01, bandwidth=0.02, batch_size=16)
    bound = certify(model, x, y, cost=0.01, bandwidth=0.02, lipschitz="auto")
    assert (bound.kind, estimate.kind) == ("bound", "estimate")
    attacked = cross_entropy(model, PGD(0.1, norm="l2").perturb(model, x, y), y).mean()
    assert estimate.ordinary_risk < attacked < estimate.risk < bound.risk
    with pytest.raises(sp.InputError, match="too small"):
        certify(model, x, y, cost=0.01, bandwidth=0.02, lipschitz=0.01)


def test_a_ceiling_adds_the_finite_sample_term(network):
    def brier(logits, y):
        return (logits.softmax(1) - functional.one_hot(y, 3)).square().sum(1)

    certificate = certify(*network, cost=0, bandwidth=0.1, loss_fn=brier, loss_ceiling=2)
    assert certificate.margin == pytest.approx(2 * math.sqrt(math.log(20) / 80))
    assert "population" in str(certificate)


def test_the_attack_curve_is_exact_for_a_linear_model(line):
    model, _, x = line
    y, sizes = (model(x)[:, 0] > 0.3).long(), [0, 0.1, 0.4]
    margins = model(x)[:, 0] * (2 * y - 1)
    curve = attack_curve(model, x, y, sizes=sizes, source=lambda z: -model(z), batch_size=7)
    expected = [(margins < size * model.weight.abs().sum()).double().mean() for size in sizes]
    np.testing.assert_allclose(curve.white_box, expected)
    assert curve.transferred[-1] < curve.transferred[0] == curve.clean  # this source only helps
    assert len(curve.plot(Figure().subplots()).lines) == 2
    assert str(curve).split()[:3] == ["size", "white-box", "transferred"]


@pytest.mark.parametrize(("radius", "decision", "risk"), [(0.0, 0.25, 0.0625), (1.5, 0.0, 1.0)])
def test_kernel_dro_spans_plain_and_worst_point_fitting(radius, decision, risk):
    # (θ − ξ)² on the data {0, 0.5}, with all of [−1, 1] possible.
    torch.manual_seed(0)
    x, theta = torch.tensor([[0.0], [0.5]]), torch.tensor([0.6], requires_grad=True)
    options = {"bandwidth": 1, "rank": 100, "step_size": 1, "bounds": (-1, 1)}
    criterion = KernelDRO(radius, sample=x, noise=1.5, copies=16, loss_fn=squared, **options)
    optimiser, path = torch.optim.SGD([theta], lr=0.02), []
    for _ in range(1000):
        optimiser.zero_grad()
        value = criterion(lambda z: z - theta, x, torch.zeros(2))
        value.backward()
        optimiser.step()
        path.append([theta.item(), value.item()])
    np.testing.assert_allclose(np.mean(path[-300:], axis=0), [decision, risk], atol=0.03)


def test_kernel_dro_resumes_from_its_state(network):
    first, second = (KernelDRO(0.1, sample=network[1], noise=0) for _ in range(2))
    values = [first(*network) for _ in range(3)]
    second.load_state_dict(first.state_dict())
    assert values[0] != first(*network) == second(*network)
    assert first.eval()(*network) == first(*network)


def test_kernel_dro_draws_its_copies_from_an_augmentation_and_compares_features():
    # Mirrored, the data {0.5} reach −0.5. The kernel sees only |x|, so it cannot tell them apart,
    # and even at radius 0 the majorant must cover both.
    x = torch.full((2, 1), 0.5)
    options = {"bandwidth": 0.1, "rank": 50, "step_size": 1, "loss_fn": squared, "copies": 1}
    values = []
    for embed in (None, torch.abs):
        criterion = KernelDRO(0, sample=x, augment=torch.neg, embed=embed, **options)
        path = [criterion(lambda z: z - 0.5, x, torch.zeros(2)).item() for _ in range(300)]
        values.append(np.mean(path[-100:]))
    np.testing.assert_allclose(values, [0, 1], atol=0.1)


def test_a_controlled_lipschitz_constant_gives_a_certificate_that_says_something():
    torch.manual_seed(0)
    y = torch.arange(20) % 2
    x = (6.0 * y[:, None] - 3).repeat(1, 2)
    layer = nn.Linear(2, 2, bias=False)
    layer.load_state_dict({"weight": torch.tensor([[-50.0, -50], [50, 50]])})
    model = nn.Sequential(nn.utils.parametrizations.spectral_norm(layer))
    bound = certify(model, x, y, cost=1, bandwidth=2**0.5, lipschitz="auto")
    # Λ = √2, and at this bandwidth the bound is the loss times exp(Λ·√cost).
    assert bound.risk == pytest.approx(math.log1p(math.exp(-6)) * math.exp(2**0.5), rel=1e-4)
    assert bound.trivial_risk == pytest.approx(math.log(2))
    assert not bound.vacuous
    assert "vacuous" not in str(bound)


@pytest.mark.parametrize(("cost", "bandwidth"), [(1, 0.01), (1, 100), (100, 1)])
def test_a_vacuous_certificate_names_settings_that_mend_it(cost, bandwidth):
    y = torch.arange(20) % 2
    model = nn.Linear(1, 1, bias=False)
    model.load_state_dict({"weight": torch.ones(1, 1)})
    bound = partial(certify, model, 8.0 * y[:, None] - 4, y, lipschitz=1, steps=1)
    text = str(bound(cost=cost, bandwidth=bandwidth))
    assert text.startswith("This certificate is vacuous")
    smaller = re.search(r"cost below ([\d.]+)", text)
    better = float(re.search(r"bandwidth near (\d+(\.\d+)?)", text)[1])
    assert bool(smaller) == (cost == 100)
    assert not bound(cost=0.9 * float(smaller[1]) if smaller else cost, bandwidth=better).vacuous


def test_a_model_that_is_worse_than_a_constant_is_told_so(line):
    model, _, x = line
    y = -model(x)[:, 0]
    certificate = certify(model, x, y, cost=0, bandwidth=0.1, loss_fn=squared, steps=1)
    assert certificate.trivial_risk == pytest.approx((y + y.mean()).square().mean().item())
    assert "improve it first" in str(certificate)


@pytest.mark.parametrize(
    ("method", "name"), [(ARKS, "bandwidth"), (WRM, "penalty"), (PGD, "radius")]
)
def test_the_strength_can_follow_a_schedule(method, name, network):
    criterion = method(0.01)
    setattr(criterion, name, 0.5)
    assert criterion(*network) == method(0.5)(*network)
    assert f"{name}=0.5" in repr(criterion)


def test_a_bound_may_be_open_at_one_end(network):
    moved = PGD(1, bounds=(0, None)).perturb(*network)
    assert moved.min() == 0
    assert moved.max() > 1


def test_costs_may_be_a_tensor(network):
    certificates = certify(*network, cost=torch.tensor([0.25, 0.5]), bandwidth=1, steps=1)
    assert [each.cost for each in certificates] == [0.25, 0.5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, x, y: ARKS(0), "bandwidth"),
        (lambda m, x, y: ARKS(1, bounds=(1, 0)), "bounds"),
        (lambda m, x, y: ARKS(1, bounds=(0, 1))(m, x - 1, y), "outside bounds"),
        (lambda m, x, y: ARKS(1)(m, x, y.float()), "loss_fn"),
        (lambda m, x, y: ARKS(1)(m, x.byte(), y), "floats"),
        (lambda m, x, y: ARKS(1, loss_fn=functional.cross_entropy)(m, x, y), "reduction='none'"),
        (lambda m, x, y: ARKS(1, loss_fn=lambda o, t: (o[:, :1] - t) ** 2)(m, x, y), "broadcast"),
        (lambda m, x, y: ARKS(1, loss_fn=lambda o, t: o[:, 0] - 50)(m, x, y), "never negative"),
        (lambda m, x, y: ARKS(1, cost=lambda z, x: z - x)(m, x, y), "per example"),
        (lambda m, x, y: certify(m, x, y, cost=1, bandwidth=1, lipschitz="auto"), "BatchNorm1d"),
        (lambda m, x, y: attack_curve(m, x, y[1:], sizes=[1]), "one target"),
        (lambda m, x, y: KernelDRO(1, sample=x[:, 0], noise=1)(m, x, y), "features"),
        (lambda m, x, y: KernelDRO(1, sample=x.numpy(), noise=1), "sample has type ndarray"),
        (lambda m, x, y: KernelDRO(1, sample=x, noise=1)(m, x, y[1:]), "one target"),
        (lambda m, x, y: KernelDRO(1, sample=x), "noise= or augment="),
        (lambda m, x, y: KernelDRO(1, sample=x, augment=lambda z: z[0])(m, x, y), "like x"),
        (lambda m, x, y: ARKS(1)(m, x.numpy(), y), "x has type ndarray"),
        (lambda m, x, y: certify(m, x, y.numpy(), cost=1, bandwidth=1), "y has type ndarray"),
        (lambda m, x, y: PGD(1)(m, x, y + 1), "scores 3 classes"),
        (lambda m, x, y: WRM(1, loss_fn="mse")(m, x, y), "MSELoss"),
        (lambda m, x, y: ARKS(1)(lambda z: {"logits": m(z)}, x, y), "returned a dict"),
        (lambda m, x, y: ARKS(1, bounds=(torch.zeros(2), 1))(m, x, y), "broadcast"),
    ],
)
def test_bad_input_is_named(call, message, network):
    with pytest.raises(sp.InputError, match=message):
        call(*network)
