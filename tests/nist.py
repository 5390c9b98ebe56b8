"""NIST's Statistical Reference Datasets for linear least squares."""

import re
from typing import NamedTuple

import numpy as np
from statsmodels.datasets import longley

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


# These need no file.
IN_EVERY_CLONE = "Longley", "Wampler1", "Wampler2"

# NIST's certified parameters and their standard errors, the intercept first.
_LONGLEY = [
    (-3482258.63459582, 890420.383607373),
    (15.0618722713733, 84.9149257747669),
    (-0.358191792925910e-01, 0.334910077722432e-01),
    (-2.02022980381683, 0.488399681651699),
    (-1.03322686717359, 0.214274163161675),
    (-0.511041056535807e-01, 0.226073200069370),
    (1829.15146461355, 455.478499142212),
]


def built_in(name):
    """Return Longley's data as statsmodels bundles it, or Wampler's from its formula."""
    if name == "Longley":
        data = longley.load_pandas()
        return Dataset(data.exog.to_numpy(), data.endog.to_numpy(), True, *np.transpose(_LONGLEY))
    powers = np.arange(21)[:, None] ** np.arange(6)
    divisors = {"Wampler1": 1, "Wampler2": 10}[name] ** np.arange(6)
    y = powers @ divisors[::-1] / divisors[-1]  # Whole numbers, and then one rounding.
    return Dataset(powers[:, 1:].astype(float), y, True, 1 / divisors, np.zeros(6))


def load(folder, name):
    path = folder / "nist" / f"{name}.dat"
    lines = re.findall(r"^\s+B(\d+)\s+(\S+)\s+(\S+)", path.read_text("ascii"), re.MULTILINE)
    certified = {index: values for index, *values in lines}
    table, has_intercept = np.loadtxt(path, skiprows=60), "0" in certified
    X, features = table[:, 1:], len(certified) - has_intercept
    if X.shape[1] < features:
        X = X ** np.arange(1, features + 1)
    return Dataset(X, table[:, 0], has_intercept, *np.array(list(certified.values()), float).T)
