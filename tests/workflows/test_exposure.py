"""Counts over an exposure, from a table to predictions and audits."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_poisson_deviance

import shiftproof as sp

rng = np.random.default_rng(0)
AGE, YEARS = rng.normal(size=600), rng.uniform(0.1, 2, 600)
RATE = 0.6 * np.exp(0.5 * AGE)
CLAIMS = rng.poisson(RATE * YEARS)
TABLE = pl.DataFrame({"age": AGE, "years": YEARS, "claims": CLAIMS, "guess": RATE * YEARS})


def deviance(totals):
    return mean_poisson_deviance(CLAIMS / YEARS, totals / YEARS, sample_weight=YEARS)


@pytest.mark.parametrize("learner", ["auto", "linear", "boosting"])
def test_a_saved_model_remembers_its_exposure(learner, tmp_path, caplog):
    data, model = tmp_path / "policies.csv", tmp_path / "claims.model"
    TABLE.drop("guess").write_csv(data)
    options = {"loss": "poisson", "exposure": "years", "shift": "kl:0", "learner": learner}
    fit = sp.fit_table(data, target="claims", output=model, **options)
    assert fit.report.loss == "poisson"
    assert fit.report.ordinary_risk == pytest.approx(deviance(RATE * YEARS), rel=0.06)

    totals = sp.predict_table(model, data).table["prediction"].to_numpy()
    assert totals.sum() == pytest.approx(CLAIMS.sum(), rel=0.05)
    rates = sp.predict_table(model, TABLE[["age"]]).table["prediction"]
    assert "per unit of exposure" in caplog.text
    assert_allclose(rates * YEARS, totals)
    renamed = TABLE.select("age", span=2 * pl.col("years"))
    assert_allclose(sp.predict_table(model, renamed, exposure="span").table[:, 0], 2 * totals)

    audit = sp.audit_table(data, model=model, loss="poisson")
    assert audit.report.ordinary_risk == pytest.approx(deviance(totals))
    assert not sp.audit_table(data, model=model, reference=audit).failed
    loaded = sp.load(model)
    watched = sp.monitor(loaded, CLAIMS, X=TABLE, exposure=YEARS)
    assert watched.periods["risk"].item() == pytest.approx(deviance(totals))
    with pytest.raises(sp.InputError, match="fitted with an exposure"):
        sp.monitor(loaded, CLAIMS, X=TABLE)
    with pytest.raises(sp.InputError, match="fitted with an exposure"):
        sp.backtest(CLAIMS, totals, 600, reference=loaded)
    compared = sp.compare(data, data, model=model, estimate="importance")
    assert compared.risk_change.old_risk == pytest.approx(deviance(totals))
    assert compared.risk_estimate.risk == pytest.approx(deviance(totals), rel=0.05)
    with pytest.raises(sp.InputError, match="fitted with an exposure"):
        sp.estimate_risk(loaded, TABLE[["age"]], CLAIMS, TABLE[["age"]])


def test_audits_compare_rates():
    options = {"loss": "poisson", "shift": "kl:0.1"}
    report = sp.audit(CLAIMS, RATE * YEARS, exposure=YEARS, **options)
    assert report.ordinary_risk == pytest.approx(deviance(RATE * YEARS))
    table = sp.audit_table(TABLE, target="claims", prediction="guess", exposure="years", **options)
    assert table.report.worst_case_risk == pytest.approx(report.worst_case_risk)
    model = sp.RobustRegressor("kl:0", loss="poisson")
    held_out = sp.cross_val_audit(model, AGE[:, None], CLAIMS, exposure=YEARS, **options)
    assert held_out.ordinary_risk == pytest.approx(report.ordinary_risk, rel=0.02)


def test_a_backtest_compares_rates():
    # The same rates over thirty times the exposure are no change, though the totals' errors grow.
    scale, year = np.repeat([1, 30], 600), np.repeat([2023, 2024], 600)
    claims, guess, years = (np.tile(each, 2) * scale for each in (CLAIMS, RATE * YEARS, YEARS))
    assert sp.backtest(claims, guess, year, loss="poisson").breached
    result = sp.backtest(claims, guess, year, loss="poisson", exposure=years)
    assert result.periods["risk"].item() == pytest.approx(deviance(RATE * YEARS))
    assert not result.breached
    with pytest.raises(sp.InputError, match="is for regression"):
        sp.backtest(claims, guess, year, exposure=years)


def test_the_automatic_regressor_learns_rates():
    model = sp.RobustAutoRegressor("kl:0", loss="poisson", learners="linear")
    model.fit(TABLE[["age"]], CLAIMS, exposure=YEARS)
    predicted = model.predict(TABLE[["age"]], exposure=YEARS)
    assert deviance(predicted) == pytest.approx(deviance(RATE * YEARS), rel=0.02)


def test_a_model_of_totals_is_not_multiplied():
    table = TABLE.drop("guess")
    fit = sp.fit_table(table, target="claims", loss="poisson", learner="linear", alpha=0.01)
    with pytest.raises(sp.InputError, match="not trained with exposure="):
        sp.predict_table(fit.model, table, exposure="years")
    audit = sp.audit_table(table, model=fit.model, loss="poisson", exposure="years")
    assert audit.report.ordinary_risk == pytest.approx(deviance(fit.model.predict(table)))
