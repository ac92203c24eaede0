"""ARKS, WRM and PGD under attack, and the suggested bandwidth against a search.

Usage: python benchmarks/torch_attacks.py DATA_FOLDER [--only fashion|suggested|independent]
The folder holds images/mnist.npz. It needs Foolbox. A stopped run resumes.
--device cuda runs it on a GPU, and --fashion names the folder of Fashion-MNIST.
"""

import time
from functools import partial

import numpy as np
import torch
from harness import publish, remembered
from torch_shared import PERCENT, SEEDS, error, main, read_digits, split, spread, train

from shiftproof.torch import ARKS, PGD, WRM, attack_curve, suggest_bandwidth

# isort: split
import arks_images

SIZE = 0.1
ATTACKED_ROWS = 5000
SEARCH = {"steps": 3, "bounds": (0, 1)}
CHEBYSHEV = {"size": SIZE, "cost": "chebyshev", **SEARCH}
# The clean validation error that a method may add to that of plain training.
BUDGETS = (0.015, 0.03)
METHODS = {
    "ARKS, Chebyshev": (partial(ARKS, **CHEBYSHEV), "bandwidth", [0.065, 0.08, 0.1, 0.125]),
    "ARKS, Gaussian": (partial(ARKS, **SEARCH), "bandwidth", [0.8, 1.3, 2, 3.2]),
    "WRM, Gaussian": (partial(WRM, **SEARCH), "penalty", [1.6, 1, 0.6, 0.35]),
    "WRM, Chebyshev": (partial(WRM, **CHEBYSHEV), "penalty", [28, 20, 14, 10]),
    "PGD": (partial(PGD, **SEARCH), "radius", [0.016, 0.023, 0.033, 0.047]),
}
BANDWIDTHS = (1, 2, 4, 8)


def read_fashion(options):
    parts = [arks_images.read_fashion(options.fashion, part) for part in ("train", "t10k")]
    return split(*(torch.cat(each).to(options.device) for each in zip(*parts, strict=True)))


def white_box_error(model, x, y):
    attacked = x[:ATTACKED_ROWS], y[:ATTACKED_ROWS]
    options = {"bounds": (0, 1), "batch_size": 250}
    return attack_curve(model, *attacked, sizes=[SIZE], **options).white_box[0]


def foolbox_error(model, x, y):
    """Forty steps from a random start. A row that is wrong without an attack counts as wrong."""
    import foolbox

    attack = foolbox.attacks.LinfPGD(steps=40, abs_stepsize=0.01)
    target = foolbox.PyTorchModel(model, bounds=(0, 1), device=x.device)
    wrong = []
    for a, b in zip(x[:ATTACKED_ROWS].split(250), y[:ATTACKED_ROWS].split(250), strict=True):
        _, _, fooled = attack(target, a, b, epsilons=SIZE)
        wrong.append(fooled | (model(a).argmax(dim=1) != b))
    return torch.cat(wrong).float().mean().item()


def measured(key, criterion, training, judged, measures, seed=0):
    """Each measure of a newly trained model, and then the CPU seconds of its training."""

    def run():
        start = time.process_time()
        model = train(criterion, *training, seed=seed).requires_grad_(False)
        seconds = time.process_time() - start
        return [*(measure(model, *judged) for measure in measures), seconds]

    return remembered("torch", f"{key}-{seed}-{training[0].device}", run)


def fashion(options):
    training, validation, test = read_fashion(options)

    def validated(key, criterion):
        return measured(f"validation-{key}", criterion, training, validation, [error])[0]

    def tested(key, criterion, seed):
        measures = [error, white_box_error, foolbox_error]
        return measured(f"test-{key}", criterion, training, test, measures, seed)

    plain = validated("plain", arks_images.plain)
    lines = {}
    for name, (make, _, settings) in METHODS.items():
        added = [validated(f"{name}-{each}", make(each)) - plain for each in settings]
        lines[name] = np.polynomial.Polynomial.fit(added, np.log(settings), 1)
    *errors, _ = np.transpose([tested("plain", arks_images.plain, seed) for seed in SEEDS])
    rows = [["", "Plain", "", *map(spread, errors), ""]]
    for budget in BUDGETS:
        chosen = {name: float(f"{np.exp(line(budget)):.2g}") for name, line in lines.items()}
        runs = {name: [] for name in METHODS}
        # The methods take turns, so that a change in the machine's load hits all alike.
        for seed in SEEDS:
            for name, (make, _, _) in METHODS.items():
                runs[name].append(tested(f"{name}-{chosen[name]}", make(chosen[name]), seed))
        for name, (_, argument, _) in METHODS.items():
            *errors, seconds = np.transpose(runs[name])
            ratio = seconds.sum() / sum(run[-1] for run in runs["PGD"])
            setting = f"{argument} {chosen[name]:g}"
            rows.append([f"{100 * budget:g}", name, setting, *map(spread, errors), f"{ratio:.2f}"])
    header = ["Budget", "Method", "Chosen", "Clean", "White-box 0.1", "Foolbox 0.1", "Time ÷ PGD"]
    publish("torch_fashion", header, rows, note=f"{PERCENT} Trained on {options.device}.")


