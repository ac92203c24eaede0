"""The source asks losses and shifts what they can do, and never what they are."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import shiftproof as sp
from shiftproof import _losses

ROOT = Path(sp.__file__).parent
MODULES = {
    path.relative_to(ROOT): ast.parse(path.read_text(encoding="utf-8"))
    for path in ROOT.rglob("*.py")
}
# "cost" is left out, because it is also the name of an option.
LOSS_NAMES = {*_losses.CLASSIFICATION_LOSSES, *_losses.REGRESSION_LOSSES, *_losses.MEASURES}
SHIFT_KINDS = {"reweighting", "kernel", "transport"}


def descendants(base):
    children = [each for each in base.__subclasses__() if each.__module__.startswith("shiftproof")]
    return {name for each in children for name in (each.__name__, *descendants(each))}


def compared_texts(tree):
    """The texts in comparisons and in the patterns of ``match``."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare | ast.MatchValue):
            yield from (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))


def checked_classes(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            yield from (part.id for part in ast.walk(node.args[1]) if isinstance(part, ast.Name))


def offenders(find, forbidden, home):
    return {
        str(path): found
        for path, tree in MODULES.items()
        if path.parts[0] != home and (found := forbidden & set(find(tree)))
    }


@pytest.fixture(autouse=True)
def every_public_class_is_loaded():
    for name in sp.__all__:
        getattr(sp, name)


def test_only_the_losses_test_a_loss():
    assert offenders(compared_texts, LOSS_NAMES | {"custom"}, "_losses") == {}
    assert offenders(checked_classes, descendants(_losses.Measure) - {"Loss"}, "_losses") == {}


def test_only_the_shifts_test_a_shift():
    assert offenders(compared_texts, SHIFT_KINDS, "_shifts") == {}
    assert offenders(checked_classes, descendants(sp.Shift), "_shifts") == {}


def test_no_package_calls_an_underscore_method_of_another():
    def is_foreign_call(node, own):
        return (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Attribute)
            and node.func.attr.startswith("_")
            and not node.func.attr.endswith("__")
            and node.func.attr not in own | {"_replace", "_asdict"}  # public in a named tuple
            and ast.unparse(node.func.value) not in ("self", "cls", "super()")
        )

    defined = {}
    for path, tree in MODULES.items():
        names = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        defined.setdefault(path.parts[0], set()).update(names)
    calls = [
        f"{path}: {ast.unparse(node.func)}"
        for path, tree in MODULES.items()
        for node in ast.walk(tree)
        if is_foreign_call(node, defined[path.parts[0]])
    ]
    assert calls == []


def test_no_modules_import_each_other_in_a_circle():
    # Imports inside functions count. A result's wording may name the result as a type.
    graph = grimp.build_graph("shiftproof", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()  # raises an error that lists the circle
