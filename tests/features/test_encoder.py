import datetime as dt

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone

import shiftproof as sp
from shiftproof._estimators.encoding import learn_encoding
from shiftproof._tables.kinds import SPARSE


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    size = rng.normal(1e9, 5, 200)
    size[::10] = np.nan
    return pl.DataFrame(
        {
            "size": size,
            "job": [*rng.choice(["cook", "nurse"], 196).tolist(), "poet", "spy", None, None],
            "day": [dt.date(2020, 1, 1) + dt.timedelta(int(d)) for d in rng.integers(0, 800, 200)],
            "owner": rng.random(200) < 0.5,
            "constant": 1,
            "empty": None,
        }
    )


def features(encoder, frame):
    return dict(zip(encoder.get_feature_names_out(), encoder.transform(frame).T, strict=True))


def test_numbers_are_standardised_and_gaps_flagged(table):
    encoder = sp.TableEncoder().fit(table)
    got, size = features(encoder, table), table["size"].to_numpy()
    expected = np.nan_to_num((size - np.nanmean(size)) / np.nanstd(size))
    np.testing.assert_allclose(got["size"], expected, atol=1e-6)
    np.testing.assert_array_equal(got["size=(missing)"], np.isnan(size))
    assert encoder.unused_columns_ == ["constant", "empty"]


def test_rare_and_unseen_categories_share_a_feature(table):
    encoder = sp.TableEncoder().fit(table)
    new = table.head(6).with_columns(job=pl.Series(["cook", " NURSE", "poet", "king", None, "?"]))
    got = features(encoder, new)
    columns = [got[f"job={label}"] for label in ("cook", "nurse", "(rare)", "(missing)")]
    np.testing.assert_array_equal(np.transpose(columns), np.eye(4)[[0, 1, 2, 2, 3, 3]])


def test_dates_give_their_place_in_the_week(table):
    got = features(sp.TableEncoder().fit(table), table)
    points = np.round([got["day (week, sin)"], got["day (week, cos)"]], 6).T.tolist()
    pairs = {(*point, day.weekday()) for point, day in zip(points, table["day"], strict=True)}
    assert len(pairs) == len({pair[:2] for pair in pairs}) == 7


def test_trees_get_categories_and_gaps_as_they_are(table):
    got = sp.TableEncoder(output="trees").fit_transform(table)
    np.testing.assert_array_equal(got["size"], table["size"])
    assert got["job"].to_list() == [*table["job"][:196], "(rare)", "(rare)", None, None]


def test_columns_match_by_name_and_are_read_as_in_training(table):
    encoder = sp.TableEncoder().fit(table)
    other = table.drop("constant").with_columns(pl.col("size", "day").cast(pl.String), extra=1)
    other = other.with_columns(owner=pl.col("owner").replace_strict({True: "Yes", False: "No"}))
    other = other.rename(lambda name: f" {name.upper()}")[:, ::-1]
    np.testing.assert_array_equal(encoder.transform(other), encoder.transform(table))
    with pytest.raises(sp.InputError, match="'job'"):
        encoder.transform(table.drop("job"))
    with pytest.raises(sp.InputError, match="'size' held numbers in training, but has 'big'"):
        encoder.transform(table.with_columns(size=pl.lit("big")))


@pytest.mark.parametrize(
    ("trained", "resaved"), [(["007", "012"], [7, 12]), (["no", "yes"], [False, True])]
)
def test_labels_survive_a_spreadsheet(trained, resaved):
    encoder = sp.TableEncoder(min_count=1).fit(pl.DataFrame({"x": trained}))
    np.testing.assert_array_equal(encoder.transform(pl.DataFrame({"x": resaved})), np.eye(2))


def test_options():
    frame = pl.DataFrame({"grade": ["a", "A", "b"], "days": [1, 999, 3]})
    encoder = sp.TableEncoder(min_count=1, match_case=True, missing=["999"], sparse_output=True)
    assert encoder.fit_transform(frame).toarray().tolist() == [
        [0, 1, 0, -1, 0],
        [1, 0, 0, 0, 1],
        [0, 0, 1, 1, 0],
    ]


def test_pandas_gives_the_same_features(table):
    frame = table.to_pandas().astype({"job": "category", "owner": "boolean"})
    expected = sp.TableEncoder().fit_transform(table)
    np.testing.assert_array_equal(sp.TableEncoder().fit_transform(frame), expected)


def test_a_few_rows_are_coded_as_they_are_among_many(table):
    encoding = learn_encoding(table)
    odd = table.head(2).with_columns(job=pl.Series([" COOK", "pilot"]))
    many = pl.concat([table, odd])
    for matrix in (encoding.linear, encoding.trees):
        np.testing.assert_array_equal(matrix(many.tail(9)), matrix(many)[-9:])


def test_summaries_of_partitions_add_up_to_the_whole(table):
    whole = sp.TableEncoder().fit(table)
    parts = [
        whole.summarise(table[a:b]) for a, b in [(0, 0), (0, 1), (1, 90), (90, 198), (198, 200)]
    ]
    merged = clone(whole).fit_summary(sum(parts[1:], parts[0]))
    np.testing.assert_allclose(merged.transform(table), whole.transform(table), atol=1e-6)


@pytest.mark.parametrize("output", ["linear", "trees"])
def test_sparse_rows_stay_sparse(output):
    def frame(*rows):
        cells = [[{"index": j, "value": v} for j, v in row.items()] for row in rows]
        return pl.DataFrame({"features": pl.Series(cells, dtype=SPARSE)})

    encoder = sp.TableEncoder(output=output).fit(frame({3: 2.0}, {3: -4.0, 10**6: 1.0}))
    got = encoder.transform(frame({}, {1: 9.0, 3: 2.0}, {10**6: 3.0, 10**6 + 1: 9.0}))
    assert sparse.issparse(got)
    assert got.toarray().tolist() == [[0, 0], [0.5, 0], [0, 3]]


@pytest.mark.parametrize("values", [list(range(200, 0, -1)), [f"row {i}" for i in range(200)]])
def test_an_identifier_is_pointed_out(table, values):
    with pytest.warns(sp.ShiftproofWarning, match="'number' looks like an identifier"):
        sp.TableEncoder().fit(table.with_columns(number=pl.Series(values)))


def test_a_column_that_gives_the_target_away_is_pointed_out(table):
    y = np.random.default_rng(1).normal(size=200)
    sp.TableEncoder().fit(table, y)
    for target, leak in [(y, 2 * y + 1), (y > 0, np.where(y > 0, "paid", "open"))]:
        with pytest.warns(sp.ShiftproofWarning, match="'leak' may give the target away"):
            sp.TableEncoder().fit(table.with_columns(leak=leak), target)


def test_a_table_without_a_usable_column_is_refused(table):
    with pytest.raises(sp.InputError, match="No column can serve"):
        sp.TableEncoder().fit(table[["constant", "empty"]])