def suggested_rows(name, training, validation, test):
    def validated(key, criterion):
        measures = [error, white_box_error]
        return measured(f"{name}-validation-{key}", criterion, training, validation, measures)

    def suggestion(seed):
        first = train(arks_images.plain, *training, seed=seed, epochs=1)
        batch = (part[:256] for part in training)
        return suggest_bandwidth(first, *batch, size=SIZE, bounds=(0, 1))

    limit = validated("plain", arks_images.plain)[0] + BUDGETS[-1]
    found = {each: validated(each, ARKS(each, **SEARCH)) for each in BANDWIDTHS}
    tuned = min(found, key=lambda each: (max(found[each][0], limit), found[each][1]))
    suggestions = [suggestion(seed) for seed in SEEDS]
    ways = {
        "Plain training": [arks_images.plain for _ in SEEDS],
        f"Searched: {tuned:g}": [ARKS(tuned, **SEARCH) for _ in SEEDS],
        f"Suggested: {np.mean(suggestions):.2g}": [ARKS(each, **SEARCH) for each in suggestions],
    }
    for index, (way, criteria) in enumerate(ways.items()):
        runs = [
            measured(f"{name}-test-{index}", each, training, test, [error, white_box_error], seed)
            for seed, each in zip(SEEDS, criteria, strict=True)
        ]
        yield [name, way, *map(spread, np.transpose(runs)[:2])]


def suggested(options):
    digits = [[each.to(options.device) for each in part] for part in read_digits(options.folder)]
    rows = [
        *suggested_rows("MNIST", *digits),
        *suggested_rows("Fashion-MNIST", *read_fashion(options)),
    ]
    publish("torch_suggested", ["Data", "Bandwidth", "Clean", "White-box 0.1"], rows, note=PERCENT)


def targeted_error(model, x, y, size):
    """Foolbox's PGD on the lead of each wrong class, twice from a random start, in 50 steps."""
    import foolbox

    class Lead(foolbox.attacks.LinfPGD):
        """Foolbox lowers this loss of the class aimed at, where it would lower cross-entropy."""

        def get_loss_fn(self, target, aims):
            rows = range(len(aims))

            def loss(inputs):
                logits = target(inputs)
                return (logits[rows, self.own] - logits[rows, aims]).sum()

            return loss

    attack = Lead(steps=50, rel_stepsize=0.1)
    target = foolbox.PyTorchModel(model, bounds=(0, 1), device=x.device)
    wrong = model(x).argmax(dim=1) != y
    for offset in 2 * list(range(1, 10)):
        rows = (~wrong).nonzero()[:, 0]
        attack.own = y[rows].tolist()
        aim = foolbox.criteria.TargetedMisclassification((y[rows] + offset) % 10)
        _, moved, _ = attack(target, x[rows], aim, epsilons=size)
        wrong[rows] = model(moved).argmax(dim=1) != y[rows]
    return wrong.float().mean().item()


def independent(options):
    clothes = read_fashion(options)
    digits = [[each.to(options.device) for each in part] for part in read_digits(options.folder)]
    networks = {
        "Fashion-MNIST, ARKS": (clothes, ARKS(0.12, **CHEBYSHEV), 0.1, False),
        "MNIST, WRM": (digits, WRM(0.3, **SEARCH), 0.15, False),
        "Fashion-MNIST, PGD, convolutional": (clothes, PGD(0.1, **SEARCH), 0.15, True),
    }

    def run(parts, criterion, size, convolutional):
        training, _, test = parts
        x, y = (column[:1000] for column in test)
        model = train(criterion, *training, seed=0, convolutional=convolutional)
        model.requires_grad_(False)
        single = PGD(size, steps=15, bounds=(0, 1)).perturb(model, x, y)
        curve = attack_curve(model, x, y, sizes=[size], bounds=(0, 1), batch_size=250)
        theirs = targeted_error(model, x, y, size)
        return [curve.clean, error(model, single, y), curve.white_box[0], theirs]

    rows = []
    for name, setting in networks.items():
        errors = remembered("torch", f"targeted-{name}-{options.device}", partial(run, *setting))
        rows.append([name, setting[2], *(f"{100 * each:.1f}" for each in errors)])
    header = ["Network", "Size", "Clean", "One run of PGD", "`attack_curve`", "Foolbox, targeted"]
    publish("torch_targeted", header, rows, note="Error in percent on 1,000 test images.")


if __name__ == "__main__":
    main(__doc__, [fashion, suggested, independent], fashion=arks_images.FASHION, device="cpu")
