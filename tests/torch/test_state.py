"""Results do not depend on the modes, hooks and precisions that surround a call."""

import copy
import threading

import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from torch.utils._python_dispatch import TorchDispatchMode

import shiftproof as sp
from shiftproof.torch import ARKS, PGD, WRM, KernelDRO, RobustLoss, attack_curve, certify

BOUND = {"cost": 0.01, "bandwidth": 0.5, "lipschitz": "auto", "steps": 2}


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return torch.rand(8, 4), torch.arange(8) % 2


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "rewrite",
    [lambda m: prune.l1_unstructured(m, "weight", 0.25), nn.utils.weight_norm],
)
def test_the_bound_uses_the_weights_of_the_next_pass(batch, rewrite):
    hooked, plain = nn.Linear(4, 2), nn.Linear(4, 2)
    rewrite(hooked)
    with torch.no_grad():
        for parameter in hooked.parameters():
            parameter.mul_(1.5)
    risk = certify(nn.Sequential(hooked, nn.ReLU(inplace=True)), *batch, **BOUND).risk
    hooked(batch[0])
    plain.load_state_dict({"weight": hooked.weight, "bias": hooked.bias})
    assert risk == pytest.approx(certify(nn.Sequential(plain, nn.ReLU()), *batch, **BOUND).risk)


@pytest.mark.parametrize("where", ["layer", "input", "model"])
def test_a_hook_that_changes_values_gets_no_bound(batch, where):
    model = nn.Sequential(nn.Linear(4, 2))
    if where == "input":
        model[0].register_forward_pre_hook(lambda _, inputs: 2 * inputs[0])
    else:
        (model if where == "model" else model[0]).register_forward_hook(lambda *a: 2 * a[2])
    with pytest.raises(sp.InputError, match="hook"):
        certify(model, *batch, **BOUND)


def test_a_certificate_ignores_autocast(batch):
    model = nn.Linear(4, 2)
    expected = certify(model, *batch, **BOUND).risk
    with torch.autocast("cpu", torch.bfloat16):
        assert certify(model, *batch, **BOUND).risk == pytest.approx(expected, rel=1e-6)


class Merging(nn.Linear):
    merged = False

    def train(self, mode=True):
        self.merged = not mode
        return super().train(mode)


def test_each_layer_is_switched_back_by_its_own_method(batch):
    model = nn.Sequential(Merging(4, 4), Merging(4, 2).eval())
    attack_curve(model, *batch, sizes=[0.1], steps=1)
    assert [(layer.training, layer.merged) for layer in model] == [(True, False), (False, True)]


@pytest.mark.parametrize(
    "wrap",
    [lambda m: m.forward, lambda m: lambda z: m(2 * z), lambda m: lambda z: m[2](z) + 0 * m(z)],
    ids=["method", "lambda", "child first"],
)
def test_a_model_behind_a_function_is_frozen_too(batch, wrap):
    last = nn.Sequential(nn.Dropout(), nn.Linear(4, 2)).eval()
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), last)
    modes = [layer.training for layer in model.modules()]
    state = copy.deepcopy(model.state_dict())
    attack_curve(wrap(model), *batch, sizes=[0.1], source=wrap(model), steps=1, restarts=1)
    certify(wrap(model), *batch, cost=0.1, bandwidth=0.1, steps=1)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert [layer.training for layer in model.modules()] == modes
    ARKS(0.1)(wrap(model), *batch)
    assert model[1].num_batches_tracked == 1


def test_a_model_that_trains_in_another_thread_is_left_alone(batch):
    other = nn.BatchNorm1d(4)

    def model(z):
        thread = threading.Thread(target=other, args=[batch[0]])
        thread.start()
        thread.join()
        return z[:, :2]

    PGD(0.1, steps=0).perturb(model, *batch)
    assert other.num_batches_tracked == 1


