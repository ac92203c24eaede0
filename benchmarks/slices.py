"""Does `find_slices` find what is there and nothing else, how weak are its slices, how fast is it?

Usage: python benchmarks/slices.py TABLES_FOLDER [simulation] [adult] [speed]
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import publish
from lightgbm import LGBMClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.tree import DecisionTreeRegressor
from sliceline.slicefinder import Slicefinder
from table_data import ADULT

import shiftproof as sp

RUNS = 150
# Each holds 5% of the rows.
PLANTED = {
    "a number and a category": (pl.col("x0") > 0.6745) & (pl.col("c0") == "a"),
    "three numbers": pl.all_horizontal(pl.col("x1", "x2", "x3") > 0.336),
    "a gap and a number": pl.col("gappy").is_null() & (pl.col("x4") <= 0),
    "nothing": pl.lit(False),
}


def draw(rows, rng, numbers=10):
    columns = {f"x{i}": rng.normal(size=rows) for i in range(numbers)}
    columns |= {f"c{i}": rng.choice(list("abcde"), rows) for i in range(4)}
    columns["gappy"] = np.where(rng.random(rows) < 0.1, np.nan, rng.exponential(size=rows))
    return pl.DataFrame(columns).fill_nan(None)


def mean_loss(table, planted):
    return np.where(table.with_columns(planted.alias("weak"))["weak"], 0.3, 0.1)


def simulation():
    rng = np.random.default_rng(0)
    population = draw(200_000, rng)
    rows = []
    for name, planted in PLANTED.items():
        truth = mean_loss(population, planted)
        weak = truth > 0.1
        for loss in ("errors", "squared errors"):
            first = reported = 0
            covered = []
            for _ in range(RUNS):
                table = draw(20_000, rng)
                noise = rng.random(len(table))
                means = mean_loss(table, planted)
                losses = noise < means if loss == "errors" else means * rng.chisquare(1, len(table))
                found = sp.find_slices(table, losses)
                masks = [each.mask(population) for each in found]
                reported += bool(found)
                first += bool(found) and (masks[0] & weak).sum() > 0.5 * (masks[0] | weak).sum()
                for each, mask in zip(found, masks, strict=True):
                    covered.append(each.interval[0] <= truth[mask].mean() <= each.interval[1])
            rates = [f"{first / RUNS:.1%}", f"{np.mean(covered):.1%}"] if weak.any() else ["–"] * 2
            rows.append([name, loss, f"{reported / RUNS:.1%}", *rates])
    publish(
        "slices_simulation",
        ["Planted", "Loss", "Reports a slice", "Finds it first", "Intervals cover"],
        rows,
        note=f"{RUNS} tables of 20,000 rows by 15 columns for each line. The planted slice holds "
        "5% of the rows, with three times the mean loss of the others. It counts as found if the "
        "first slice and it share over half of their union.",
    )


def tree_slice(encoded, errors, fresh):
    tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=0.01, random_state=0)
    tree.fit(encoded, errors)
    return tree.predict(fresh) == tree.predict(encoded).max()


def sliceline_slice(table, errors, fresh, alpha):
    both = pl.concat([table, fresh])
    numeric = both.select(pl.selectors.numeric())
    binner = KBinsDiscretizer(10, encode="ordinal", quantile_method="averaged_inverted_cdf")
    binner.fit(numeric[: len(table)].to_numpy())
    labels = both.select(pl.selectors.string().fill_null("?").rank("dense")).to_numpy()
    codes = np.column_stack([binner.transform(numeric.to_numpy()), labels])
    finder = Slicefinder(alpha=alpha, k=1, max_l=3, min_sup=len(table) // 100, verbose=False)
    finder.fit(codes[: len(table)], errors)
    return finder.transform(codes[len(table) :])[:, 0] > 0


def adult(folder):
    files = [Path(folder, name) for name in ("adult.data.gz", "adult.test.gz")]
    parts = [sp.read_table(file, header=False, skip_rows=i) for i, file in enumerate(files)]
    table = pl.concat(parts).rename(dict(zip(parts[0].columns, ADULT.split(), strict=True)))
    results = {}
    for seed in range(5):
        shuffled = table.sample(fraction=1, shuffle=True, seed=seed)
        X = shuffled.drop("income")
        y = shuffled["income"].str.starts_with(">").to_numpy()
        train, seen, fresh = np.array_split(np.arange(len(y)), 3)
        model = make_pipeline(sp.TableEncoder(), LGBMClassifier(verbose=-1))
        errors = 1.0 * (model.fit(X[train], y[train]).predict(X) != y)
        encoded = model[0].transform(X)
        peers = {"Tree of depth three": tree_slice(encoded[seen], errors[seen], encoded[fresh])}
        for alpha in (0.95, 0.99):
            peers[f"sliceline, α = {alpha}"] = sliceline_slice(
                X[seen], errors[seen], X[fresh], alpha
            )
        default = sp.find_slices(X[seen], errors[seen])[0].mask(X[fresh])
        for name, theirs in peers.items():
            ours = sp.find_slices(X[seen], errors[seen], min_share=theirs.mean())[0].mask(X[fresh])
            figures = [
                [mask.mean(), errors[fresh][mask].mean()] for mask in (theirs, ours, default)
            ]
            results.setdefault(name, []).append(figures)
    rows = [
        [name, *(f"{risk:.1%} on {share:.1%}" for share, risk in np.mean(figures, axis=0))]
        for name, figures in results.items()
    ]
    publish(
        "slices_adult",
        ["Peer", "Its slice", "Ours, at least that large", "Ours, by default"],
        rows,
        note="The error rate of the first slice, and its share of the rows. A third of adult "
        "trains LightGBM, a third finds the slices and a third judges them; means of five splits.",
    )


def speed():
    rng = np.random.default_rng(0)
    table = draw(1_000_000, rng, numbers=25)
    means = sum(mean_loss(table, planted) for planted in PLANTED.values()) - 0.3
    errors = rng.random(len(table)) < means
    matrix = table.with_columns(pl.selectors.string().rank("dense")).to_numpy()
    rows = []
    for name, run in {
        "`find_slices`": lambda: sp.find_slices(table, errors),
        "One default LightGBM fit": lambda: LGBMClassifier(verbose=-1).fit(matrix, errors),
    }.items():
        start = time.process_time()
        run()
        rows.append([name, f"{time.process_time() - start:.1f}"])
    note = "A million rows by 30 columns, with three planted slices."
    publish("slices_speed", ["", "Processor seconds"], rows, note=note)


if __name__ == "__main__":
    parts = {"simulation": simulation, "adult": lambda: adult(sys.argv[1]), "speed": speed}
    for part in sys.argv[2:] or parts:
        parts[part]()
