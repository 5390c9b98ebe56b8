"""Every benchmark of the asv suite runs, on small data, and two commits are judged rightly."""

import ast
import itertools
import re
import sys

import pytest

import fastreg
from tests.processes import ROOT

sys.path.append(str(ROOT / "benchmarks"))
import measuring
import regressions
from suite import problems

# Those of the GPU run in tests/backends/cuda.
CASES = {name: case for name, case in measuring.all_cases().items() if not name.startswith("Cuda")}


@pytest.mark.parametrize("name", CASES)
def test_a_case_runs(name, monkeypatch):
    monkeypatch.setattr(problems, "most_cells", 20_000)
    figures = measuring.prepare(*CASES[name], seconds=0)()
    assert figures
    assert all(figure > 0 for figure in figures.values())
    assert figures.get("digits", 10) >= 10


def names_used_in(source):
    """Yield the attributes of fastreg in some code, and in the code that it holds as text."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "fastreg":
            yield node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"\bfastreg\.(\w+)\(", node.value)


def test_every_public_function_has_a_benchmark():
    paths = (ROOT / "benchmarks/suite").glob("*.py")
    used = {name for path in paths for name in names_used_in(path.read_text("utf-8"))}
    assert {name for name in fastreg.__all__ if name.islower()} - used == set()


def rounds_of(*figures):
    return itertools.chain(figures, itertools.repeat(figures[-1])).__next__


@pytest.mark.parametrize(
    ("new", "worse"),
    [
        ([{"s": 1.4, "MB": 0.9, "digits": 11.5}], []),
        ([{"s": 3, "MB": 0.1, "digits": 12}] * 4 + [{"s": 1, "MB": 0.1, "digits": 12}], []),
        ([{"s": 1.5, "MB": 0.1, "digits": 15}], ["s"]),
        ([{"s": 0.1, "MB": 1.6, "digits": 10}], ["MB", "digits"]),
    ],
)
def test_what_counts_as_worse(new, worse):
    base = rounds_of({"s": 1, "MB": 0.1, "digits": 12})
    assert regressions.compare(base, rounds_of(*new))[1] == worse


def test_a_case_that_the_base_lacks_is_skipped(monkeypatch, capsys):
    monkeypatch.setattr(fastreg, "fit_iv", None)
    monkeypatch.setattr(sys, "stdin", ["Panels: fit_iv", "Digits: degree 5"])
    measuring.serve(["fit_iv"])
    skipped, measured = capsys.readouterr().out.splitlines()
    assert skipped == "{}"
    assert "digits" in measured
    with pytest.raises(TypeError, match="not callable"):
        measuring.serve([])


@pytest.mark.parametrize(("base", "new", "worse"), [([0.5, 1], [1], []), ([1], [1, 2], ["s"])])
def test_one_lucky_round_decides_nothing(base, new, worse):
    sides = (rounds_of(*({"s": seconds} for seconds in side)) for side in (base, new))
    assert regressions.compare(*sides)[1] == worse
