"""Programs that were written against a release still run. tests/saving opens its files."""

import json
import os
import subprocess
import sys

import pytest
from _fastreg_c import lib

import fastreg
from tests.package.offered import SAVED, digest, parameters, resolve
from tests.processes import ROOT

RELEASES = sorted(SAVED.glob("release_*"))
# An example that several releases share runs once.
EXAMPLES = list({digest(path): path for path in sorted(SAVED.glob("release_*/*.py"))}.values())


def breaks_calls(old, new):
    """Return whether some call that suits the old parameters fails or differs with the new."""
    if new is None:
        return True
    old, new = ([(*own.split(maxsplit=2), None)[:3] for own in both] for both in (old, new))
    places = [[own[0] for own in both if "POSITIONAL" in own[1]] for both in (old, new)]
    is_kept = (any(own in (now, (*now[:2], None)) for now in new) for own in old)
    required = {own for own in new if own[2] is None and not own[1].startswith("VAR_")}
    return places[1][: len(places[0])] != places[0] or not all(is_kept) or not required <= {*old}


@pytest.mark.parametrize("folder", RELEASES, ids=lambda path: path.name)
def test_names_parameters_and_saved_files_are_kept(folder):
    record = json.loads((folder / "offered.json").read_text("utf-8"))
    for name, old in record.items():
        if name.startswith("saved/"):
            assert digest(SAVED.parent / name) == old, name
        else:
            new = parameters(resolve(name))
            assert old is None or not breaks_calls(old, new), name


@pytest.mark.parametrize(
    ("new", "breaks"),
    [
        (lambda a, b=1, d=0, *, c=2, e=3: 0, False),
        (lambda a=0, b=1, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, True),
        (lambda a, d=0, b=1, *, c=2: 0, True),
        (lambda a, b=1, *, c=3: 0, True),
        (lambda a, b=1, *, c=2, d: 0, True),
        (lambda a, b=1: 0, True),
    ],
)
def test_a_break_is_noticed(new, breaks):
    assert breaks_calls(parameters(lambda a, b=1, *, c=2: 0), parameters(new)) == breaks


@pytest.mark.long
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_its_examples_run(path, tmp_path):
    search_path = os.pathsep.join([str(ROOT), *sys.path])
    environment = os.environ | {"PYTHONPATH": search_path, "MPLBACKEND": "agg"}
    subprocess.run([sys.executable, path], cwd=tmp_path, env=environment, check=True)


def test_the_c_header_has_the_version():
    parts = (getattr(lib, f"FASTREG_VERSION_{part}") for part in ("MAJOR", "MINOR", "PATCH"))
    major, minor, patch = map(int, parts)
    assert f"{major}.{minor}.{patch}" == fastreg.__version__
    assert 10_000 * major + 100 * minor + patch == lib.FASTREG_VERSION
