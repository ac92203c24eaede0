"""Neither the figures nor the model file lean on training rows."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

import shiftproof as sp


def test_validation_in_time_judges_only_unseen_units():
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(80), 5)
    X, y = rng.normal(size=(80, 2))[unit], rng.normal(size=80)[unit]
    model = sp.RobustAutoRegressor(learners=[DecisionTreeRegressor(random_state=0)])
    model.fit(X, y, time=unit // 10 + np.arange(400) % 5, sample_unit=unit)
    assert "unseen units" in model.report_.validation
    assert model.report_.ordinary_risk > y.var()  # the target is noise


def test_copies_of_a_row_do_not_become_a_centre():
    X = np.repeat(np.random.default_rng(0).normal(size=(60, 3)), 5, axis=0)
    model = sp.RobustAutoRegressor(learners="kernel").fit(X, np.sin(X[:, 0]))
    rows = model.model_.blend.encoding.linear(X)
    terms = [term for member in model.model_.blend.members for term in member.terms]
    (centres,) = [term.centres for term in terms if hasattr(term, "centres")]
    assert not np.isclose(rows[:, None], centres, atol=1e-5).all(axis=2).any()


@pytest.mark.parametrize("seed", [4, 9, 13])
def test_noise_that_is_lucky_in_the_folds_gets_no_claim_of_skill(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(300, 10)), rng.normal(size=300) > 0.5
    assert sp.RobustAutoClassifier().fit(X, y).report_.skill == "none"
