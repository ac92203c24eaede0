import copy
import subprocess
import sys

import array_api_compat.torch as xp
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import shiftproof as sp
from shiftproof.torch import RobustLoss

SHIFTS = ["kl:0.5", "chi2:0.5", "hellinger:0.1", "reverse-kl:0.5", "tv:0.2", "cvar:0.2", "worst"]
SHIFTS += ["extremile:2.5", "esrm:2", "spectral:0,1,3"]
NEYMAN = sp.FDivergence(0.1, f=lambda t: (t - 1) ** 2 / t)
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def batch(seed, size=32, n_groups=3):
    generator = torch.Generator().manual_seed(seed)
    losses = torch.rand(size, generator=generator, dtype=torch.float64)
    return losses.requires_grad_(), torch.arange(size) % n_groups


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shift", [*SHIFTS, NEYMAN], ids=str)
def test_rows_match_numpy_in_value_and_gradient(shift, device):
    losses, _ = batch(0)
    weights = torch.arange(32.0) % 4
    value = RobustLoss(shift)(losses.to(device), sample_weight=weights.to(device))
    value.backward()
    case = sp.as_shift(shift).worst_case(losses.detach().numpy(), weights.numpy())
    assert value.item() == pytest.approx(case.risk, rel=1e-6)
    np.testing.assert_allclose(losses.grad, case.probabilities, atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shift", SHIFTS)
def test_groups_match_numpy_at_first_and_in_evaluation(shift, device):
    criterion = RobustLoss(shift, group_counts=[70, 20, 10])
    for seed in (0, 1):
        losses, groups = batch(seed)
        means = [losses[groups == g].mean().item() for g in range(3)]
        expected = sp.as_shift(shift).worst_case(means, [70, 20, 10]).risk
        assert criterion(losses.to(device), groups).item() == pytest.approx(expected, rel=1e-6)
        criterion.eval()
    assert criterion.steps == 1


@pytest.mark.parametrize("shift", SHIFTS)
def test_the_device_path_agrees_with_numpy_in_single_precision(shift):
    losses, p = batch(2)[0].detach().float(), torch.full((32,), 1 / 32)
    mix = sp.as_shift(shift).worst_mix(xp, losses, p)
    np.testing.assert_allclose(mix, sp.as_shift(shift).worst_case(losses).probabilities, atol=1e-4)


@pytest.mark.parametrize("shift", SHIFTS)
def test_no_value_is_read_back_from_the_device(shift):
    # Tensors on the meta device have no values, so any round trip raises.
    losses = torch.empty(8, device="meta", requires_grad=True)
    groups = torch.empty(8, dtype=torch.int64, device="meta")
    for value in (
        RobustLoss(shift)(losses),
        RobustLoss(shift, group_counts=[1, 2])(losses, groups),
    ):
        value.backward()
        assert value.is_meta


def test_the_mix_is_that_of_the_training_set_not_of_the_batch():
    criterion = RobustLoss("kl:0", group_counts=[0.5, 0.5])
    assert criterion(torch.tensor([1.0, 1, 1, 5]), torch.tensor([0, 0, 0, 1])) == 3


def test_absent_groups_keep_their_running_loss():
    criterion = RobustLoss("kl:0", group_counts=[1, 1, 2])
    assert criterion(torch.tensor([2.0, 6.0]), torch.tensor([0, 1])) == 4  # the third is average
    criterion(torch.tensor([1.0]), torch.tensor([2]))
    assert criterion(torch.tensor([1.0]), torch.tensor([2])) == 2.5
    assert criterion.group_losses.tolist() == [2, 6, 1]


def test_a_group_that_batches_often_miss_gets_its_full_weight():
    criterion, pull = RobustLoss("kl:0", group_counts=[1, 1]), torch.zeros(2)
    for step in range(200):
        groups = torch.tensor([0, 0, int(step % 10 == 9)])
        losses = torch.ones(3, requires_grad=True)
        criterion(losses, groups).backward()
        pull.index_add_(0, groups, losses.grad / 200)
    np.testing.assert_allclose(pull, [0.5, 0.5], rtol=1e-5)


@pytest.mark.parametrize("shift", SHIFTS)
@pytest.mark.parametrize("values", [[1e4, 1], [0, 0], [-3, -1], [2, 2]], ids=str)
def test_extreme_losses_give_finite_values_and_gradients(shift, values):
    criterion = RobustLoss(shift, group_counts=[9, 1])
    for dtype in (torch.float32, torch.bfloat16):
        losses = torch.tensor(values, dtype=dtype, requires_grad=True)
        value = criterion(losses, torch.tensor([0, 1]))
        value.backward()
        assert losses.min() - 1e-3 <= value <= losses.max().float() + 1e-3
        assert losses.grad.float().sum().item() == pytest.approx(1, abs=0.01)


def test_an_overflow_shows_in_the_value_and_spares_the_state():
    criterion, groups = RobustLoss("kl:0.5", group_counts=[1, 1]), torch.tensor([0, 1])
    criterion(torch.tensor([1.0, 2.0]), groups)
    assert not criterion(torch.tensor([torch.inf, 2.0]), groups).isfinite()
    assert criterion(torch.tensor([1.0, 2.0]), groups).isfinite()
    assert not RobustLoss("kl:0.5")(torch.tensor([torch.nan, 2.0])).isfinite()


@pytest.mark.parametrize("shift", ["worst", "kl:0.5", "cvar:0.2"])
def test_the_adversary_settles_at_a_tie(shift):
    # (θ − 1)² and 4(θ + 1)² tie at θ = −1/3, where the mix (2/3, 1/3) cancels their gradients.
    theta, mixes = torch.zeros((), requires_grad=True), []
    criterion = RobustLoss(shift, group_counts=[1, 1])
    optimiser = torch.optim.SGD([theta], lr=0.05)
    for _ in range(600):
        optimiser.zero_grad()
        losses = torch.stack([(theta - 1) ** 2, 4 * (theta + 1) ** 2])
        criterion(losses, torch.tensor([0, 1])).backward()
        optimiser.step()
        mixes.append(criterion.worst_case_probabilities[0].item())
    assert theta.item() == pytest.approx(-1 / 3, abs=0.01)
    np.testing.assert_allclose(mixes[-50:], 2 / 3, atol=0.01)


@pytest.mark.parametrize(("shift", "balanced"), [("kl:0.5", True), ("worst", False)])
def test_mini_batches_come_within_one_percent_of_the_exact_solver(shift, balanced):
    rng = np.random.default_rng(0)
    group = rng.choice(4, 2000, p=[0.7, 0.2, 0.08, 0.02])
    y, alpha = group % 2, 0.01
    X = rng.normal(size=(2000, 5)) + rng.normal(size=(4, 5))[group] * 0.7
    exact = sp.RobustClassifier(shift=shift, by="group", alpha=alpha).fit(X, y, sample_group=group)

    torch.manual_seed(0)
    X, y, group = torch.tensor(X).float(), torch.tensor(y).float(), torch.tensor(group)
    counts, model, steps = torch.bincount(group), nn.Linear(5, 1), 1500
    criterion = RobustLoss(shift, group_counts=counts)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.2)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.01, steps)

    def objective(rows):
        logits = model(X[rows])[:, 0]
        losses = functional.binary_cross_entropy_with_logits(logits, y[rows], reduction="none")
        return criterion(losses, group[rows]) + alpha / 2 * model.weight.square().sum()

    def draw(rows, size):
        """``size`` of the rows for each step, in shuffled passes."""
        passes = [rows[torch.randperm(len(rows))] for _ in range(1 + steps * size // len(rows))]
        return torch.cat(passes)[: steps * size].reshape(steps, size)

    # Plainly drawn, every third batch misses the rarest group.
    pools = [torch.where(group == g)[0] for g in range(4)] if balanced else [torch.arange(2000)]
    for rows in torch.hstack([draw(pool, 48 // len(pools)) for pool in pools]):
        optimiser.zero_grad()
        objective(rows).backward()
        optimiser.step()
        schedule.step()
    criterion.eval()
    assert 0.9999 < objective(slice(None)).item() / exact.objective_ < 1.01


def test_rows_of_unknown_group_carry_the_part_of_the_worst_mix_that_is_ordinary():
    # The worst mix (0.5, 0.5) holds 2/3 of the observed (0.75, 0.25). Half of the rows are unknown.
    losses = torch.tensor([1.0, 5.0, 1.0, 3.0], requires_grad=True)
    value = RobustLoss("tv:0.25", group_counts=[3, 1])(losses, torch.tensor([0, 1, -1, -1]))
    value.backward()
    assert value.item() == pytest.approx(3)  # the unknown rows' mean is that of the observed mix
    np.testing.assert_allclose(losses.grad, [1 / 4, 5 / 12, 1 / 6, 1 / 6], rtol=1e-6)


def test_a_first_batch_without_known_groups_gives_its_mean():
    criterion = RobustLoss("worst", group_counts=[3, 1])
    assert criterion(torch.tensor([1.0, 3.0]), torch.tensor([-1, -1])).item() == pytest.approx(2)
    assert criterion.group_losses.isnan().all()


def test_a_checkpoint_resumes_the_same_run():
    first, second = (RobustLoss("kl:0.5", group_counts=[5, 3, 2]) for _ in range(2))
    for seed in range(5):
        first(*batch(seed))
    assert first(*batch(5)) != copy.deepcopy(second)(*batch(5))
    second.load_state_dict(first.state_dict())
    assert all(first(*batch(seed)) == second(*batch(seed)) for seed in range(6, 9))


def test_autocast_and_accumulation_add_up_the_steps_gradients():
    torch.manual_seed(0)
    model, x, groups = nn.Linear(4, 3), torch.randn(2, 12, 4), torch.arange(12) % 3
    gradients = []
    for accumulate in (True, False):
        criterion, values = RobustLoss("kl:0.5", group_counts=[5, 3, 2]), []
        model.zero_grad()
        for piece in x:
            with torch.autocast("cpu", torch.bfloat16, enabled=accumulate):
                losses = functional.cross_entropy(model(piece), groups, reduction="none")
                values.append(criterion(losses, groups))
            if accumulate:
                values[-1].backward()
        if not accumulate:
            sum(values).backward()
        gradients.append(model.weight.grad.clone())
    torch.testing.assert_close(*gradients, atol=0.03, rtol=0)


@pytest.mark.parametrize(
    ("shift", "counts"), [("kl:0.5", [5, 3, 2]), ("cvar:0.3", None), (NEYMAN, [5, 3, 2])], ids=str
)
def test_compiling_changes_nothing(shift, counts):
    torch.compiler.reset()
    eager, other = (RobustLoss(shift, group_counts=counts) for _ in range(2))
    compiled = torch.compile(other, backend="aot_eager", fullgraph=shift is not NEYMAN)
    for seed in range(14):  # past the starting steps
        (a, groups), (b, _) = batch(seed), batch(seed)
        values = eager(a, counts and groups), compiled(b, counts and groups)
        sum(values).backward()
        torch.testing.assert_close(*values)
        torch.testing.assert_close(a.grad, b.grad)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RobustLoss("mmd:0.1"), "KernelDRO"),
        (lambda: RobustLoss(group_counts=3), "size of each group"),
        (lambda: RobustLoss(group_counts=[1, -1]), "not negative"),
        (lambda: RobustLoss()(torch.tensor(1.0)), "reduction='none'"),
        (lambda: RobustLoss()(*batch(0)), "go together"),
        (lambda: RobustLoss(group_counts=[1, 1, 1])(batch(0)[0]), "go together"),
        (lambda: RobustLoss(group_counts=[1, 1])(*batch(0)), "from 0 to 1"),
        (lambda: RobustLoss(group_counts=[1, 1])(torch.ones(3), torch.ones(2).long()), "shape"),
        (lambda: RobustLoss(group_counts=[1, 1, 1]).half()(*batch(0)), "float32"),
        (lambda: RobustLoss()(np.ones(3)), "Pass a tensor"),
        (lambda: RobustLoss()(torch.ones(1), sample_weight=torch.tensor([torch.nan])), "NaN"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sp.InputError, match=message):
        call()


def test_without_pytorch_the_install_command_is_named():
    code = """if True:
        import sys
        sys.modules["torch"] = None
        import shiftproof
        import shiftproof.torch
    """
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[torch]"' in result.stderr.splitlines()[-1]


def test_a_fully_masked_batch_has_no_gradient():
    losses = torch.rand(5, requires_grad=True)
    value = RobustLoss("kl:0.5")(losses, sample_weight=torch.zeros(5))
    value.backward()
    assert value == 0
    assert not losses.grad.any()


def test_the_shift_can_follow_a_schedule():
    criterion = RobustLoss("kl:0")
    criterion.shift = "worst"
    assert criterion(torch.tensor([1.0, 3.0])) == 3
