"""The demo of a model's life, on simulated shops whose sales grow and then jump."""

from typing import Any

import lightgbm as lgb
import numpy as np
import polars as pl

from .._commands.fit import fit_table
from .._update.update import update
from .terminal import echo, echo_paragraph, echo_table

SHOPS, MONTHS, LABELS = 200, 18, 50
GROWTH, JUMP = 1.03, 1.3


def show_sales(report: str | None) -> None:
    """Compare ``fit`` and ``update`` with default LightGBM, and write the model's report."""
    rng = np.random.default_rng(0)
    past = _sales(rng, range(MONTHS))
    next_quarter = _sales(rng, range(MONTHS, MONTHS + 3))
    changed = _sales(rng, range(MONTHS + 3, MONTHS + 6), JUMP)
    changed = changed.sample(fraction=1, shuffle=True, seed=0)
    labelled, rest = changed[:LABELS], changed[LABELS:]
    echo_paragraph(
        f"3. What will a shop sell? {len(past):,} simulated rows from {MONTHS} months, in which "
        f"sales grow by {GROWTH - 1:.0%} a month. One quarter later they jump by {JUMP - 1:.0%}. "
        "Each figure is the root of the mean squared error on later rows."
    )
    result = fit_table(past, target="sales", time="month", task="regression")
    updated = update(result.model, labelled.drop("sales"), labelled["sales"])
    peer, retrained = _lightgbm(past), _lightgbm(pl.concat([past, labelled]))
    stages = {
        "next quarter": (next_quarter, peer, result.model),
        "after the jump": (rest, peer, result.model),
        f"with {LABELS} new labels": (rest, retrained, updated),
    }
    rows = []
    for name, (table, theirs, ours) in stages.items():
        X = table.drop("sales")
        rows.append(
            [name, _rmse(theirs.predict(X.to_numpy()), table), _rmse(ours.predict(X), table)]
        )
    echo()
    echo_table(["", "default LightGBM", "shiftproof"], rows)
    echo_paragraph(
        "LightGBM has the month as a feature, but only fit follows the trend. Neither foresees the "
        "jump. LightGBM is then trained again "
        "with the new labels added, and update corrects the saved model from them."
    )
    if report is not None:
        result.to_html(report)


def _sales(rng: np.random.Generator, months: range, level: float = 1.0) -> pl.DataFrame:
    month = np.repeat(months, SHOPS)
    area, footfall = rng.uniform(20, 90, len(month)), rng.gamma(8, 50, len(month))
    promotion = rng.binomial(1, 0.2, len(month))
    mean = level * GROWTH**month * np.sqrt(area * footfall) * (1 + 0.4 * promotion)
    sales = mean * rng.gamma(100, 0.01, len(month))
    return pl.DataFrame(
        {"month": month, "area": area, "footfall": footfall, "promotion": promotion, "sales": sales}
    )


def _lightgbm(table: pl.DataFrame) -> lgb.Booster:
    rows = lgb.Dataset(table.drop("sales").to_numpy(), table["sales"].to_numpy())
    return lgb.train({"objective": "regression", "verbosity": -1}, rows)


def _rmse(predictions: Any, table: pl.DataFrame) -> str:
    return f"{np.sqrt(np.mean((predictions - table['sales'].to_numpy()) ** 2)):.1f}"
