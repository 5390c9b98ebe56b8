"""What the package takes from csrc/: sources, which .ci/packaging compiles, and tolerances."""

from pathlib import Path

from _fastreg_c import lib

import fastreg
from fastreg._base import tolerances
from tests.processes import ROOT

SOURCES = [path for path in (ROOT / "csrc").rglob("*.[ch]") if path.parent.name != "tests"]


def test_no_two_files_share_a_name():
    assert len({path.name for path in SOURCES}) == len(SOURCES)


def test_get_include_is_a_flat_copy_of_csrc():
    copies = {path.name: path.read_bytes() for path in Path(fastreg.get_include()).iterdir()}
    stale = [path.name for path in SOURCES if copies.pop(path.name, None) != path.read_bytes()]
    assert [*stale, *copies] == [], "Install again after a change in csrc/."


def test_every_tolerance_is_that_of_the_c_library():
    for name in filter(str.isupper, vars(tolerances)):
        value = getattr(tolerances, name)
        assert (value, type(value)) == (getattr(lib, name), tolerances.__annotations__[name])
