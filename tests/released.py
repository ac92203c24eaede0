"""The public interface as a list of facts, one to a line.

``python -m tests.released`` prints it. ``released.txt`` is that output for the last release.
"""

import dataclasses
import inspect
import json
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
from click.testing import CliRunner

import shiftproof as sp
import shiftproof.torch
from shiftproof._cli.main import main

ROW = np.arange(240)
X = np.column_stack([np.sin(ROW), np.cos(3 * ROW)])
TARGET = X @ [2, 1] + np.sin(ROW**2)
LABEL = (TARGET > 0).astype(int)
PREDICTED = (X[:, 0] > 0).astype(int)
GROUP = ROW % 3
PERIOD = ROW // 80

COMMAND_LINES = [
    "fit a.csv --target y --group g --drop p --drop t --learner linear -o m",
    "fit a.csv --target y --learner linear --time t --test b.csv -o other",
    "audit a.csv --model m --fail-above 0.9",
    "audit a.csv --target y --prediction p --group g --time t --periods 3",
    "audit b.csv --model m --reference 2.json",
    "compare a.csv b.csv --group g --model m",
]


def signature_facts(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name.startswith("_"):
            continue
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{name} takes {each.kind.description} arguments"
            continue
        if each.kind != each.KEYWORD_ONLY:
            yield f"{name} takes {each.name} at {place}"
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{name} takes {each.name}"
        if default and " at 0x" not in default:
            yield f"{name} takes {each.name}{default}"


def class_facts(name, cls):
    """What the library's own classes define. scikit-learn and PyTorch answer for the rest."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("shiftproof")]
    members = {member for base in ours for member in vars(base)}
    if dataclasses.is_dataclass(cls):
        members |= {field.name for field in dataclasses.fields(cls)}
    for member in members:
        if member.startswith(("_", "set_")):
            continue
        yield f"{name} has {member}"
        if inspect.isfunction(getattr(cls, member, None)):
            yield from signature_facts(f"{name}.{member}", getattr(cls, member))


def is_called_by_users(value):
    """Exceptions and results are built by the library alone."""
    if not inspect.isclass(value) or issubclass(value, sp.Shift | sp.Kernel):
        return True
    return not (issubclass(value, Exception) or dataclasses.is_dataclass(value))


def python_facts():
    for module in (sp, shiftproof.torch):
        for short in module.__all__:
            name = f"{module.__name__}.{short}"
            value = getattr(module, short)
            yield f"{name} exists"
            if is_called_by_users(value):
                yield from signature_facts(name, value)
            if inspect.isclass(value):
                yield from class_facts(name, value)


def key_facts(name, value):
    if isinstance(value, list):
        for item in value:
            yield from key_facts(f"{name}[]", item)
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{name} has the key {key}"
            yield from key_facts(f"{name}.{key}", item)


def results():
    """Fitted estimators and results, whose attributes no class lists."""
    frame = pl.DataFrame(X)
    yield "RobustClassifier", sp.RobustClassifier("kl:0.1").fit(frame, LABEL)
    yield "RobustRegressor", sp.RobustRegressor().fit(frame, TARGET)
    yield "RobustRegressor(MMD)", sp.RobustRegressor("mmd:0.05").fit(X[:30], TARGET[:30])
    yield "RobustClassifierCV", sp.RobustClassifierCV("kl:0.1", alphas=[0.1]).fit(X, LABEL)
    yield "RobustRegressorCV", sp.RobustRegressorCV(alphas=[0.1]).fit(X, TARGET)
    yield "RobustBoostingClassifier", sp.RobustBoostingClassifier(n_estimators=2).fit(X, LABEL)
    yield "RobustBoostingRegressor", sp.RobustBoostingRegressor(n_estimators=2).fit(X, TARGET)
    linear = sp.RobustClassifier("kl:0.1")
    yield "RobustThresholdClassifier", sp.RobustThresholdClassifier(linear).fit(X, LABEL)
    yield "TableEncoder", sp.TableEncoder().fit(frame)
    yield "audit", sp.audit(LABEL, PREDICTED, sample_group=GROUP)
    yield "tradeoff", sp.tradeoff(linear, X, LABEL, radii=[0.1], cv=2)
    yield "backtest", sp.backtest(LABEL, PREDICTED, PERIOD)
    yield "suggest_radius", sp.suggest_radius(GROUP, grow=1.5)
    yield "select_model", sp.select_model(X, LABEL, classification=True, learner="linear")


def result_facts():
    for name, result in results():
        for attribute in dir(result):
            fitted = attribute.endswith("_") or not hasattr(result, "fit")
            if fitted and not attribute.startswith("_"):
                yield f"{name} gives {attribute}"
        if hasattr(result, "to_dict"):
            yield from key_facts(f"{name}.to_dict()", result.to_dict())


def flag_facts():
    for name in main.list_commands(None):
        for parameter in main.get_command(None, name).params:
            flags = [flag for flag in parameter.opts + parameter.secondary_opts if flag[0] == "-"]
            for flag in flags:
                yield f"shiftproof {name} takes {flag}"
                for choice in getattr(parameter.type, "choices", ()):
                    yield f"shiftproof {name} takes {flag} {choice}"


def json_facts():
    table = pl.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "g": GROUP, "t": ROW, "p": PREDICTED, "y": LABEL}
    )
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table[:150].write_csv("a.csv")
        table[150:].write_csv("b.csv")
        for number, line in enumerate(COMMAND_LINES):
            result = CliRunner().invoke(main, [*line.split(), "--json"])
            assert result.exit_code in (0, 1), result.output
            Path(f"{number}.json").write_text(result.stdout)
            yield from key_facts(f"[{line}]", json.loads(result.stdout))


def facts():
    with warnings.catch_warnings(action="ignore"):
        return {*python_facts(), *result_facts(), *flag_facts(), *json_facts()}


if __name__ == "__main__":
    print("\n".join(sorted(facts())))
