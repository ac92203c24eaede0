"""Two gloo ranks on loopback against one process. Run as a script, this file is one rank."""

import os
import socket
import subprocess
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional

from shiftproof.torch import ARKS, KernelDRO, RobustLoss


def train(rows, wrap):
    """Each method's values and gradients over three steps, on some rows of fixed batches."""
    torch.manual_seed(0)
    x, y = torch.randn(3, 12, 4), torch.randint(3, (3, 12))
    groups = torch.tensor([0] * 8 + [1] * 3 + [2])  # the first rank sees one group only
    network = nn.Linear(4, 3)
    model, results = wrap(network), {}
    grouped, by_row = RobustLoss("kl:0.5", group_counts=[6, 3, 1]), RobustLoss("chi2:0.5")
    kernel, arks = KernelDRO(0.1, sample=x[0], noise=0, copies=1), ARKS(0.5, reduction="none")

    def losses(a, b):
        return functional.cross_entropy(model(a), b, reduction="none")

    methods = {
        "groups": lambda a, b: grouped(losses(a, b), groups[rows]),
        "rows": lambda a, b: by_row(losses(a, b)),
        "kernel": lambda a, b: kernel(model, a, b),
        "arks": lambda a, b: by_row(arks(model, a, b)),
    }
    for name, method in methods.items():
        for step in range(3):
            network.zero_grad()
            value = method(x[step, rows], y[step, rows])
            value.backward()
            results[name, step] = value.detach(), network.weight.grad.clone()
    return results


def test_two_ranks_give_the_one_process_value_and_gradient(tmp_path):
    if not dist.is_available():
        pytest.skip("this PyTorch has no distributed support")
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback}
    ranks = [
        subprocess.Popen([sys.executable, __file__, rank, tmp_path], env=environment)
        for rank in "01"
    ]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for rank in "01":
        results, halves = torch.load(tmp_path / f"{rank}.pt")
        torch.testing.assert_close(results, train(slice(None), lambda model: model))
        assert halves == 3


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), sys.argv[2]
    dist.init_process_group(
        "gloo", f"file://{folder}/store", timedelta(seconds=120), world_size=2, rank=rank
    )
    results = train([slice(5), slice(5, None)][rank], nn.parallel.DistributedDataParallel)
    losses, groups = torch.tensor([[1.0, 1], [1, 5]]), torch.tensor([[0, 0], [0, 1]])
    halves = RobustLoss("kl:0", group_counts=[1, 1])(losses[rank], groups[rank])
    torch.save((results, halves), f"{folder}/{rank}.pt")
    dist.destroy_process_group()
