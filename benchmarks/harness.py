"""What the benchmarks share: timing beside a peer, resumable runs and published tables."""

import json
import os
import platform
import time
from pathlib import Path

HERE = Path(__file__).parent


def best_times(candidates, *, repeats=5):
    """Seconds of each callable's fastest run. Runs alternate, so drift hits all alike."""
    times = dict.fromkeys(candidates, float("inf"))
    for _ in range(repeats):
        for name, run in candidates.items():
            start = time.perf_counter()
            run()
            times[name] = min(times[name], time.perf_counter() - start)
    return times


def remembered(benchmark, key, compute):
    """The JSON result of ``compute()``, kept under ``runs/`` so that a stopped run resumes."""
    path = HERE / "runs" / benchmark / f"{key}.json"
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


def publish(name, header, rows, *, note=""):
    """Print a Markdown table and write it to ``results/``, from where the manual includes it."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    text = f"{table}\n{note} Measured on {hardware()}.\n".replace("\n ", "\n")
    (HERE / "results" / f"{name}.md").write_text(text)
    print(text)
