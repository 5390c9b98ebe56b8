"""The line between the host's side of the backend and the kernels, and the key of their cache."""

import ast
import graphlib
import importlib
import importlib.util
from pathlib import Path

from fastreg._backends.fingerprint import source_digest
from tests.processes import ROOT, script

CPU, KERNELS = "fastreg._backends.cpu", "fastreg._backends.cpu.kernels"


def name_of(path):
    parts = path.resolve().relative_to(ROOT.resolve()).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


PATHS = {name_of(path): path for path in (ROOT / "fastreg").rglob("*.py")}
MODULES = [name for name in PATHS if name.startswith(CPU)]
HOST = [name for name in MODULES if not name.startswith(KERNELS)]


def imports_of(module):
    """Yield each module that is imported, even in a function, and the name taken from it if any."""
    package = name_of(PATHS[module].parent)
    for node in ast.walk(ast.parse(PATHS[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                whole = f"{base}.{alias.name}"
                yield (whole, None) if whole in PATHS else (base, alias.name)


def host_modules_importing(*prefixes):
    return {own for own in HOST for other, _ in imports_of(own) if other.startswith(prefixes)}


def test_the_host_imports_no_compiler_and_has_few_ways_to_the_kernels():
    assert host_modules_importing("numba", "llvmlite") == set()
    assert host_modules_importing(KERNELS) == {
        f"{CPU}.{name}" for name in ("compiled", "target", "building")
    }


def test_the_jit_loads_numba_at_the_first_pass():
    printed = script(
        f"""
        import importlib, sys
        for name in {HOST}:
            importlib.import_module(name)
        print("numba" in sys.modules or "llvmlite" in sys.modules)
        fastreg.gram([2], backend="cpu")
        print("numba" in sys.modules)
    """,
        FASTREG_KERNELS="jit",
    )
    assert f"{CPU}.passes" in HOST
    assert printed.split() == ["False", "True"]


def test_threads_may_race_to_load_the_kernels():
    printed = script(
        """
        from concurrent.futures import ThreadPoolExecutor
        from fastreg._backends.cpu import compiled, tuning
        wanted = [lambda: compiled.kernel("merge_two_words"), lambda: tuning.NARROW_TILE] * 4
        with ThreadPoolExecutor(8) as pool:
            print(all(pool.map(lambda load: load(), wanted)))
    """,
        FASTREG_KERNELS="jit",
    )
    assert printed == "True"


def test_imports_make_no_circle():
    graph = {own: {other for other, _ in imports_of(own)} for own in MODULES}
    graphlib.TopologicalSorter(graph).prepare()


def test_the_cache_key_covers_all_that_kernels_freeze(monkeypatch):
    digested = set()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", lambda path: digested.add(name_of(path)) or b"")
        source_digest.__wrapped__("cpu")

    reached = [name for name in MODULES if name not in HOST]
    assert set(reached) <= digested
    for own in reached:  # This grows.
        for other, name in imports_of(own):
            if other in digested:
                reached += [other] * (other not in reached)
            elif other in PATHS and own.startswith(KERNELS):
                assert name in ("Array", "Floats", "Integers"), (own, other)  # For annotations.
            elif other in PATHS:  # A host module may call others, but not pass on their constants.
                assert name, (own, other)
                assert callable(getattr(importlib.import_module(other), name)), (own, other, name)
    assert {f"{CPU}.tuning", f"{CPU}.layout", "fastreg._backends.recipes"} <= set(reached)
