"""The top of a report tells good models from bad, in one figure that a manager can read."""

import hashlib
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error

import shiftproof as sp
from shiftproof._spelling import with_flags

QUICK = {"target": "y", "learner": "linear", "alpha": 0.001}
ORDER = ["Do not deploy", "Only for ranking", "Weak", "Fair", "Good", "Excellent"]


def verdict(result):
    return result.document().verdict


def flat(result):
    return " ".join(str(result).split())


def numbers(text):
    return [float(x.replace(",", "")) for x in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]


def amounts(signal, rows=1500):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, rows))
    y = 100 + signal * (0.8 * x + 0.6 * z) + rng.normal(size=rows)
    return pl.DataFrame({"x": x, "z": z, "y": y})


def cases(signal, level=0.0, rows=3000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    happened = level + signal * x + rng.logistic(size=rows) > 0
    return pl.DataFrame({"x": x, "y": np.where(happened, "yes", "no")})


def weekly_sales(weeks=60, rows=20):
    rng = np.random.default_rng(0)
    week = np.repeat(np.arange(weeks), rows)
    price = rng.uniform(1, 3, len(week))
    shop = rng.choice(["high", "mid", "low"], len(week))
    season = 20 * np.sin(week)
    y = 200 - 30 * price + 25 * (shop == "high") - 25 * (shop == "low") + season
    date = np.datetime64("2023-01-02") + 7 * week
    noise = rng.normal(size=len(week))
    return pl.DataFrame({"date": date, "price": price, "shop": shop, "y": y + noise})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("private")


@pytest.fixture(scope="module")
def sales(folder):
    weekly_sales().write_csv(folder / "sales.csv")
    return sp.fit_table(folder / "sales.csv", time="date", output=folder / "a.model", **QUICK)


def with_rule(result, noise):
    held_out = result.held_out
    rule = held_out.target + np.random.default_rng(1).normal(0, noise, len(held_out.target))
    naive = {"a constant": held_out.naive["a constant"], "each shop's last value": rule}
    return replace(result, held_out=replace(held_out, naive=naive)), rule


def test_six_models_from_useless_to_excellent_read_in_that_order():
    tables = [amounts(0), cases(0.7, -3), amounts(0.35), cases(0.5), amounts(2), amounts(6)]
    verdicts = [verdict(sp.fit_table(table, **QUICK)) for table in tables]
    assert [each.conclusion.split(":")[0] for each in verdicts] == ORDER
    assert [each.tone for each in verdicts] == ["bad", "warn", "warn", "plain", "good", "good"]
    gains = [numbers(each.conclusion)[0] for each in verdicts[2:]]
    # With normal noise, the average miss shrinks by 1 / sqrt(1 + signal²).
    expected = [100 * (1 - (1 + signal**2) ** -0.5) for signal in (0.35, 2, 6)]
    assert [gains[0], *gains[2:]] == pytest.approx(expected, abs=2)


def test_a_saved_constant_leads_even_if_columns_are_in_doubt():
    result = sp.fit_table(amounts(0, 200), **QUICK | {"alpha": 1e-9})
    assert result.selection.best.learner == "constant"
    doubted = verdict(replace(result, doubts=("'x' looks like an identifier.",)))
    assert doubted.conclusion == "Do not deploy: no model beat a constant, so a constant was saved"


def test_a_constant_answer_leads_and_the_cases_found_say_how_good():
    result = sp.fit_table(cases(0.7, -3), **QUICK)
    model = result.model.model_
    result.model.model_ = replace(model, decision=replace(model.decision, always=0))
    assert verdict(result).conclusion == "Only for ranking: it always answers “no”"
    held_out = result.held_out
    likeliest = np.argsort(-held_out.predictions[:, 1])[:300]
    found = 100 * held_out.target[likeliest].sum() / held_out.target.sum()
    assert numbers(verdict(result).sentences["How good"]) == pytest.approx([10, found], abs=1)


def test_the_best_naive_rule_sets_the_grade(sales):
    by_constant = sales.report.grade
    beaten, rule = with_rule(sales, noise=1)
    assert verdict(beaten).conclusion == "Do not deploy: it does worse than each shop's last value"
    held_out = sales.held_out
    misses = [mean_absolute_error(held_out.target, x) for x in (held_out.predictions, rule)]
    assert numbers(verdict(beaten).sentences["How good"]) == pytest.approx(misses, rel=0.005)
    assert beaten.to_dict()["grade"]["level"] == "none"
    assert "The naive rule" in beaten.over_time.means
    closer, _ = with_rule(sales, noise=23)
    assert closer.grade.rule == "each shop's last value"
    assert 0 < closer.grade.gain < by_constant.gain
    assert with_rule(sales, noise=500)[0].grade == by_constant


def test_a_naive_classifier_is_judged_by_its_decisions_and_their_costs():
    result = sp.fit_table(cases(1, rows=600), cost="yes=3", **QUICK)
    truth = result.held_out.target
    # At these costs a probability of 0.3 is enough for "yes", so the rule errs on 1 in 10 rows.
    guess = np.where(np.arange(600) % 10, truth, 1 - truth)
    naive = {"the last answer": np.column_stack([1 - 0.3 * guess, 0.3 * guess])}
    grade = replace(result, held_out=replace(result.held_out, naive=naive)).grade
    assert grade.naive_value == pytest.approx(np.mean((guess != truth) * (1 + 2 * truth)))
    assert grade.level == "none"


def test_with_a_test_set_a_rule_from_validation_is_said_to_be_so():
    rows = weekly_sales()
    result = sp.fit_table(rows[:900], test=rows[900:], time="date", **QUICK)
    sentence = verdict(with_rule(result, noise=1)[0]).sentences["How good"]
    assert sentence.startswith("In validation, it misses by")
    miss = mean_absolute_error(rows["y"][900:], result.model.predict(rows[900:]))
    assert numbers(sentence.split("On the test rows")[1]) == pytest.approx([miss], rel=0.005)


def test_the_figure_is_the_average_miss_and_how_bad_is_worse(sales):
    rng = np.random.default_rng(0)
    mean = rng.lognormal(5, 1.5, 4000)
    y = mean * rng.gamma(10, 0.1, 4000)
    sentences = verdict(sp.audit(y, mean, loss="squared_error")).sentences
    misses = np.sort(np.abs(y - mean))
    assert numbers(sentences["How good"])[0] == pytest.approx(misses.mean(), rel=0.005)
    assert numbers(sentences["How bad"]) == pytest.approx([misses[-400:].mean()], rel=0.005)
    held_out = sales.held_out
    rows = pl.DataFrame({"miss": np.abs(held_out.target - held_out.predictions)})
    worst = rows.group_by(pl.Series(held_out.environment.tolist())).mean()["miss"].max()
    assert numbers(verdict(sales).sentences["How bad"])[-1] == pytest.approx(worst, rel=0.005)


def test_the_average_miss_is_not_shown_where_it_contradicts_the_loss():
    rng = np.random.default_rng(0)
    y = rng.normal(size=4000)
    predicted = y + 20 * (rng.random(4000) < 0.01)
    grade = sp.audit(y, predicted, loss="squared_error").grade
    assert (grade.figure, grade.level) == ("root mean squared error", "none")
    assert grade.value == pytest.approx(np.sqrt(np.mean((y - predicted) ** 2)))


def test_an_unrequested_worst_case_comes_below_with_the_price_of_guarding():
    result = sp.fit_table(cases(1.5, -2), **QUICK)
    document = result.document()
    worst = f"{result.report.worst_case_risk:.1%}"
    assert worst not in f"{document.verdict} {document.headlines}"
    guarded = result.selection.guarded
    for text in (with_flags(flat, result), with_flags(result.to_html)):
        assert f"--shift kl:0.5 would lower the worst case from {worst} to about" in text
        assert f"about {guarded.worst_case_risk:.1%}. If nothing changes" in text
        assert f"{result.report.ordinary_risk:.1%} to {guarded.ordinary_risk:.1%}" in text
    named = sp.fit_table(cases(1.5, -2), shift="kl:0.5", **QUICK)
    assert f"{named.report.worst_case_risk:.1%}" in verdict(named).sentences["How bad"]


@pytest.mark.parametrize(
    "asked", [{}, {"shift": "kl:0.5"}, {"limit": 0.5}, {"sample_group": [0, 1] * 50}]
)
def test_an_audit_leads_with_the_worst_case_only_if_asked(asked):
    report = sp.audit([0] * 80 + [1] * 20, [0] * 88 + [1] * 12, **asked)
    worst = f"{report.worst_case_risk:.1%}"
    assert (worst in verdict(report).sentences["How bad"]) == bool(asked)
    assert worst in str(report)


def test_a_bias_is_said_at_the_top():
    rng = np.random.default_rng(0)
    mean = rng.uniform(10, 200, 3000)
    y = mean + rng.normal(0, 5, 3000)
    assert "Bias" not in verdict(sp.audit(y, mean, loss="squared_error")).sentences
    low = verdict(sp.audit(y, 0.8 * mean, loss="squared_error"))
    assert low.conclusion.endswith("but it predicts 20% too low")
    assert numbers(low.sentences["Bias"]) == pytest.approx([0.2 * y.mean(), 20], rel=0.01)
    chance = rng.uniform(0, 0.5, 3000)
    happened = rng.random(3000) < chance
    assert "Bias" not in verdict(sp.audit(happened, chance, loss="brier")).sentences
    high = verdict(sp.audit(happened, 1.6 * chance, loss="brier")).sentences["Bias"]
    assert numbers(high) == pytest.approx([160 * chance.mean(), 100 * happened.mean()], abs=0.06)


def test_the_bias_of_a_median_is_cured_by_another_loss():
    rng = np.random.default_rng(0)
    median = rng.uniform(10, 200, 3000)
    y = median * rng.lognormal(0, 0.5, 3000)
    step = verdict(sp.audit(y, median, loss="absolute_error")).sentences["Next step"]
    assert "loss='squared_error'" in step


def test_figures_with_an_exposure_are_said_to_be_rates():
    table = amounts(2, 200).with_columns(years=2.0, guess=100 + 2 * pl.col("x"))
    result = sp.audit_table(table, target="y", prediction="guess", exposure="years")
    assert result.report.grade.value == pytest.approx(
        (table["y"] - table["guess"]).abs().mean() / 2
    )
    assert "per unit of “years”" in flat(result)


def test_a_cross_validated_audit_also_keeps_an_unrequested_worst_case_below():
    table = amounts(2, 200)
    for shift in ("auto", "chi2:0.1"):
        report = sp.cross_val_audit(LinearRegression(), table["x", "z"], table["y"], shift=shift)
        assert ("If only the mix" in verdict(report).sentences["How bad"]) == (shift != "auto")


def test_sets_that_hold_every_class_are_pointed_out():
    coin, sure = (sp.fit_table(cases(s, rows=1000), shift="kl:0.1", **QUICK) for s in (0, 8))
    share = coin.model.predict_set(cases(0, rows=1000)).all(axis=1).mean()
    assert coin.full_sets == pytest.approx(share, abs=0.2)
    assert "prediction sets hold every class" in flat(coin)
    assert "prediction sets" not in flat(sure)


def test_the_page_names_the_model_its_version_and_its_data(sales, folder):
    checksum = hashlib.sha256((folder / "a.model").read_bytes()).hexdigest()
    audit = sp.audit_table(weekly_sales()[400:], model=folder / "a.model")
    model = {"Model": "a.model", "Version": checksum[:12]}
    assert audit.document().facts == model | {"Span": "2023-05-22 to 2024-02-19"}
    facts = model | {"Data": "sales.csv", "Span": "2023-01-02 to 2024-02-19"}
    page = sales.to_html()
    assert all(f"<b>{label}</b> {text}<" in page for label, text in facts.items())
    assert folder.name not in page
    assert "Actual against predicted" in page
    assert audit.over_time.starts[0] == "2023-05-22"


@pytest.mark.parametrize("rows", [1, 4, 20])
def test_the_chart_over_time_shows_means_of_ten_rows_or_more(rows):
    table = weekly_sales(47, rows).with_columns(guess=pl.col("y") + 5)
    shuffled = table.sample(fraction=1, shuffle=True, seed=0)
    over_time = sp.audit_table(
        shuffled, target="y", prediction="guess", time="date", periods=2
    ).over_time
    starts = np.array(over_time.starts, "datetime64[D]")
    stretch = np.searchsorted(starts, table["date"].to_numpy(), side="right") - 1
    sizes = np.bincount(stretch)
    assert sizes.min() >= 10
    assert over_time.means["Actual"] == pytest.approx(np.bincount(stretch, table["y"]) / sizes)
    assert over_time.means["The model"] == pytest.approx(over_time.means["Actual"] + 5)


def test_effects_have_the_direction_and_size_of_the_truth(sales):
    effects = {each.column: each for each in sales.effects}
    price = effects["price"]
    assert price.direction == "falls"
    assert np.polyfit(price.values, price.means, 1)[0] == pytest.approx(-30, abs=2)
    assert not set(price.values) & set(sales.held_out.X["price"])
    assert np.ptp(effects["shop"].means) == pytest.approx(50, abs=3)
    assert "Higher for “high” than “low”" in sales.to_text(details=True)


def test_the_effect_on_a_class_follows_the_positive_one():
    for positive, direction in (("yes", "rises"), ("no", "falls")):
        (effect,) = sp.fit_table(cases(2, rows=400), positive=positive, **QUICK).effects
        assert (effect.label, effect.direction) == (positive, direction)


def test_an_effect_that_turns_is_not_called_a_rise():
    class Bowl(LinearRegression):
        def predict(self, X):
            return np.asarray(X)[:, 0] ** 2

    table = amounts(0, 500).with_columns(pl.col("y") - 100 + pl.col("x") ** 2)
    model = Bowl().fit(table[["x"]], table["y"])
    (effect,) = sp.audit_table(table, target="y", model=model).effects
    assert effect.direction == "rises and falls"
