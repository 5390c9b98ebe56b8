"""The tests here use a GPU if there is one, and otherwise the emulator."""

import importlib.util
import itertools
import os
import re
import sys
from pathlib import Path

import pytest

# The test extra has none of NVIDIA's packages, and the dev extra has them on Linux only.
_CAN_RUN = sys.platform == "linux" and importlib.util.find_spec("numba_cuda")
if _CAN_RUN or os.getenv("FASTREG_REQUIRE_GPU"):
    from tests.backends.cuda.emulator.installing import Emulator, has_real_gpu
else:
    collect_ignore_glob = ["*"]

_REASONS_TO_SKIP = "real GPU|FASTREG_REFERENCE_DATA|could not import '(torch|jax)'"


def pytest_terminal_summary(terminalreporter):
    if _CAN_RUN:
        terminalreporter.line(f"CUDA tests use {'a GPU' if has_real_gpu() else 'the emulator'}.")
    else:
        terminalreporter.line("CUDA tests are left out: they need Linux and numba-cuda.")


def _is_slow_to_emulate(item):
    if not (marker := item.get_closest_marker("slow_to_emulate")):
        return False
    quick = marker.kwargs.get("unless")
    return not (quick and all(item.callspec.params[name] in quick[name] for name in quick))


def pytest_collection_modifyitems(items):
    """Apply the markers of the host's suites, where those run again in this folder."""

    def is_left_out(item):
        if not item.path.is_relative_to(Path(__file__).parent):
            return False
        is_slow = _is_slow_to_emulate(item) and not os.getenv("FASTREG_ALL_TESTS")
        return item.get_closest_marker("host_only") or (is_slow and not has_real_gpu())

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
    """Fail a test that skips for any reason but the kind of GPU, data sets, PyTorch or JAX."""
    report = yield
    if report.skipped and not re.search(_REASONS_TO_SKIP, str(report.longrepr)):
        report.outcome, report.longrepr = "failed", f"This test must not skip: {report.longrepr}"
    return report
