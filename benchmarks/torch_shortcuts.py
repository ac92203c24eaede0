"""Coloured MNIST with a group label on every row, on 200 rows, and on none.

Usage: python benchmarks/torch_shortcuts.py DATA_FOLDER [--only colour|network|backbone]
The folder holds images/mnist.npz. The backbone needs Transformers. A stopped run resumes.
"""

from functools import cache, partial

import numpy as np
import torch
from harness import publish, remembered
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, make_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from torch_shared import PERCENT, SEEDS, main, spread

from shiftproof.torch import RobustLoss, infer_groups

# isort: split
import coloured_mnist
import pretrained_backbone
from coloured_mnist import best_of, judge

CVAR_SHARES = (0.2, 0.05, 0.01)
JTT_WEIGHTS = (20, 100, 300)
DFR_ALPHAS = np.logspace(0, -5, 11)


def mean_loss(losses, groups):
    return losses.mean()


@torch.no_grad()
def balanced_refit(features_of, x, y, groups):
    """DFR: a group-balanced logistic regression, its penalty chosen by cross-validation."""
    features = features_of(x).double()
    scaler = StandardScaler().fit(features)
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(log_loss, greater_is_better=False, response_method="predict_proba")
        search = GridSearchCV(
            LogisticRegression(max_iter=2000).set_fit_request(sample_weight=True),
            {"C": 1 / (len(y) * DFR_ALPHAS)},
            scoring=scorer.set_score_request(sample_weight=True),
            cv=list(StratifiedKFold(5).split(features, groups)),
        )
        weights = compute_sample_weight("balanced", groups.numpy())
        search.fit(scaler.transform(features), y.numpy(), sample_weight=weights)
    return lambda z: torch.tensor(search.predict_proba(scaler.transform(features_of(z).double())))


def upweighted(early, x, y, weight=None):
    """JTT's loss and rows. By default the ``early`` model's errors weigh as much as the rest."""
    wrong = early(x).argmax(dim=1) != y
    weights = torch.where(wrong, float(weight or (~wrong).sum() / wrong.sum()), 1.0)
    return lambda losses, weights: losses @ weights / weights.sum(), (x, y, weights)


def few_labels(train, features_of, training, labelled, test):
    """Each method's errors. ``train(criterion, rows)`` gives a model for each epoch."""
    x, y, _ = training

    def tuned(runs):
        return best_of([model for each in runs for model in train(*each)], labelled)

    def over_rows(share):
        criterion = RobustLoss(f"cvar:{share}")
        return lambda losses, groups: criterion(losses), training

    def grouped(rows, groups):
        return RobustLoss("worst", group_counts=groups.bincount(minlength=4)), (*rows, groups)

    snapshots = train(mean_loss, training)
    first = snapshots[-1]
    *both, some = coloured_mnist.partly_labelled(training, labelled)
    alone, together, unlabelled = coloured_mnist.repairs(first, training, labelled).values()
    counts = training[2].bincount()
    models = {
        "None|Plain": first,
        "200|Balanced refit (DFR)": balanced_refit(partial(features_of, first), *labelled),
        "200|`retrain_head`, those rows alone": alone,
        "200|`retrain_head`, with the training rows as −1": together,
        "200|`RobustLoss`, with the training rows as −1": tuned(
            [(RobustLoss("worst", group_counts=counts), (*both, some))]
        ),
        "200|`infer_groups`, then `RobustLoss`": tuned(
            [grouped(both, infer_groups(first, *both, some))]
        ),
        "None|`retrain_head`": unlabelled,
        "None|Just train twice (JTT)": train(*upweighted(snapshots[0], x, y))[-1],
        "To tune|`infer_groups`, then `RobustLoss`": tuned(
            [grouped((x, y), infer_groups(first, x, y))]
        ),
        "To tune|CVaR over rows": tuned(map(over_rows, CVAR_SHARES)),
        "To tune|Just train twice (JTT)": tuned(
            map(partial(upweighted, snapshots[0], x, y), JTT_WEIGHTS)
        ),
    }
    return {name: judge(model, training, test) for name, model in models.items()}


def tabulate(name, first_columns, run):
    runs = [remembered("torch", f"{name}-{seed}", partial(run, seed)) for seed in SEEDS]
    rows = [
        [*method.split("|"), *map(spread, np.transpose([each[method] for each in runs]))]
        for method in runs[0]
    ]
    publish(name, [*first_columns, "Worst group", "At the training mix"], rows, note=PERCENT)


def colour(options):
    def run(seed):
        training, validation, test = coloured_mnist.load(options.folder / "images", seed)
        errors = {}
        for name, criterion in coloured_mnist.criteria(training[2].bincount()).items():
            model = best_of(coloured_mnist.train(criterion, training, seed=seed), validation)
            errors[name] = judge(model, training, test)
        return errors

    tabulate("torch_colour", ["Training"], run)


def network(options):
    def run(seed):
        training, validation, test = coloured_mnist.load(options.folder / "images", seed)
        labelled = [column[: coloured_mnist.LABELLED] for column in validation]
        train = partial(coloured_mnist.train, seed=seed)
        return few_labels(train, lambda model, x: model[:-1](x), training, labelled, test)

    tabulate("torch_few_labels", ["Group labels", "Method"], run)


def backbone(options):
    size = coloured_mnist.LABELLED

    @cache
    def features():
        return pretrained_backbone.load(options.folder / "images", labelled=len(SEEDS) * size)

    def run(seed):
        training, pool, test = features()
        parts = training, [column.split(size)[seed] for column in pool], test
        return few_labels(partial(pretrained_backbone.train, seed=seed), lambda _, x: x, *parts)

    tabulate("torch_backbone", ["Group labels", "Method"], run)


if __name__ == "__main__":
    main(__doc__, [colour, network, backbone])
