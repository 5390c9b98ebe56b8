"""NIST's Statistical Reference Datasets for linear least squares."""

import re
from typing import NamedTuple

import numpy as np

# Correct digits of the exact solution for the float64 design matrix, which no solver can beat.
CEILINGS = {
    "Norris": 14.1,
    "Pontius": 13.5,
    "NoInt1": 14.7,
    "NoInt2": 15.0,
    "Filip": 7.6,
    "Longley": 14.6,
    "Wampler1": 15.0,
    "Wampler2": 13.2,
    "Wampler3": 15.0,
    "Wampler4": 15.0,
    "Wampler5": 15.0,
}


class Dataset(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    fit_intercept: bool
    certified: np.ndarray
    certified_errors: np.ndarray

    def digits(self, coef, intercept):
        """Return the correct digits of the worst parameter, from 0 to 15."""
        found = np.r_[intercept, coef] if self.fit_intercept else coef
        return float(-np.log10(np.abs(found / self.certified - 1).max().clip(1e-15, 1))) + 0.0


def load(folder, name):
    path = folder / "nist" / f"{name}.dat"
    lines = re.findall(r"^\s+B(\d+)\s+(\S+)\s+(\S+)", path.read_text("ascii"), re.MULTILINE)
    certified = {index: values for index, *values in lines}
    table, has_intercept = np.loadtxt(path, skiprows=60), "0" in certified
    X, features = table[:, 1:], len(certified) - has_intercept
    if X.shape[1] < features:
        X = X ** np.arange(1, features + 1)
    return Dataset(X, table[:, 0], has_intercept, *np.array(list(certified.values()), float).T)
