"""Run scikit-learn's own tests with fastreg's estimators in the place of its own.

Usage: ``python -m tests.sklearn.upstream [arguments for pytest]``. Of the tests that fit one of
ours, it counts the passes, and sorts the failures by cause. It fails if one has no known cause.
"""

import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import sklearn
from sklearn import kernel_ridge, linear_model

import fastreg.sklearn as ours
from fastreg.sklearn._base import Wrapper

ROOT = Path(sklearn.__file__).parent
SUBJECTS = "coordinate_descent", "sparse_coordinate_descent", "ridge", "base", "bayes", "common"
FILES = [f"linear_model/tests/test_{subject}.py" for subject in SUBJECTS]
FILES += ["tests/test_kernel_ridge.py"]

# For each cause, patterns that match a line of a test's name, its parameters and its error.
CAUSES = {
    "the wording of an error": [
        "(alphas_validation|l1_ratio|individual_penalties|store_cv_results).* Regex pattern did not"
    ],
    "the name in solver_": [r"test_ridge_regression\[.* assert 'cholesky' == "],
    "private calls, through a mock": ["does_not_set_precompute.* assert 0 > 0"],
    "solver, gcv_mode and precompute have no effect, and so draw no error or warning": [
        "(fit_intercept_sparse_(error|sag)|positive_error_test|_gram).* DID NOT (RAISE|WARN)",
        "limits_ridge_gcv.csr.*-svd-.* DID NOT WARN.*FutureWarning",
    ],
    "there are no iterations to count, or to run out of": [
        "DID NOT WARN.*ConvergenceWarning",
        "test_lasso_alpha_warning .* DID NOT WARN",
        "test_warm_start_convergence.* assert 1 > ",
        "test_n_iter ",
    ],
    "X is never written to": ["test_(inplace_data_preprocessing|enet_copy_X_False).* assert "],
    "input that scikit-learn refuses is fitted": [
        "(nonfinite_params|check_input_false|alphas_zero).* DID NOT RAISE",
        "(weights_greater_than_1d|positive_and_sparse).* DID NOT RAISE",
    ],
    "the fit is exact, and the test expects the error of an iteration": [
        r"test_(lasso_dual_gap|1d_multioutput_\w+_cv) AssertionError"
    ],
}


def cause_of(line):
    known = (name for name, own in CAUSES.items() if any(re.search(each, line) for each in own))
    return next(known, None)


class Tally:
    """A plugin for pytest that swaps the classes and keeps the outcomes."""

    def __init__(self):
        self.passes, self.failures, self.has_fitted = 0, defaultdict(list), False

    def pytest_configure(self):
        for name in set(ours.__all__) - {"GDRegressor"}:
            module = kernel_ridge if name == "KernelRidge" else linear_model
            setattr(module, name, getattr(ours, name))

        def validate(estimator):  # Every fit starts with this.
            self.has_fitted = True
            super(Wrapper, estimator)._validate_params()

        Wrapper._validate_params = validate

    def pytest_runtest_setup(self):
        self.has_fitted = False

    def pytest_runtest_makereport(self, item, call):
        if call.excinfo is None:
            self.passes += call.when == "call" and self.has_fitted
        elif not is_excused(item, call.excinfo):
            line = " ".join(f"{item.name} {call.excinfo.exconly()}".split())
            self.failures[cause_of(line)].append(line)


def is_excused(item, error):
    """Return whether scikit-learn itself skips the test, or expects it to fail."""
    outcomes = pytest.skip.Exception, pytest.xfail.Exception
    return error.errisinstance(outcomes) or item.get_closest_marker("xfail") is not None


def main():
    sys.dont_write_bytecode, tally = True, Tally()
    options = ["-qq", "--tb=no", "-rN", "-c/dev/null", f"--rootdir={ROOT}", "-pno:cacheprovider"]
    options += ["--disable-warnings", f"--confcutdir={ROOT}", *sys.argv[1:]]
    status = pytest.main([*(str(ROOT / name) for name in FILES), *options], [tally])
    print(f"\n{tally.passes} of {tally.passes + sum(map(len, tally.failures.values()))} passed.")
    unknown = tally.failures.pop(None, [])
    for cause, lines in tally.failures.items():
        print(f"\n{len(lines)} of them: {cause}")
        for name, count in Counter(re.match(r"\w+", line)[0] for line in lines).items():
            print(f"{count:6} {name}")
    for line in unknown:
        print(f"\nNo known cause: {line[:400]}")
    return bool(unknown) or status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)


if __name__ == "__main__":
    sys.exit(main())
