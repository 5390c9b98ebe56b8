"""Print the correct digits on NIST's regression sets, beside the peers.

Usage, from the root of a clone: python -m benchmarks.nist <folder that holds nist/*.dat>
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import scipy.linalg
from sklearn.linear_model import LinearRegression

import fastreg
from benchmarks.timing import print_table
from tests import nist


def with_fastreg(data):
    model = fastreg.fit(data.X, data.y, fit_intercept=data.fit_intercept)
    return model.coef, model.intercept


def with_scikit_learn(data):
    model = LinearRegression(fit_intercept=data.fit_intercept).fit(data.X, data.y)
    return model.coef_, model.intercept_


def on_design(solve):
    def run(data):
        if not data.fit_intercept:
            return solve(data.X, data.y), 0.0
        parameters = solve(np.c_[np.ones(len(data.X)), data.X], data.y)
        return parameters[1:], parameters[0]

    return run


def by_qr(design, y):
    q, r = np.linalg.qr(design)
    return scipy.linalg.solve_triangular(r, q.T @ y)


SOLVERS = {
    "fastreg": with_fastreg,
    "Householder QR": on_design(by_qr),
    "`numpy.linalg.lstsq`": on_design(lambda design, y: np.linalg.lstsq(design, y)[0]),
    "scikit-learn": with_scikit_learn,
}


def measure(folder, name):
    data = nist.load(folder, name)
    digits = [data.digits(*solve(data)) for solve in SOLVERS.values()]
    return name, *(f"{value:.1f}" for value in [nist.CEILINGS[name], *digits])


if __name__ == "__main__":
    warnings.simplefilter("error", fastreg.AccuracyWarning)
    rows = (measure(Path(sys.argv[1]), name) for name in nist.CEILINGS)
    print_table(["Set", "Ceiling", *SOLVERS], rows)
