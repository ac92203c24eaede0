"""How often the audit's 95% interval holds the true worst case, and how wide it is.

Usage: python benchmarks/audit_coverage.py
"""

import itertools
import warnings
import zlib

import numpy as np
from harness import publish, remembered

import shiftproof as sp

SHIFTS = ["kl:0.5", "chi2:0.5", "hellinger:0.1", "reverse-kl:0.5", "tv:0.2", "cvar:0.2", "worst"]
GROUPS = [2, 10, 50]
ROWS = [100, 1000, 10_000, 100_000]
KINDS = ["tied", "untied", "few errors", "tiny groups"]
# Each has a mean of 1.
NOISES = {
    "absolute, Gaussian": lambda rng, n: np.abs(rng.normal(size=n)) * np.sqrt(np.pi / 2),
    "squared, Gaussian": lambda rng, n: rng.normal(size=n) ** 2,
    "squared, Student t(5)": lambda rng, n: rng.standard_t(5, n) ** 2 * 0.6,
}


def population(kind, n_groups):
    """The true shares and risks."""
    shares, risks = np.ones(n_groups), np.linspace(0.05, 0.35, n_groups)
    if kind == "tied":
        risks = np.full(n_groups, 0.2)
    elif kind == "few errors":
        risks = np.where(np.arange(n_groups) % 2, 0.02, 0.0)
    elif kind == "tiny groups":
        shares = np.geomspace(1, 0.02 if n_groups == 2 else 0.005, n_groups)
    return shares / shares.sum(), risks


def simulate(key, repeats, draw):
    """Coverage of both truths that ``draw`` gives, and the width over the estimates' 95% spread."""

    def run():
        rng = np.random.default_rng(zlib.crc32(key.encode()))
        draws = (draw(rng) for _ in range(repeats))
        figures = [(report.worst_case_risk, *report.interval, *truths) for report, *truths in draws]
        estimate, low, high, *truths = np.transpose(figures)
        covered = [np.mean((low <= truth + 1e-12) & (truth - 1e-12 <= high)) for truth in truths]
        spread = np.ptp(np.quantile(estimate, [0.025, 0.975]))
        return *covered, np.mean(high - low) / spread if spread else None

    return remembered("audit_coverage", f"{key} {repeats}".replace(":", " "), run)


def by_group(shift, kind, n_groups, n_rows, repeats, noise=None):
    """The second truth leaves out the groups that a sample does not contain."""
    shares, risks = population(kind, n_groups)
    worst_case = sp.as_shift(shift).worst_case
    truth = worst_case(risks, shares).risk

    def draw(rng):
        sizes = rng.multinomial(n_rows, shares)
        group = np.repeat(np.arange(n_groups), sizes)
        rows = {"losses": rng.random(n_rows) < risks[group]}
        if noise:
            misses = NOISES[noise](rng, n_rows) * risks[group]
            rows = {"y_true": np.zeros(n_rows), "y_pred": misses, "loss": "absolute_error"}
        among_seen = truth if sizes.all() else worst_case(risks, shares * (sizes > 0)).risk
        return sp.audit(**rows, sample_group=group, shift=shift), truth, among_seen

    return simulate(f"{shift} {kind} {n_groups} {n_rows} {noise}", repeats, draw)


def by_row(noise, n_rows, repeats):
    # No weight reaches zero at this radius, so the truth follows from the losses' variance.
    variance = dict(zip(NOISES, (np.pi / 2 - 1, 2.0, 8.0), strict=True))[noise]
    truth = 1 + np.sqrt(0.1 * variance)

    def draw(rng):
        misses = NOISES[noise](rng, n_rows)
        report = sp.audit(np.zeros(n_rows), misses, loss="absolute_error", shift="chi2:0.1")
        return report, truth, truth

    return simulate(f"rows {noise} {n_rows}", repeats, draw)


def cell(figures):
    covered, among_seen, _ = figures
    return f"{covered:.1%}" + f" ({among_seen:.1%})" * bool(among_seen > covered)


def default_shift():
    rows = [
        [kind, n_groups, *(cell(by_group("kl:0.5", kind, n_groups, n, 300)) for n in ROWS)]
        for kind, n_groups in itertools.product(KINDS, GROUPS)
    ]
    header = ["Risks", "Groups", *(f"{n:,} rows" for n in ROWS)]
    publish(
        "audit_coverage", header, rows, note="300 samples each: a standard error of 1.3 points."
    )


def every_shift():
    rows = []
    for shift in SHIFTS:
        cases = list(itertools.product(KINDS, GROUPS, [100, 10_000]))
        repeats = 300 if shift == "kl:0.5" else 150
        covered = np.array([by_group(shift, *case, repeats)[:2] for case in cases])
        widths = [by_group(shift, kind, 10, 10_000, 600)[2] for kind in KINDS[:2]]
        shares = covered[:, 0].mean(), *covered.min(axis=0)
        hardest = "{}, {} groups, {:,} rows".format(*cases[covered[:, 1].argmin()])
        figures = [*(f"{x:.1%}" for x in shares), hardest, *(f"{w:.2f}" for w in widths)]
        rows.append([f"`{shift}`", *figures])
    header = ["Shift", "Mean", "Lowest", "Lowest, groups seen", "Its scenario"]
    header += ["Width, tied", "Width, untied"]
    note = "150 samples a scenario (300 for KL): a standard error of 1.8 points. Widths: 600."
    publish("audit_shifts", header, rows, note=note)


def unbounded_losses():
    rows = []
    for noise in NOISES:
        for kind, n_groups in [("tied", 2), ("untied", 10), ("tiny groups", 10)]:
            cells = (cell(by_group("kl:0.5", kind, n_groups, n, 200, noise)) for n in ROWS[:3])
            rows.append([noise, f"{n_groups}, {kind}", *cells])
        rows.append([noise, "every row", *(cell(by_row(noise, n, 200)) for n in ROWS[:3])])
    header = ["Loss", "Groups", *(f"{n:,} rows" for n in ROWS[:3])]
    publish(
        "audit_unbounded", header, rows, note="200 samples each: a standard error of 1.5 points."
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", sp.ShiftproofWarning)
    default_shift()
    unbounded_losses()
    every_shift()
