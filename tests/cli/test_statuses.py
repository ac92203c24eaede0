"""Only a gate gives status 1, and no ending leaves a partial file."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import shiftproof as sp
from shiftproof._cli.main import main

pytestmark = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")
COMMAND = f"{sys.executable} -m shiftproof"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pl.DataFrame({"x": np.linspace(0, 1, 500)})
    table.write_csv("t.csv")
    sp.save(sp.RobustRegressor("kl:0").fit(table, table["x"]), "m")


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    "line",
    [
        "{} --help > /dev/full 2>&1",
        "{} fit --no-such-flag 2> /dev/full",
        "{} --help >&-",
        "ulimit -f 4; {} predict m t.csv > out.csv",
    ],
)
def test_output_that_cannot_be_written_gives_status_2(line, unbuffered):
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(line.format(COMMAND), shell=True, env=environment, capture_output=True)
    assert done.returncode == 2, done.stderr


def test_a_full_disk_leaves_no_parquet_file():
    line = f"ulimit -f 2; {COMMAND} predict m t.csv -o out.parquet"
    done = subprocess.run(line, shell=True, capture_output=True)
    assert (done.returncode, sorted(map(str, Path().iterdir()))) == (2, ["m", "t.csv"]), done.stderr


@pytest.mark.parametrize("debug", ["", "1"])
def test_a_panic_is_a_fault(monkeypatch, debug):
    def panic(*_, **__):
        raise pl.exceptions.PanicException("in a library")

    monkeypatch.setattr(pl.DataFrame, "write_csv", panic)
    result = CliRunner().invoke(main, ["predict", "m", "t.csv"], env={"SHIFTPROOF_DEBUG": debug})
    assert (result.exit_code, "Traceback" in result.stderr) == (3, bool(debug))


def test_a_hang_up_leaves_no_partial_file():
    with subprocess.Popen(
        [sys.executable, "-m", "shiftproof", "predict", "m", "-", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        while not any(Path().glob(".*.partial")) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGHUP)
        assert process.wait() == 128 + signal.SIGHUP
    assert sorted(map(str, Path().iterdir())) == ["m", "t.csv"]
