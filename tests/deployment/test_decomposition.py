import numpy as np
import polars as pl
import pytest

import shiftproof as sp


def draw(rows, seed, *, mean=0.0, harder=0.0):
    """The error rate rises with x, and by ``harder`` in the shop "b"."""
    rng = np.random.default_rng(seed)
    x = rng.normal(mean, size=rows)
    shop = rng.choice(list("abc"), rows)
    rate = 0.5 / (1 + np.exp(1 - 2 * x)) + harder * (shop == "b")
    return pl.DataFrame({"x": x, "shop": shop}), rng.random(rows) < rate


def test_moved_inputs_leave_nothing_to_the_relation():
    found = sp.explain_change(*draw(8000, 0), *draw(3000, 1, mean=1))
    assert found.change > 0.12
    assert found.relation_interval[0] < 0 < found.relation_interval[1] < 0.04
    assert found.inputs + found.relation == pytest.approx(found.change)
    assert found.changed_regions == ()
    assert found.grown_regions[0].rule.startswith("x > ")
    assert "Label more rows" in str(found)


def test_a_changed_relation_is_measured_and_located():
    found = sp.explain_change(*draw(4000, 0), *draw(4000, 1, harder=0.3))
    assert found.relation_interval[0] < 0.1 < found.relation_interval[1]
    assert abs(found.inputs) < 0.015
    (region,) = found.changed_regions
    assert region.rule == "shop = b"
    assert region.new_risk - region.old_risk == pytest.approx(0.3, abs=0.06)
    assert found.grown_regions == ()


def test_tables_with_nothing_in_common_get_no_split():
    found = sp.explain_change(*draw(500, 0), *draw(500, 1, mean=20))
    assert (found.inputs, found.relation, found.to_dict()["relation"]) == (None, None, None)
    assert "too unlike" in found.to_html()


def test_too_few_rows_are_refused():
    with pytest.raises(sp.InputError, match="at least 50"):
        sp.explain_change(*draw(500, 0), *draw(20, 1))
