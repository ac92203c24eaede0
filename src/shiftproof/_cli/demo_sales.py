"""The demo of a model's life, on simulated shops whose sales grow and then jump."""

from typing import Any

import lightgbm as lgb
import numpy as np
import polars as pl

from .._commands.audit import audit_table
from .._commands.fit import fit_table
from .._commands.predict import predict_table
from .._commands.update import update_table
from .terminal import echo, echo_paragraph, echo_table

SHOPS = {"Ayr": 60, "Bath": 150, "Cork": 110, "Derby": 90, "Ely": 45, "Fife": 75}
OFFERS = {"no offer": 1.0, "free delivery": 1.1, "half price cakes": 1.3, "half price tea": 1.3}
WEEKDAYS = np.array([0.9, 0.85, 0.9, 1.0, 1.15, 1.4, 0.8])
MONDAY = np.datetime64("2024-01-01")
PAST, QUARTER, LABELLED = 546, 91, 14  # days
GROWTH, JUMP = 1.02, 1.3


def show_sales(report: str | None) -> None:
    """Fit, predict, audit and update beside default LightGBM, and write the model's report."""
    rng = np.random.default_rng(0)
    past = _sales(rng, 0, PAST)
    next_quarter = _sales(rng, PAST, QUARTER)
    labelled = _sales(rng, PAST + QUARTER, LABELLED, JUMP)
    rest = _sales(rng, PAST + QUARTER + LABELLED, QUARTER - LABELLED, JUMP)
    echo(
        f"1. What will each shop sell? {len(past):,} simulated rows have a date, a shop, an offer "
        f"and a price.\nSales grow by {GROWTH - 1:.0%} a month."
    )
    result = fit_table(past, target="sales", time="date", task="regression")
    verdict = str(result).split("\n\n")[1]
    echo(f"\nfit judges its model on months that it held out.\n\n{verdict}")
    _show_prediction(result.model, next_quarter.filter(offer="half price cakes").head(1))
    audit = audit_table(labelled, model=result.model).backtest
    alarm = "the alarm fires" if audit is not None and audit.breached else "there is no alarm"
    echo_paragraph(
        f"A quarter later, sales jump by {JUMP - 1:.0%}. audit gets {LABELLED} days of labels, and "
        f"{alarm}. update then corrects the model from those labels."
    )
    updated = update_table(result.model, labelled)
    peer, retrained = _lightgbm(past), _lightgbm(pl.concat([past, labelled]))
    stages = {
        "next quarter": (next_quarter, peer, result.model),
        "after the jump": (rest, peer, result.model),
        "with the new labels": (rest, retrained, updated),
    }
    echo()
    echo_table(
        ["average miss", "default LightGBM", "shiftproof"],
        [
            [name, _miss(theirs.predict(_numbers(rows)), rows), _miss(ours.predict(rows), rows)]
            for name, (rows, theirs, ours) in stages.items()
        ],
    )
    echo_paragraph(
        "LightGBM has the date and its calendar as features, and is trained again with the new "
        "labels. Only fit follows the trend, and neither foresees the jump."
    )
    if report is not None:
        result.to_html(report)


def _show_prediction(model: Any, row: pl.DataFrame) -> None:
    table = predict_table(model, row.drop("sales"), coverage=0.9, reasons=2).table
    assert table is not None
    answer = table.row(0, named=True)
    echo_paragraph(
        f"predict says, for {row['shop'][0]} on {row['date'][0]}: {answer['prediction']:.0f}, "
        f"with a 90% interval from {answer['lower']:.0f} to {answer['upper']:.0f}. "
        f"The shop sold {row['sales'][0]:.0f}."
    )
    echo(f"  {answer['reason_1']}\n  {answer['reason_2']}")


def _sales(rng: np.random.Generator, start: int, days: int, level: float = 1.0) -> pl.DataFrame:
    day = np.repeat(np.arange(start, start + days), len(SHOPS))
    shop = np.tile(list(SHOPS), days)
    offer = rng.choice(list(OFFERS), len(day), p=[0.7, 0.1, 0.1, 0.1])
    price = rng.uniform(2, 4, len(day)).round(2)
    usual = np.array([SHOPS[name] * OFFERS[text] for name, text in zip(shop, offer, strict=True)])
    mean = level * usual * GROWTH ** (day / 30) * WEEKDAYS[day % 7] * np.sqrt(3 / price)
    columns = {"date": MONDAY + day, "shop": shop, "offer": offer, "price": price}
    return pl.DataFrame(columns | {"sales": rng.poisson(mean)})


def _numbers(table: pl.DataFrame) -> Any:
    """The columns as LightGBM takes them, with the categories first."""
    date = pl.col("date")
    return table.select(
        pl.col("shop").cast(pl.Enum(list(SHOPS))).to_physical(),
        pl.col("offer").cast(pl.Enum(list(OFFERS))).to_physical(),
        "price",
        date.to_physical(),
        month=date.dt.month(),
        weekday=date.dt.weekday(),
        day=date.dt.day(),
        day_of_year=date.dt.ordinal_day(),
    ).to_numpy()


def _lightgbm(table: pl.DataFrame) -> lgb.Booster:
    rows = lgb.Dataset(_numbers(table), table["sales"].to_numpy(), categorical_feature=[0, 1])
    return lgb.train({"objective": "regression", "verbosity": -1}, rows)


def _miss(predictions: Any, table: pl.DataFrame) -> str:
    return f"{np.mean(np.abs(predictions - table['sales'].to_numpy())):.1f}"
