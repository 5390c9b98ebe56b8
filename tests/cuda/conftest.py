"""The tests here use a GPU if there is one, and otherwise the emulator."""

import os
import sys

import pytest

from tests.processes import python

# The dev extra brings NVIDIA's packages to Linux only. There, missing ones are an error.
collect_ignore_glob = [] if sys.platform == "linux" else ["*"]

_SKIPPABLE = {"real_gpu", "emulated", "reference_data"}


@pytest.fixture(scope="session", autouse=True)
def emulator(tmp_path_factory):
    """The emulator, or None on a machine with a GPU."""
    # A process can load only one driver, so another one looks for the real one.
    if python("-c", "from fastreg._gpu.presence import obstacle; print(obstacle())") == "None":
        return None
    from tests.cuda.emulator.installing import Emulator

    folder = tmp_path_factory.getbasetemp()
    return Emulator(folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder)


@pytest.fixture(autouse=True)
def _no_misuse_of_the_driver(emulator):
    yield
    if emulator:
        faults, emulator.driver.faults = emulator.driver.faults, []
        if faults:
            raise faults[0]
        assert emulator.driver.contexts == []


@pytest.fixture
def real_gpu(emulator):
    if emulator:
        pytest.skip("needs a real GPU")


@pytest.fixture
def emulated(emulator):
    """The emulator's driver, with its counts at zero."""
    if not emulator:
        pytest.skip("looks inside the emulator, and this machine has a real GPU")
    emulator.driver.counts.clear()
    return emulator.driver


@pytest.fixture(scope="session")
def backend():
    return "cuda"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Fail a test that skips for any reason but the kind of GPU or missing data sets."""
    report = yield
    if report.skipped and not _SKIPPABLE.intersection(item.fixturenames):
        report.outcome, report.longrepr = "failed", f"This test must not skip: {report.longrepr}"
    return report
