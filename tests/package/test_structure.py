"""The rules of docs/development.md that keep the package in layers."""

import ast

import pytest

import fastreg
from tests.processes import ROOT

# Each part imports only from those after it.
LAYERS = [
    *("sklearn", "jit", "_jit", "_config", "_models", "_features", "_linalg", "_backends"),
    *("_native", "_data", "_saving", "_base"),
]


def nodes_of(part):
    folder = ROOT / "fastreg" / part
    for path in folder.rglob("*.py") if folder.is_dir() else [folder.with_suffix(".py")]:
        yield from ((path.name, node) for node in ast.walk(ast.parse(path.read_bytes())))


def test_every_part_has_a_layer():
    parts = {path.stem for path in (ROOT / "fastreg").iterdir() if not path.name.startswith("__")}
    assert parts - {"py", "include"} == set(LAYERS)


@pytest.mark.parametrize("part", LAYERS)
def test_imports_point_one_way(part):
    above = tuple(f"fastreg.{name}." for name in LAYERS[: LAYERS.index(part)])
    imports = [(name, n.module) for name, n in nodes_of(part) if isinstance(n, ast.ImportFrom)]
    # The CUDA runtime knows nothing of least squares, and matrices on a GPU are built on it.
    imports = [each for each in imports if ".cuda.runtime" not in f"{each[1]}"]
    assert [each for each in imports if f"{each[1]}.".startswith(above)] == []


def test_only_the_choice_of_a_backend_compares_their_names():
    asking = {
        name
        for part in LAYERS
        for name, node in nodes_of(part)
        if isinstance(node, ast.Compare | ast.Match)
        for inner in ast.walk(node)
        if isinstance(inner, ast.Constant) and inner.value in ("blas", "cpu", "cuda")
    }
    assert asking == {"choice.py"}


def test_the_reference_lists_all_public_names_and_no_others_exist():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in fastreg.__all__ if f":: {name}\n" not in reference] == []
    assert {name for name in dir(fastreg) if name[0] != "_"} <= {*fastreg.__all__, "jit", "sklearn"}
