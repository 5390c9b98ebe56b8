"""The hard problems of `tests.sweep`, with penalties and bounds, against the exact oracle.

The test suite runs a slice. For thousands: python -m tests.lasso_sweep [count] [first seed]
"""

import warnings
from unittest import mock

import numpy as np

import fastreg
from fastreg._linalg.lasso import solve, working_set
from tests.lasso_oracle import LassoOracle
from tests.oracle import EPS, Errors
from tests.sweep import QUIET_CONDITION, RANK_MARGIN, judge_seeds, make_problem

# Where several answers are right, the root of the objective's excess is held to this.
_MAX_EXCESS = 1e-7


def _penalties(rng, X, y):
    n, options = X.shape[1], {"standardize": bool(rng.random() < 0.4)}
    if rng.random() < 0.35:
        options["penalty_factor"] = rng.choice([0, 1, 1, 0.3, 20], n)
    if (kind := rng.random()) < 0.25:
        options["bounds"] = 0, None
    elif kind < 0.45:
        with np.errstate(all="ignore"):
            typical = np.ptp(y[:, 0]) / np.ptp(X.astype(float), axis=0)
        ends = np.sort(rng.normal(size=(2, n)), axis=0) * np.nan_to_num(typical, posinf=1.0) / 4
        ends = np.where(rng.random((2, n)) < 0.6, [[-np.inf], [np.inf]], ends)
        options["bounds"] = tuple(ends)
    return options


def make_lasso(seed):
    X, y, ridge_alpha, options = make_problem(seed)
    rng = np.random.default_rng([seed, 1])
    options |= _penalties(rng, X, y)
    cells = (X - X[0]).astype(float)
    sizes = np.clip(np.abs(cells).max(axis=0), 1e-150, 1e150) ** (not options["standardize"])
    alpha = rng.choice(sizes) * np.ptp(y, axis=0) * 10 ** rng.uniform(-rng.choice([4, 14]), -1)
    return (
        X,
        y,
        alpha * (rng.random() < 0.9),
        rng.choice([1, 1, 1, 0.5, 1 - 1e-9, 0]),
        ridge_alpha,
        options,
    )


def _by_working_sets(X, y, **options):
    with (
        mock.patch.object(solve, "suits_gram", return_value=False),
        mock.patch.object(working_set, "_ADDED_COLUMNS", 2),
    ):
        return fastreg.fit_lasso(X, y, **options)


def _from_chunks(X, y, sample_weight, fit_intercept, **options):
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    chunks = [rows for rows in np.array_split(np.arange(len(X)), 3) if weights[rows].any()]
    total = sum(fastreg.moments(X[c], y[c], sample_weight=weights[c]) for c in chunks)
    return total.solve_lasso(fit_intercept=fit_intercept, **options)


def _rows_of(model):
    return zip(model.coef.T, model.intercept, model.r2, model.rss, strict=True)


def _on_path(X, y, alpha, **options):
    path = fastreg.lasso_path(X, y, alphas=np.outer([1, 30, 5, 0.5], alpha).ravel(), **options)
    return [(path.coef[k, :, k], path.intercept[k, k]) for k in range(len(alpha))]


# Each way to fit, and whether it must be quiet below `QUIET_CONDITION`.
WAYS = {
    "fit_lasso": (lambda *data, **options: _rows_of(fastreg.fit_lasso(*data, **options)), True),
    "sets": (lambda *data, **options: _rows_of(_by_working_sets(*data, **options)), True),
    "path": (_on_path, True),
    "chunks": (lambda *data, **options: _rows_of(_from_chunks(*data, **options)), False),
    "fit": (lambda *data, **options: _rows_of(fastreg.fit(*data, **options)), True),
}


def _rounding_of(dtype):
    return RANK_MARGIN * (np.finfo(dtype).eps if dtype.kind == "f" else EPS)


def _is_within_rounding(oracle, dtype):
    """Return whether the rounding of X's cells could explain its least singular value above 0."""
    least = oracle.singular_values(oracle.products, oracle.uncentred)[oracle.rank() - 1]
    return least <= _rounding_of(dtype)


def _verdict(oracle, dtype, alpha, target, found):
    coef = found[0]
    errors = Errors(*oracle.errors_at(alpha, target, *found))
    if errors.keep_promise():
        is_clear = np.abs(coef - oracle.coef.astype(float)) > 0
        stray = (coef != 0) & (oracle.coef == 0) & is_clear
        return (
            "FAULT: a zero is not exact"
            if stray.any() and oracle.is_unique(alpha, coef)
            else "kept"
        )
    if not oracle.is_unique(alpha, coef):
        excess, over_cells = oracle.excess(alpha, target, coef)
        if excess <= _MAX_EXCESS and max(errors.rss, errors.r2) <= 1e-8:
            return "another minimiser"
        if excess > _MAX_EXCESS and over_cells <= _rounding_of(dtype):
            return "dependent up to rounding"  # The exact fit is better by fitting that rounding.
    return "dependent up to rounding" if _is_within_rounding(oracle, dtype) else f"FAULT: {errors}"


def judge(seed, ways=WAYS):
    """Yield each way to fit a problem with its verdict. A fault starts with "FAULT"."""
    X, y, lasso_alpha, l1_ratio, ridge_alpha, shared = make_lasso(seed)
    for way, (run, must_be_quiet) in ways.items():
        if way == "fit" and not shared.keys() & {"bounds", "penalty_factor"}:
            continue
        alpha, ratio = (ridge_alpha, {}) if way == "fit" else (lasso_alpha, {"l1_ratio": l1_ratio})
        oracle = LassoOracle(X, y, ratio.get("l1_ratio"), **shared)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("error")
            warnings.simplefilter("always", fastreg.AccuracyWarning)
            warnings.simplefilter("always", fastreg.ConvergenceWarning)
            fits = list(run(X, y, alpha=alpha, **ratio, **shared))
        if caught:
            is_easy = must_be_quiet and oracle.rank() == oracle.n
            is_easy = is_easy and oracle.condition() < QUIET_CONDITION
            is_easy = is_easy and not _is_within_rounding(oracle, X.dtype)
            yield way, f"FAULT: {caught[0].message}" if is_easy else "warned"
        else:
            each = (_verdict(oracle, X.dtype, alpha[k], k, own) for k, own in enumerate(fits))
            yield way, min(each)


if __name__ == "__main__":
    judge_seeds(judge)
