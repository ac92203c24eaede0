"""Whatever was released keeps working. Additions are free."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from shiftproof._cli.main import main
from tests.released import facts


def test_released_names_arguments_flags_and_keys_remain():
    released = Path(__file__).with_name("released.txt").read_text().splitlines()
    # --loss takes any text now. The next test tries each loss that it had.
    listed = {fact for fact in released if not fact.startswith("shiftproof audit takes --loss ")}
    assert sorted(listed - facts()) == []


@pytest.mark.parametrize(
    "loss", ["zero_one", "log_loss", "brier", "squared_error", "absolute_error"]
)
def test_released_losses_remain(tmp_path, loss):
    (path := tmp_path / "t.csv").write_text("y,p\n0,0\n1,0\n1,1\n")
    line = ["audit", str(path), "--target", "y", "--prediction", "p", "--loss", loss, "--json"]
    assert json.loads(CliRunner().invoke(main, line).stdout)["loss"] == loss
