"""What a release offers: its public names, their parameters, and its saved files.

At a release, ``python -m tests.package.offered`` records them in tests/saved, with the examples.
"""

import hashlib
import inspect
import json
import shutil
from pathlib import Path

import fastreg
import fastreg.jit
import fastreg.sklearn

SAVED = Path(__file__).parent.parent / "saved"


def parameters(function):
    """Return each as its name, its kind and any default, or None for what is not called."""
    if not (inspect.isfunction(function := getattr(function, "py_func", function))):
        return None
    return [
        f"{own.name} {own.kind.name}" + f" {own.default!r}" * (own.default is not own.empty)
        for own in inspect.signature(function).parameters.values()
    ]


def _members(kind):
    """Yield those that fastreg defines. The others change with scikit-learn and Python."""
    for base in kind.__mro__:
        if base.__module__.startswith("fastreg"):
            operators = "__init__", "__add__", "__radd__", "__mul__", "__rmul__"
            yield from (name for name in vars(base) if name[0] != "_" or name in operators)


def public_names():
    for module in (fastreg, fastreg.jit, fastreg.sklearn):
        for name in module.__all__:
            yield (path := f"{module.__name__}.{name}")
            if inspect.isclass(kind := getattr(module, name)):
                names = {*_members(kind), *getattr(kind, "__members__", ())}
                yield from (f"{path}.{own}" for own in sorted(names))


def resolve(path):
    found = fastreg
    for name in path.split(".")[1:]:
        found = getattr(found, name)
    return found


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


if __name__ == "__main__":
    folder = SAVED / f"release_{fastreg.__version__}"
    shutil.copytree(SAVED.parent.parent / "examples", folder)
    record = {path: parameters(resolve(path)) for path in public_names()}
    record |= {f"saved/{own.name}": digest(own) for own in sorted(SAVED.glob("*.[np]*"))}
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in record.items())
    (folder / "offered.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
