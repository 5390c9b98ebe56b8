"""Plant faults in a copy of the package, and check that the sample of the tests catches each.

Usage: python -m tests.conformance.planted
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.conformance.test_sample import SAMPLE
from tests.processes import ROOT

# Each is a file, some of its text, and a faulty text that matters only beyond a threshold.
FAULTS = {
    "A frame's later slabs read its first columns": (
        "_backends/cpu/kernels/packers/pack_columns.py",
        "(columns.first + column)",
        "column",
    ),
    "Wide rows lose a column between two blocks of features": (
        "_data/matrix.py",
        "dense_differences(part, block.to_numpy(), rows,",
        "dense_differences(part, block.to_numpy() * (np.arange(block.shape[1]) >= "
        "bool(part.start)), rows,",
    ),
    "The first width past the narrow kernel loses its weights": (
        "_backends/cpu/passes.py",
        "    order = in_place_order(rows)\n",
        "    order = in_place_order(rows)\n"
        "    if rows.width == tuning.narrow_width(order) + 1:\n"
        "        rows = rows._replace(weights=None)\n",
    ),
    "The scan for gaps misplaces those after its first block of rows": (
        "_models/common/missing_rows.py",
        "part.start + np.flatnonzero(",
        "np.flatnonzero(",
    ),
}


def first_catch(name):
    """Return the first case of the sample that fails with a fault planted, or None."""
    file, sound, faulty = FAULTS[name]
    with tempfile.TemporaryDirectory() as copy:
        for folder in ("fastreg", "tests", "csrc"):
            shutil.copytree(ROOT / folder, Path(copy, folder))
        path = Path(copy, "fastreg", file)
        text = path.read_text("utf-8")
        assert text.count(sound) == 1, f"{file} has changed."
        path.write_text(text.replace(sound, faulty), "utf-8")
        command = sys.executable, "-m", "tests.conformance.sweep", str(len(SAMPLE))
        with subprocess.Popen(command, cwd=copy, stdout=subprocess.PIPE, text=True) as sweep:
            case, fault = sweep.stdout.readline(), sweep.stdout.readline()
            sweep.kill()
    assert case, "The sample did not run."
    return case + fault if case.startswith("Case") else None


if __name__ == "__main__":
    catches = []
    for name in FAULTS:
        catches.append(first_catch(name))
        print(name, catches[-1] or "was missed.", sep="\n", flush=True)
    sys.exit(not all(catches))
