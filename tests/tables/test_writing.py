"""Output stays text, and a failed write leaves the earlier file whole."""

import errno
import signal
import subprocess
import sys

import polars as pl
import pytest

import shiftproof as sp
from shiftproof._atomic import atomic_write
from shiftproof._tables.writing import write_table

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture
def earlier(tmp_path):
    (path := tmp_path / "out.csv").write_text("prediction")
    return path


def test_formulas_become_text_and_numbers_stay(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-1+A1", "\t=A1", "-1", "+2.5e3", "<=50K", "-"]
    write_table([pl.DataFrame({"=label": cells, "n": -1})], tmp_path / "out.csv")
    expected = [f"'{cell}" for cell in cells[:4]] + cells[4:]
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == ["'=label,n", *(f"{cell},-1" for cell in expected)]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.CSV.gz", "a.jsonl", "a.parquet"])
def test_batches_make_one_table(tmp_path, name):
    frame = pl.DataFrame({"id": ["007", "a,b", "é"], "prediction": [0.1, 1 / 3, -2e-30]})
    assert write_table([frame[:1], frame[1:]], tmp_path / name) == 3
    assert sp.read_table(tmp_path / name).equals(frame)


def test_an_interruption_leaves_the_earlier_file_and_nothing_else(earlier):
    def batches():
        yield pl.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_table(batches(), earlier)
    assert [file.read_text() for file in earlier.parent.iterdir()] == ["prediction"]


def test_a_full_disk_is_named_and_leaves_the_earlier_file(earlier, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"No space.*out\.csv"):
        write_table([pl.DataFrame({"a": [1]})], earlier)
    assert [file.read_text() for file in earlier.parent.iterdir()] == ["prediction"]


@posix
def test_a_kill_leaves_the_earlier_file(earlier):
    script = (
        "import os, sys\nfrom shiftproof._atomic import atomic_write\n"
        "with atomic_write(sys.argv[1]) as stream:\n"
        "    stream.write(b'half'); stream.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, earlier]).returncode == -signal.SIGKILL
    assert earlier.read_text() == "prediction"


@posix
def test_links_and_permissions_survive(earlier):
    earlier.chmod(0o600)
    (link := earlier.with_name("link")).symlink_to(earlier)
    with atomic_write(link) as stream:
        stream.write(b"new")
    assert (link.is_symlink(), earlier.read_text()) == (True, "new")
    assert earlier.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["a.parquet", "a.pq", "a.PARQ"])
def test_every_name_that_is_read_as_parquet_is_written_so(tmp_path, name):
    frame = pl.DataFrame({"prediction": [0.1, 0.2]})
    write_table([frame], tmp_path / name)
    assert pl.read_parquet(tmp_path / name).equals(frame)


def test_one_line_of_text_is_not_replaced(tmp_path):
    (path := tmp_path / "note.txt").write_text("prediction is due Friday\n")
    with pytest.raises(sp.InputError, match="would be lost"):
        write_table([pl.DataFrame({"prediction": [1]})], path)
    assert path.read_text() == "prediction is due Friday\n"
