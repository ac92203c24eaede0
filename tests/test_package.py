"""What a base install must do."""

import subprocess
import sys

import shiftproof as sp

WITHOUT_EXTRAS = """
import sys


class Absent:
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] in ("torch", "dask", "distributed", "pandas", "cvxpy", "onnx"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


sys.meta_path.insert(0, Absent())
import shiftproof as sp

assert "numpy" not in sys.modules
for name in sp.__all__:
    getattr(sp, name)
print(sp.RobustClassifier().fit([[0], [1]], ["a", "b"]).predict([[2]]))
try:
    import shiftproof.torch
except ImportError as error:
    print(error)
try:
    sp.export("any.model", "any.onnx")
except ImportError as error:
    print(error)
"""


def test_the_package_works_without_its_extras_and_names_them():
    run = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True)
    assert run.stdout.startswith("['b']"), run.stderr
    assert 'pip install ".[torch]"' in run.stdout
    assert 'pip install ".[onnx]"' in run.stdout


def test_every_public_name_has_a_docstring():
    assert [name for name in sp.__all__ if not getattr(sp, name).__doc__] == []


def test_estimators_and_printed_results_load_nothing_that_draws():
    program = (
        "import sys, shiftproof as sp\n"
        "sp.RobustClassifier, sp.select_model, sp.compare, sp.update\n"
        "str(sp.audit([0, 1, 1], [0, 1, 0]))\n"
        "print(sorted({'matplotlib', 'jinja2'} & set(sys.modules)))"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout == "[]\n", run.stderr
