"""The examples in the manual and in docstrings print what they say."""

import doctest

import pytest

import fastreg
from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = {page.name: page.read_text("utf-8") for page in PAGES}
TEXTS |= {name: getattr(fastreg, name).__doc__ for name in fastreg.__all__}


@pytest.mark.parametrize("name", [name for name, text in TEXTS.items() if ">>>" in text])
def test_examples(name):
    examples = doctest.DocTestParser().get_doctest(TEXTS[name], {}, name, name, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)  # pandas pads lines.
    assert runner.run(examples).failed == 0
