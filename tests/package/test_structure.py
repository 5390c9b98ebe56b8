"""The rules of docs/development.md that keep the package in layers."""

import ast
import graphlib
import re
from collections import Counter

import pytest

import fastreg
from tests.processes import ROOT

# Each part imports only from those after it. A module belongs to the longest that it starts with.
LAYERS = [
    *("sklearn", "jit", "_jit", "_config", "_models", "_models.inference", "_features", "_linalg"),
    *("_backends", "_native", "_data", "_backends.cuda.runtime", "_backends.fingerprint"),
    *("_backends.disk_cache", "_saving", "_base"),
]

_KINDS_OF_MATRIX = (
    r"(Dense|Column|Categorical|Sparse|SparseRow|Mapped|Device|Chunked|Store)Matrix|RowSubset"
)

TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in (ROOT / "fastreg").rglob("*.py")
    if path.name != "__init__.py"
}


def layer_of(module):
    return max((name for name in LAYERS if f"{module}.".startswith(f"fastreg.{name}.")), key=len)


def nodes_that_run(node):
    """Yield all below a node, but for what only a type checker sees."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and "TYPE_CHECKING" in ast.unparse(child.test)):
            yield child
            yield from nodes_that_run(child)


def imports_of(module):
    """Return the package's modules that one imports, at its top or in its functions."""
    found = set()
    for node in nodes_that_run(TREES[module]):
        if isinstance(node, ast.ImportFrom):
            package = module.split(".")[: -node.level] if node.level else []
            source = ".".join([*package, *filter(None, [node.module])])
            found |= {source, *(f"{source}.{alias.name}" for alias in node.names)}
    return found & TREES.keys()


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    modules, above = [m for m in TREES if layer_of(m) == layer], LAYERS[: LAYERS.index(layer)]
    assert modules
    assert [
        (m, other) for m in modules for other in imports_of(m) if layer_of(other) in above
    ] == []


def test_imports_form_no_circle():
    graph = {module: imports_of(module) for module in TREES}
    assert graph["fastreg._linalg.solve"] > {
        "fastreg._linalg.direct.adaptive",
        "fastreg._native.fitting",
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


def test_no_two_classes_share_a_name():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_only_backends_ask_for_a_kind_of_matrix():
    asking = {
        module.removeprefix("fastreg.")
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "cast", "type")
        if re.search(_KINDS_OF_MATRIX, ast.unparse(node))
    }
    of_backends = "choice", "sparse.launching", "sparse.passes", "cpu.sources", "cuda.sources"
    assert asking == {f"_backends.{name}" for name in of_backends}


def test_only_the_choice_of_a_backend_compares_their_names():
    asking = {
        module
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.Match)
        for inner in ast.walk(node)
        if isinstance(inner, ast.Constant) and inner.value in ("blas", "cpu", "cuda")
    }
    assert asking == {"fastreg._backends.choice"}


def test_the_reference_lists_all_public_names_and_no_others_exist():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in fastreg.__all__ if f":: {name}\n" not in reference] == []
    assert {name for name in dir(fastreg) if name[0] != "_"} <= {*fastreg.__all__, "jit", "sklearn"}
