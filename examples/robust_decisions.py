"""Three decisions with `minimize`: a newsvendor, a CVaR portfolio and a support vector machine."""

import numpy as np
from scipy.optimize import LinearConstraint
from sklearn.svm import SVC

import shiftproof as sp

rng = np.random.default_rng(0)

print("Newsvendor: a copy left over costs 1, a missed sale costs 9.")
demand = rng.gamma(9, 10, size=40)


def cost(order, demand):
    return np.maximum(order - demand, 9 * (demand - order))


busier = rng.gamma(9, 12.5, size=100_000)
for shift in ("kl:0", "kl:0.1", sp.MMD(0.05, domain=(0, 250))):
    result = sp.minimize(cost, 100.0, demand, shift=shift, bounds=(0, None))
    print(
        f"  {shift!s:9} order {result.x:4.0f}   cost as observed {result.ordinary_risk:5.1f}   "
        f"worst case {result.worst_case_risk:5.1f}   "
        f"if demand rises 25%: {cost(result.x, busier).mean():5.1f}"
    )

print("Portfolio: the mean loss, in percent, of the worst tenth of days.")
returns = rng.normal([0.05, 0.1, 0.2], [0.6, 1.0, 2.0], size=(200, 3))
crisis = rng.random(200) < 0.05
returns[crisis, 0] -= 1.5  # the calmest asset is the one that fails in a crisis


def tail_loss(x, returns):
    """Rockafellar and Uryasev's form: the last entry of x becomes the value at risk."""
    return x[3] + np.maximum(-returns @ x[:3] - x[3], 0) / 0.1


for shift in ("kl:0", "kl:0.1"):
    result = sp.minimize(
        tail_loss,
        np.zeros(4),
        returns,
        shift=shift,
        sample_group=crisis,  # crises may become more common
        bounds=[(0, 1)] * 3 + [(None, None)],
        constraints=LinearConstraint([1, 1, 1, 0], 1, 1),
    )
    print(
        f"  {shift:9} holdings {result.x[:3].round(2)}   worst case {result.worst_case_risk:.2f}, "
        f"with crises on {result.worst_case_probabilities[1]:.0%} of days"
    )

print("Support vector machine: the hinge loss under a ball of radius 0.")
y = rng.choice([-1, 1], size=80)
X = rng.normal(size=(80, 2)) + np.outer(y, [1, 0.5])


def hinge(x, rows):
    margins = rows[:, 2] * (rows[:, :2] @ x[:2] + x[2])
    return np.maximum(1 - margins, 0) + x[:2] @ x[:2] / (2 * len(y))


print(f"  SVC       coefficients {SVC(kernel='linear', tol=1e-6).fit(X, y).coef_[0].round(3)}")
for shift in ("mmd:0", "mmd:0.02"):
    result = sp.minimize(hinge, np.zeros(3), np.column_stack([X, y]), shift=shift)
    print(f"  {shift:9} coefficients {result.x[:2].round(3)}")
