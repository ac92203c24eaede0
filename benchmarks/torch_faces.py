"""Finding sunglasses on unseen people: plain training, PGD, WRM and ARKS under attack.

Usage: python benchmarks/torch_faces.py DATA_FOLDER
The folder holds images/faces.npz. A stopped run resumes.
"""

from functools import cache, partial

import numpy as np
from harness import publish, remembered
from torch_shared import PERCENT, SEEDS, main, spread

from shiftproof.torch import ARKS, PGD, WRM, attack_curve

# isort: split
import sunglasses
from sunglasses import ATTACK, FOLDS, SEARCH

METHODS = {
    "Plain": lambda: sunglasses.plain,
    "ARKS, bandwidth 0.08": partial(ARKS, 0.08, **SEARCH),
    "WRM, penalty 4": partial(WRM, 4, **SEARCH),
    "PGD, radius 0.3": partial(PGD, 0.3, norm="l2", **SEARCH),
    "ARKS, bandwidth 0.2": partial(ARKS, 0.2, **SEARCH),
    "WRM, penalty 1.5": partial(WRM, 1.5, **SEARCH),
    "PGD, radius 0.15": partial(PGD, 0.15, norm="l2", **SEARCH),
}
ERRORS = ["Clean", "ℓ₂ 0.25", "ℓ₂ 0.35", "ℓ∞ 0.03", "Transferred ℓ₂ 0.35", "Transferred ℓ∞ 0.03"]
LOSSES = ["Loss", "Loss under attack", "Certificate (estimate)"]


def faces(options):
    parts = [sunglasses.load(options.folder / "images", fold) for fold in range(FOLDS)]
    counts = np.array([len(y) for _, (_, y) in parts])

    @cache
    def warm(fold, seed):
        return sunglasses.warm_up(*parts[fold][0], seed=seed)

    def run(name, fold, seed):
        training, test = parts[fold]
        model = sunglasses.train(warm(fold, seed), METHODS[name](), *training, seed=seed)
        attack = partial(attack_curve, source=warm(fold, (seed + 1) % len(SEEDS)), **ATTACK)
        l2 = attack(model, *test, sizes=[0.25, 0.35], norm="l2")
        linf = attack(model, *test, sizes=[0.03])
        errors = [l2.clean, *l2.white_box, *linf.white_box, l2.transferred[1], *linf.transferred]
        certificate, attacked = sunglasses.certify_and_attack(model, *test)
        return [*errors, certificate.ordinary_risk, attacked, certificate.risk]

    def measured(name, fold, seed):
        return remembered("torch", f"faces-{name}-{fold}-{seed}", partial(run, name, fold, seed))

    errors, losses = [], []
    for name in METHODS:
        runs = np.array([[measured(name, fold, seed) for seed in SEEDS] for fold in range(FOLDS)])
        pooled = np.average(runs, axis=0, weights=counts).T
        unseen = np.average(runs[1:], axis=0, weights=counts[1:]).mean(axis=0)
        later = f"{100 * unseen[0]:.1f}, {100 * unseen[2]:.1f}"
        errors.append([name, *map(spread, pooled[: len(ERRORS)]), later])
        losses.append([name, *(f"{each.mean():.2f}" for each in pooled[len(ERRORS) :])])
    header = ["Training", *ERRORS, "Clean and ℓ₂ 0.35 without the first fold"]
    publish("torch_faces", header, sorted(errors), note=PERCENT)
    note = "Cross-entropy on unseen people; mean over four folds and three seeds."
    publish("torch_faces_certified", ["Training", *LOSSES], sorted(losses), note=note)


if __name__ == "__main__":
    main(__doc__, [faces])
