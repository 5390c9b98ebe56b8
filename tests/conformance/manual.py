"""The manual's table of which function takes which input, made from the lists that cases come from.

``python -m tests.conformance.manual`` writes it into its page.
"""

import re

from tests.conformance.calls import FUNCTIONS
from tests.conformance.cases import takes_kind
from tests.processes import ROOT

PAGE = ROOT / "docs" / "inputs.md"

_KINDS = {"Frames": "Polars", "Categories": "Polars, with levels", "Sparse": "CSR"}
_KINDS |= {"HDF5, zarr": "zarr"}
_LEFT_OUT = "compare", "fit_batched, stacked", "Polynomial", "RandomFourier", "Nystroem"
_ON_DASK = {"reduces": "by chunks", "gathers": "gathers X", "refuses": "no"}


def _cells(function):
    def answer(is_so):
        return "yes" if is_so else "no"

    return (
        *(answer(takes_kind(function, kind)) for kind in _KINDS.values()),
        _ON_DASK[function.dask],
        answer(function.takes & {"gaps", "gaps in X"}),
        answer("maps" in function.takes),
        function.with_gpu,
    )


def table():
    """Return Markdown, with a row for all functions that are alike."""
    rows, seen = {}, set()
    for entry, function in FUNCTIONS.items():
        name, _, variant = entry.partition(", ")
        cells, is_first = _cells(function), name not in {own for own, _ in seen}
        if (name, cells) not in seen and entry not in _LEFT_OUT:
            shown = "`fastreg.sklearn`" if name.startswith("sklearn.") else f"`{name}`"
            rows.setdefault(cells, {})[shown if is_first else f"{shown} {variant}"] = None
        seen.add((name, cells))
    header = "Function", *_KINDS, "Dask", "`missing`", "`features`", "X on a GPU"
    lines = [header, ["---"] * len(header), *((", ".join(n), *own) for own, n in rows.items())]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    text = re.sub(r"(?m)^\| Function .*\n(\|.*\n)*", table(), PAGE.read_text("utf-8"))
    PAGE.write_text(text, "utf-8")
