import numpy as np
import pytest
from numpy.testing import assert_allclose

import shiftproof as sp
from shiftproof._data.groups import encode
from shiftproof._estimators.adversary import HeldOutAdversary


@pytest.mark.parametrize("shift", ["kl:0", "kl:0.2", "chi2:5", "tv:0.1", "cvar:0.5", "worst"])
def test_the_shortcut_for_two_groups_gives_the_worst_case(shift):
    shift, rows = sp.as_shift(shift), np.arange(10)
    adversary = HeldOutAdversary(shift, encode(rows < 3), np.ones(10), rows)
    losses = np.array([[0.1, 0.4], [0.4, 0.1], [0.2, 0.2], [-1.0, 30.0]])
    risks = [shift.worst_case(line, [0.7, 0.3]).risk for line in losses]
    assert_allclose(np.vecdot(adversary.worst_mixes(losses), losses), risks)
