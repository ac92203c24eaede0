import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.pipeline import make_pipeline

import shiftproof as sp
from shiftproof._cli.main import main
from shiftproof._monitor.table_test import compare_tables


def table(n_rows, seed, *, positive=0.3, north=0.5):
    rng = np.random.default_rng(seed)
    label = rng.random(n_rows) < positive
    return pl.DataFrame(
        {
            "signal": rng.normal(2.5 * label),
            "noise": rng.normal(size=n_rows),
            "region": np.where(rng.random(n_rows) < north, "north", "south"),
            "label": np.where(label, "yes", "no"),
        }
    )


@pytest.fixture
def run(tmp_path):
    def invoke(old, new, *flags, status=0):
        paths = [str(tmp_path / name) for name in ("old.csv", "new.csv")]
        old.write_csv(paths[0])
        new.write_csv(paths[1])
        result = CliRunner().invoke(main, ["compare", *paths, *flags], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in flags else " ".join(result.output.split())

    return invoke


def test_like_tables_show_no_shift(run):
    assert "No shift was found" in run(table(400, 0), table(300, 1), "--fail-on-shift")


def test_changed_column_and_rows_are_named(run):
    new = table(400, 1).with_columns(pl.col("noise") + 3 * (pl.int_range(400) >= 300))
    found = run(table(400, 0), new, "--json", "--fail-on-shift", status=1)
    assert found["matters"]
    assert [c["column"] for c in found["changes"] if c["pvalue"] <= 0.01] == ["noise"]
    assert all(row["row"] > 300 for row in found["shifted_rows"][:10])
    assert "noise mean" in run(table(400, 0), new)


def test_significant_is_not_the_same_as_large(run):
    old, new = table(4000, 0), table(4000, 1, north=0.56)
    assert "too little to matter" in run(old, new, "--fail-on-shift")
    assert "enough to matter" in run(old, new, "--threshold", "0.02")


def test_effect_size_of_two_categories_is_their_correlation():
    old, new = np.repeat([0.0, 1.0], [800, 200]), np.repeat([0.0, 1.0], [500, 500])
    found = compare_tables(old[:, None], new[:, None], ["flag"], np.random.default_rng(0))
    correlation = np.corrcoef(np.append(old, new), np.repeat([0, 1], 1000))[0, 1]
    assert found.columns["flag"].effect_size == pytest.approx(correlation, abs=0.002)


def test_change_only_in_how_columns_go_together(run):
    x, z = np.random.default_rng(0).normal(size=(2, 500))
    old = pl.DataFrame({"x": x, "z": z})
    new = pl.DataFrame({"x": np.sort(x), "z": np.sort(z)})
    assert "how they go together" in run(old, new)


def test_group_mix_and_the_radius_that_covers_it(run):
    found = run(table(500, 0), table(500, 1, north=0.8), "--group", "region", "--json")
    p, q = ([group[key] for group in found["groups"]] for key in ("old_share", "new_share"))
    assert len(found["covering_shifts"]) == 3
    for shift in map(sp.as_shift, found["covering_shifts"]):
        assert shift.contains(q, p)
        assert not shift.with_radius(0.98 * shift.radius).contains(q, p)


def test_no_radius_reaches_a_new_group(run):
    new = table(200, 1).with_columns(pl.col("region").replace("south", None))
    assert "No worst case covers those" in run(table(200, 0), new, "--group", "region")


def test_counters_and_dates_are_left_out_unless_kept(run):
    old, new = (
        table(200, seed).with_columns(
            id=pl.int_range(200) + 200 * seed,
            day=pl.date(2024, 1 + seed, 1 + pl.int_range(200) % 9),
        )
        for seed in (0, 1)
    )
    output = run(old, new, "--fail-on-shift")
    assert "'id', 'day' (--keep)" in output
    assert "median 2024-01-05 → 2024-02-05" in run(old, new, "--keep", "day")


def test_a_model_in_time_is_explained_without_its_time(run, tmp_path):
    dated = table(1500, 0).with_columns(
        day=pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(1500))
    )
    path = tmp_path / "dated.model"
    sp.fit_table(dated[:900], target="label", time="day", learner="linear", output=path)
    assert "because the inputs moved" in run(dated[900:1200], dated[1200:], "--model", str(path))


