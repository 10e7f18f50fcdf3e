"""The rules that keep `decide` quick to read."""

import ast
from pathlib import Path

import pytest

from shorttail import decide

ROOT = Path(decide.__file__).parent
MODULES = sorted(str(path.relative_to(ROOT)) for path in ROOT.rglob("*.py"))
SCREEN_LINES = 50


def nodes(module):
    return list(ast.walk(ast.parse((ROOT / module).read_text())))


def test_the_whole_policy_fits_on_a_screen():
    assert len((ROOT / "loop.py").read_text().splitlines()) <= SCREEN_LINES


@pytest.mark.parametrize("module", MODULES)
def test_no_function_needs_scrolling(module):
    functions = (node for node in nodes(module) if isinstance(node, ast.FunctionDef))
    assert not [f.name for f in functions if f.end_lineno - f.lineno >= SCREEN_LINES]


@pytest.mark.parametrize("module", [module for module in MODULES if module != "tuning.py"])
def test_every_constant_is_in_tuning(module):
    """Zero, one, the hundred of a percentage and the digits to round to are no settings."""
    everything = nodes(module)
    calls = (n for n in everything if isinstance(n, ast.Call) and ast.unparse(n.func) == "round")
    digits = [argument for call in calls for argument in call.args[1:]]
    numbers = (n for n in everything if isinstance(n, ast.Constant) and n not in digits)
    found = [(n.lineno, n.value) for n in numbers if isinstance(n.value, int | float)]
    assert not [(line, value) for line, value in found if value not in (0, 1, 100)]