class Recurrent(nn.Module):
    """It refuses on any device what cuDNN refuses: a gradient in evaluation mode."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(1, 2, num_layers=2, dropout=0.5, batch_first=True)

    def forward(self, x):
        outputs, _ = self.lstm(x[..., None])
        assert self.lstm.training or not (x.requires_grad and torch.backends.cudnn.enabled)
        return outputs[:, -1]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_recurrent_network_is_searched_without_cudnn(batch, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    model, x, y = (part.to(device) for part in (Recurrent(), *batch))
    ARKS(0.1, steps=1)(model, x, y).backward()
    attack_curve(lambda z: model(z), x, y, sizes=[0.1], steps=1, restarts=1)
    assert torch.backends.cudnn.enabled


class SinglePrecisionDevice(TorchDispatchMode):
    """Makes the meta device refuse float64, as Apple's mps does."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        assert not (torch.is_tensor(result) and result.is_meta and result.dtype == torch.float64)
        return result


@pytest.mark.parametrize("counts", [None, [3, 5]])
@pytest.mark.parametrize("shift", ["kl:0.5", "chi2:0.5", "cvar:0.5"])
def test_no_float64_reaches_the_device(batch, shift, counts):
    model, x, y = (part.to("meta") for part in (nn.Linear(4, 2), *batch))
    criterion = RobustLoss(shift, group_counts=counts)
    with SinglePrecisionDevice():
        with torch.device("meta"):
            PGD(0.1, bounds=(0, 1))
        losses = ARKS(size=0.1, steps=1, reduction="none")(model, x, y)
        criterion(losses, None if counts is None else y).backward()


@pytest.mark.parametrize("kind", [PGD, ARKS])
def test_float16_does_not_hide_the_gradient_of_a_sure_model(kind):
    model = nn.Linear(4, 2, bias=False)
    model.load_state_dict({"weight": torch.tensor([[-5.0] * 4, [5.0] * 4])})
    x, y = torch.full((4, 4), 0.5), torch.ones(4, dtype=torch.long)
    attack = kind(0.6, loss_fn=lambda out, y: nn.functional.softplus(out[:, 0] - out[:, 1]))
    expected = attack.perturb(model, x, y)
    with torch.autocast("cpu", torch.float16):
        torch.testing.assert_close(attack.perturb(model, x, y), expected)
    assert (expected < x).all()


@pytest.mark.parametrize("kind", [PGD, ARKS, WRM])
def test_validation_may_run_in_inference_mode(batch, kind):
    model, method = nn.Linear(4, 2), kind(0.3, bounds=(0, 1))
    with torch.inference_mode():
        validated = method(model, *(each.clone() for each in batch))
    trained = method(model, *batch)
    trained.backward()
    assert validated.item() == pytest.approx(trained.item())


def test_bounds_are_rounded_for_each_precision_alone(batch):
    attack, x = PGD(0.5, bounds=(0, 0.3)), torch.full((8, 4), 0.25)
    attack.perturb(nn.Linear(4, 2).bfloat16(), x.bfloat16(), batch[1])
    assert attack.perturb(nn.Linear(4, 2), x, batch[1]).max().item() == pytest.approx(0.3)


def test_state_that_moved_in_inference_mode_still_trains():
    losses, groups = torch.ones(2, device="meta"), torch.tensor([0, 1], device="meta")
    criterion = RobustLoss(group_counts=[5, 5])
    with torch.inference_mode():
        criterion.eval()(losses, groups)
    criterion.train()(losses.requires_grad_(), groups).backward()
    assert not any(buffer.is_inference() for buffer in criterion.buffers())


def test_kernel_dro_trains_after_inference_mode(batch):
    model, method = nn.Linear(4, 2), KernelDRO(0.1, sample=batch[0], noise=0.1, bounds=(0, 1))
    with torch.inference_mode():
        method.eval()(model, *batch)
    method.train()(model, *batch).backward()
    assert method.steps == 1


@pytest.mark.parametrize("family", ["kl", "cvar"])
@pytest.mark.parametrize("counts", [None, [3, 5]])
def test_a_schedule_of_radii_compiles_once(family, counts):
    graphs = []

    def counting(graph, _):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    criterion = RobustLoss(group_counts=counts).eval()
    inputs = torch.arange(8.0), None if counts is None else torch.arange(8) % 2
    compiled = torch.compile(criterion, backend=counting, fullgraph=True)
    for radius in (0.1, 0.2, 1 / 3):
        criterion.shift = f"{family}:{radius}"
        assert compiled(*inputs).item() == pytest.approx(copy.copy(criterion)(*inputs).item())
    assert len(graphs) == 1
