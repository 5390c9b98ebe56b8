"""Run many cases, and print the faults.

Usage: python -m tests.conformance.sweep [count] [first seed] [--gpu]

With ``--gpu`` the cases use a GPU, or the emulator. One case is replayed by a count of 1.
"""

import argparse
import tempfile
import traceback

from tests.conformance import cases, judging


def sweep(seeds, on_gpu=False):
    """Yield each case that has faults, with those."""
    for case in (cases.draw(seed, on_gpu) for seed in seeds):
        try:
            faults = judging.faults_of(case)
        except Exception:
            faults = [traceback.format_exc()]
        if faults:
            yield case, faults


def assert_sound(seeds, on_gpu=False):
    lines = [f"{case}: {faults}" for case, faults in sweep(seeds, on_gpu)]
    assert not lines, "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=20_000)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("--gpu", action="store_true")
    given, failed = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as cache:
        if given.gpu:
            from tests.backends.cuda.emulator.installing import Emulator, has_real_gpu

            if not has_real_gpu():
                Emulator(cache)
        for case, faults in sweep(range(given.first, given.first + given.count), given.gpu):
            print(case, *faults, sep="\n  ", flush=True)
            failed += 1
    print(f"{failed:,} of {given.count:,} cases have faults.")
    return failed > 0


if __name__ == "__main__":
    raise SystemExit(main())
