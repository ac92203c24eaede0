"""The time of an audit with its interval, beside pandas' mean of the same losses by group.

Usage: python benchmarks/audit_speed.py
"""

import numpy as np
import pandas as pd
from harness import best_times, publish

import shiftproof as sp

ROWS, GROUPS = 10_000_000, 1000


def cases():
    """Each case's name, losses and arguments of the audit."""
    rng = np.random.default_rng(0)
    group = rng.integers(GROUPS, size=ROWS)
    wrong = rng.random(ROWS) < rng.uniform(0.05, 0.35, GROUPS)[group]
    errors, y = wrong.astype(float), rng.integers(2, size=ROWS)
    yield "Ready-made losses", errors, {"losses": errors, "sample_group": group}
    labels = {"y_true": y, "y_pred": y ^ wrong, "sample_group": group}
    yield "Labels, by group", errors, labels | {"by": "group"}
    yield "Labels, by group and class", errors, labels
    y, fitted = rng.normal(size=(2, ROWS))
    values = {"y_true": y, "y_pred": fitted, "sample_group": group, "loss": "squared_error"}
    yield "Squared error", (y - fitted) ** 2, values


def compare(losses, arguments):
    frame = pd.DataFrame({"group": arguments["sample_group"], "loss": losses})

    def audit():
        report = sp.audit(**arguments)
        return report.worst_case_risk, report.interval, report.groups

    return best_times({"pandas": lambda: frame.groupby("group").mean(), "audit": audit})


def main():
    rows = []
    for name, losses, arguments in cases():
        pandas, audit = compare(losses, arguments).values()
        rows.append([name, f"{pandas:.3f}", f"{audit:.3f}", f"{audit / pandas:.2f}"])
    header = ["Input", "pandas (s)", "Audit (s)", "Ratio"]
    publish("audit_speed", header, rows, note="The best of five runs each.")


if __name__ == "__main__":
    main()
