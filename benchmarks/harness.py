"""What the benchmarks share: timing beside a peer, resumable runs and published tables."""

import hashlib
import json
import os
import platform
import time
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent


def best_times(candidates, *, repeats=5, clock=time.perf_counter):
    """Seconds of each callable's fastest run. Runs alternate, so drift hits all alike."""
    times = dict.fromkeys(candidates, float("inf"))
    for _ in range(repeats):
        for name, run in candidates.items():
            start = clock()
            run()
            times[name] = min(times[name], clock() - start)
    return times


@cache
def _runs():
    """Each state of the source has its own folder, so that no table mixes old and new results."""
    sources = sorted((HERE.parent / "src").rglob("*.py"))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    return HERE / "runs" / digest.hexdigest()[:12]


def remembered(benchmark, key, compute, *, peer=False):
    """The JSON result of ``compute()``, kept under ``runs/`` so that a stopped run resumes.

    A ``peer``'s result outlives changes to the source.
    """
    path = (HERE / "runs" / "peers" if peer else _runs()) / benchmark / f"{key}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps(compute()))
        partial.replace(path)
    return json.loads(path.read_text())


def hardware():
    """The processor and core count, in words."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores"


def markdown_table(header, rows):
    """The text of a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def publish(name, header, rows, *, note=""):
    """Print a Markdown table and write it to ``results/``, from where the manual includes it."""
    table = markdown_table(header, rows)
    text = f"{table}\n{note} Measured on {hardware()}.\n".replace("\n ", "\n")
    (HERE / "results" / f"{name}.md").write_text(text)
    print(text)
