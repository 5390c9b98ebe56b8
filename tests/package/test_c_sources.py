"""The C sources as the package hands them out. .ci/packaging compiles them."""

from pathlib import Path

import fastreg
from tests.processes import ROOT

SOURCES = [path for path in (ROOT / "csrc").rglob("*.[ch]") if path.parent.name != "tests"]


def test_no_two_files_share_a_name():
    assert len({path.name for path in SOURCES}) == len(SOURCES)


def test_get_include_is_a_flat_copy_of_csrc():
    copies = {path.name: path.read_bytes() for path in Path(fastreg.get_include()).iterdir()}
    stale = [path.name for path in SOURCES if copies.pop(path.name, None) != path.read_bytes()]
    assert [*stale, *copies] == [], "Install again after a change in csrc/."