def test_model_estimates_the_class_mix_or_refuses(run, tmp_path):
    training, path = table(500, 0), str(tmp_path / "model")
    model = make_pipeline(sp.TableEncoder(warn=False), sp.RobustClassifier())
    sp.save(model.fit(training.drop("label"), training["label"]), path)
    old, new = table(1500, 1), table(1500, 2, positive=0.6).drop("label")
    mix = run(old, new, "--model", path, "--json")["class_mix"]
    assert mix["estimated"]["yes"] == pytest.approx(0.6, abs=0.04)
    assert "new, estimated" in run(old, new, "--model", path)
    drifted = new.with_columns(pl.col("signal") + 6)
    assert run(old, drifted, "--model", path, "--json")["class_mix"]["estimated"] is None
    assert "labelled rows" in run(old.drop("label"), new, "--model", path, status=2)


@pytest.mark.parametrize(
    ("new", "flags", "message"),
    [
        (table(3, 1), [], "at least 5"),
        (table(50, 1).rename(lambda name: f"{name}_new"), [], "same header"),
        (table(50, 1), ["--group", "city"], "--group"),
    ],
)
def test_bad_input_exits_with_status_two(run, new, flags, message):
    assert message in run(table(50, 0), new, *flags, status=2)


@pytest.mark.parametrize("stray_in_old", [False, True])
def test_a_stray_word_does_not_hide_a_moved_column(run, stray_in_old):
    moved = [str(value + 3) for value in table(199, 1)["noise"]]
    sides = [table(200, 0), table(200, 1).with_columns(noise=pl.Series(["oops", *moved]))]
    found = run(*sides[:: -1 if stray_in_old else 1], "--json")
    assert found["matters"]
    assert found["changes"][0]["column"] == "noise"


def test_a_column_that_turned_into_text_has_shifted(run):
    new = table(200, 1).with_columns(noise=pl.col("region"))
    assert "noise missing 0.0% → 100.0%" in run(table(200, 0), new)


def test_constant_tables_are_alike_unless_the_constant_moves(run):
    same = pl.DataFrame({"x": [1] * 30, "place": "north"})
    found, moved = run(same, same, "--json"), run(same, same.with_columns(x=2), "--json")
    assert (found["shifted"], moved["shifted"]) == (False, True)
    assert found.keys() == moved.keys()
    names = pl.DataFrame({"name": [f"n{i}" for i in range(60)]})
    assert "No column is left" in run(names[:30], names[30:], "--header", status=2)
    names = names.with_columns(k=1)
    assert "No column is left" in run(names[:30], names[30:], "--header", status=2)


def test_json_names_rows_columns_and_crossed_groups_as_an_audit_does(run):
    found = run(table(60, 0), table(40, 1), "--group", "region", "--group", "label", "--json")
    assert (found["rows"], found["old_rows"], found["new_rows"]) == (100, 60, 40)
    assert found["columns"]["groups"] == ["region", "label"]
    assert "north / yes" in [group["group"] for group in found["groups"]]


def noise(rows, seed, **columns):
    return pl.DataFrame({"x": np.random.default_rng(seed).normal(size=rows), **columns})


@pytest.mark.parametrize(("count", "spell"), [(60, "S{}".format), (700, "S{}".format), (200, int)])
def test_replaced_categories_matter(count, spell):
    old, same, new = (
        noise(
            1500,
            seed,
            shop=[
                spell(2 * c + odd) for c in np.random.default_rng(seed).integers(count, size=1500)
            ],
        )
        for seed, odd in enumerate([0, 0, 1])
    )
    found = sp.compare(old, new)
    assert (found.matters, found.changes[0].column, found.effect_size > 0.9) == (True, "shop", True)
    assert not sp.compare(old, same).shifted


@pytest.mark.parametrize("values", [(0, 1), (False, True), ("ok", "fraud"), (2.5, None)])
def test_a_rare_value_that_grows_tenfold_matters(values):
    old, new = (noise(3000, k, flag=[values[i % k == 0] for i in range(3000)]) for k in (500, 50))
    found = sp.compare(old, new)
    assert found.matters
    assert found.changes[0].change.endswith("0.2% → 2.0%")


def test_a_lost_column_matters_unless_it_is_the_target():
    old = noise(200, 0, y=np.arange(200) % 2)
    found = sp.compare(old, noise(200, 1))
    assert (found.matters, found.changes[0].change) == (True, "the column is gone")
    assert not sp.compare(old, noise(200, 1), target="y").shifted
    assert not sp.compare(old, noise(200, 1), drop="y").shifted


@pytest.mark.parametrize("odd", [999_999_999.0, -1e300, np.inf])
def test_one_wild_value_does_not_take_over(odd):
    old = noise(400, 0)
    new = pl.concat([old + 1, pl.DataFrame({"x": [odd]})])
    found = sp.compare(old, new)
    mean = old["x"].mean()
    assert found.changes[0].change.startswith(f"mean {mean:.4g} → {mean + 1:.4g}")
    assert found.effect_size == pytest.approx(sp.compare(old, old + 1).effect_size, abs=0.03)
