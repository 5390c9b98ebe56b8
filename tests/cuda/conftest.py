"""The tests here use a GPU if there is one, and otherwise the emulator."""

import itertools
import os
import re
import sys

import pytest

# The dev extra brings NVIDIA's packages to Linux only. There, missing ones are an error.
if sys.platform == "linux":
    from tests.cuda.emulator.installing import Emulator, has_real_gpu
else:
    collect_ignore_glob = ["*"]

_REASONS_TO_SKIP = "real GPU|FASTREG_REFERENCE_DATA"


# Of the suites that run again here, these tests are about the host's memory and backends.
_HOST_ONLY = "auto_picks_by_size|test_repr|no_gram_matrix_and_no_copy|no_square_matrix|a_shuffle"
_HOST_ONLY += "|no_copy_of_x|summed_once|only_the_matrix_is_square|TestPresentation|TestChoice"
_HOST_ONLY += "|TestOnManyRows|test_rules|takes_one_matrix|random_waves|short_rows|the_logarithm"

# These take millions of rows or thousands of launches. Shorter ones cover the same code.
_SLOW_TO_EMULATE = (
    r"many_blocks_and_tasks|rounding_does_not_grow|many_small_chunks|TestStopping|uneven_rows"
    r"|sorted_rows|a_batch_of_all_rows|divergence_suggests|dependent_columns_reach|raw_published"
    r"|test_reaches_fit\[(moments|.*-1\]|.*scales0)|wide_ridge.*(-1|-32)\]|same_steps\[moments"
    r"|cover|those_of_refits\[(True-False|.*-True-True-(?!rare|plain))|test_splitters\[wide|the_evidence"
    r"|those_of_refits\[False-True-(True|False-(?!plain|wide))|absent_rows\[.*(reversed|F-f4)"
)


def pytest_terminal_summary(terminalreporter):
    if sys.platform == "linux":
        terminalreporter.line(f"CUDA tests use {'a GPU' if has_real_gpu() else 'the emulator'}.")


def pytest_collection_modifyitems(items):
    def is_left_out(item):
        if not item.nodeid.startswith(("tests/cuda/public/", "tests/cuda/test_conformance")):
            return False
        is_slow = re.search(_SLOW_TO_EMULATE, item.nodeid) and not os.getenv("FASTREG_ALL_TESTS")
        return re.search(_HOST_ONLY, item.nodeid) or (is_slow and not has_real_gpu())

    items[:] = itertools.filterfalse(is_left_out, items)


@pytest.fixture(scope="session", autouse=True)
def emulator(tmp_path_factory):
    """Return the emulator, or None on a machine with a GPU."""
    if has_real_gpu():
        return None
    if os.getenv("FASTREG_REQUIRE_GPU"):
        pytest.exit("FASTREG_REQUIRE_GPU is set, but there is none. See fastreg.show_config().", 1)
    folder = tmp_path_factory.getbasetemp()
    return Emulator(folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder)


@pytest.fixture(autouse=True)
def _no_misuse_of_the_driver(emulator):
    yield
    if emulator:
        faults, emulator.driver.faults = emulator.driver.faults, []
        left_current, emulator.driver.contexts[:] = emulator.driver.contexts[:], []
        if faults:
            raise faults[0]
        assert left_current == []


@pytest.fixture
def real_gpu(emulator):
    if emulator:
        pytest.skip("needs a real GPU")


@pytest.fixture
def emulated(emulator):
    """Return the emulator's driver, with its counts at zero."""
    if not emulator:
        pytest.skip("looks inside the emulator, and this machine has a real GPU")
    emulator.driver.counts.clear()
    return emulator.driver


@pytest.fixture(scope="session")
def backend():
    return "cuda"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Fail a test that skips for any reason but the kind of GPU or missing data sets."""
    report = yield
    if report.skipped and not re.search(_REASONS_TO_SKIP, str(report.longrepr)):
        report.outcome, report.longrepr = "failed", f"This test must not skip: {report.longrepr}"
    return report
