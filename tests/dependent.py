"""Seeded designs with dependent or nearly dependent columns, on which C must agree with Python.

The test suite runs a slice. For thousands: python -m tests.dependent [count] [first seed]
"""

import warnings
from types import SimpleNamespace
from unittest import mock

import numpy as np

import fastreg
from fastreg._models.many import run
from fastreg._native import fitting
from tests.oracle import Oracle
from tests.sweep import judge_seeds


def _combination(rng, X, column, is_exact):
    n = X.shape[1]
    factors = rng.integers(-2, 3, n) if is_exact else rng.normal(size=n) * 10 ** rng.uniform(-2, 2)
    factors = factors * (rng.random(n) < rng.choice([1.5 / n, 0.5]))
    factors[column] = 0
    return X @ factors.astype(X.dtype) + X.dtype.type(rng.choice([0, 0, 1, 32]))


def _features(rng, m, n):
    kind = rng.choice(["exact", "integer", "float64", "float32", "near"])
    is_exact = kind in ("exact", "integer")
    X = rng.normal(size=(m, n)) + rng.normal(size=(m, 1)) * rng.choice([0, 0, 10])
    X += 10 ** rng.uniform(0, 2 if kind == "float32" else 5, n) * (rng.random(n) < 0.3)
    X = np.round(X * 10.0 ** rng.integers(1, 6, n)) if is_exact else X
    if n > 2 and rng.random() < 0.3:
        levels = rng.integers(2, n + 1)
        X[:, :levels] = np.eye(levels)[rng.integers(levels, size=m)]
    X = X.astype({"integer": np.int64, "float32": np.float32}.get(kind, np.float64))
    for column in rng.integers(n, size=rng.integers(1, 4)):
        X[:, column] = _combination(rng, X, column, is_exact)
    if kind == "near":
        X[:, column] += np.abs(X[:, column]).max() * 10 ** rng.uniform(-16, -6) * rng.normal(size=m)
    if kind == "integer":
        return X
    if rng.random() < 0.1:
        X[rng.integers(m)] = 2.0 ** rng.integers(10, 70)
    return np.ldexp(X, np.round(rng.uniform(-1, 1, n) * rng.choice([0, 5, 12, 30])).astype(int))


def make_problem(seed):
    rng = np.random.default_rng(seed)
    m, n = rng.choice([2, 6, 14, 60, 200, 600]) + rng.integers(5), rng.integers(2, 11)
    X, p = _features(rng, m, n), rng.choice([1, 1, 2])
    cells = (X - X[0]) / np.maximum(np.abs(X - X[0]).max(axis=0), 1e-30)
    noise = rng.normal(size=(m, p)) * rng.choice([0, 1e-8, 1e-2, 1, 1], p)
    y = cells @ rng.normal(size=(n, p)) + noise + rng.choice([0, 3, 1e6], p)
    weights = None
    if rng.random() < 0.3:
        weights = 10 ** (rng.uniform(-1, 1, m) * rng.choice([1, 6])) * (rng.random(m) < 0.9)
        weights[rng.integers(m)] = 1.0
    alpha = 10 ** rng.uniform(-6, 2, p) * (rng.random(p) < 0.25)
    return X, y, alpha, {"sample_weight": weights, "fit_intercept": bool(rng.random() < 0.8)}


class Declined(Exception):
    """C has left a fit to Python."""


def _alone(X, y, **options):
    with mock.patch("fastreg._linalg.direct.adaptive.AdaptiveSolver", side_effect=Declined):
        model = fastreg.fit(X, y, **options)
    return model, model.summary().stderr


def _as_window(X, y, **options):
    """Fit the last window, with no Python for the earlier ones."""

    def finish(items, rules, table, *_):
        if table.counts[run.STATUSES, -1] == run.PENDING:
            raise Declined

    with mock.patch.object(run, "_finish", finish):
        fits = fastreg.fit_rolling(X, y, len(X), min_rows=1, threads=1, **options)
    names = "coef", "intercept", "rss", "r2", "rank"
    model = SimpleNamespace(alpha=options["alpha"], **{k: getattr(fits, k)[-1] for k in names})
    errors = np.vstack([fits.intercept_stderr[-1], fits.coef_stderr[-1]])
    return model, errors[int(not options["fit_intercept"]) :]


def _in_python(X, y, **options):
    with mock.patch.object(fitting, "fit_any_rank", return_value=None):
        model = fastreg.fit(X, y, **options)
    # Only double-double sums show the smallest terms of a dependence to a ridge.
    named = fastreg.fit(X, y, precision="extended", **options) if options["alpha"].all() else model
    return model, model.summary().stderr, _involved(named)


def _involved(model):
    return model._fields.solution.dependent


def _distance(oracle, model, other):
    """Return that of the coefficients, as the promise measures it."""
    norms = np.sqrt(oracle.products.diagonal().astype(float))[:, None]
    gap, size = (
        np.linalg.norm(coef * norms[: oracle.n], axis=0)
        for coef in (model.coef - other.coef, other.coef)
    )
    return (gap / np.maximum(size, 1e-3 * norms[oracle.n :, 0] + 1e-300)).max()


def _verdict(oracle, found, expected, rounding):
    (model, errors), (general, general_errors, involved) = found, expected
    # In Python, a large ridge fit takes its rank from float64 sums. Many fits give the true one.
    is_many_ridge = np.all(model.alpha) and not isinstance(model, fastreg.LinearFit)
    if model.rank != general.rank and not (is_many_ridge and model.rank == oracle.rank()):
        return f"FAULT: rank {model.rank}, and {general.rank} in Python"
    if isinstance(model, fastreg.LinearFit) and _involved(model) != involved:
        return f"FAULT: columns {_involved(model)}, and {involved} in Python"
    if not np.array_equal(np.isnan(errors), np.isnan(general_errors)):
        return "FAULT: other parameters have standard errors"
    if model.rank == oracle.rank() or np.all(model.alpha):
        missed = oracle.errors(model)
        return "kept" if missed.keep_promise() else f"FAULT: {missed}"
    distance = _distance(oracle, model, general)
    if distance <= 1e-10:
        return "as in Python"
    return "on another basis" if distance <= rounding else f"FAULT: {distance:.1e} from Python's"


def _rounding(X, oracle, rank):
    """Return how far two bases may disagree: the cells' rounding, times the squared condition."""
    values = oracle.singular_values(oracle.products, oracle.products.diagonal())
    squares = zip(oracle.uncentred[: oracle.n], oracle.products.diagonal(), strict=False)
    offset = max((float(given / fitted) for given, fitted in squares if fitted), default=1) ** 0.5
    eps = np.finfo(np.float32 if X.dtype == np.float32 else np.float64).eps
    return 100 * eps * offset / values[max(rank - 1, 0)] ** 2


def judge(seed):
    """Yield each way to fit a problem with its verdict. A fault starts with "FAULT"."""
    X, y, alpha, options = make_problem(seed)
    oracle = Oracle(X, y, **options)
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always")
        expected = _in_python(X, y, alpha=alpha, **options)
    is_exact = expected[0].rank == oracle.rank()
    rounding = 0 if is_exact else _rounding(X, oracle, expected[0].rank)
    for way, call in {"fit": _alone, "window": _as_window}.items():
        try:
            with warnings.catch_warnings(record=True) as own_doubts:
                warnings.simplefilter("always")
                found = call(X, y, alpha=alpha, **options)
        except Declined:
            yield way, "left to Python"
            continue
        is_louder = len(own_doubts) > len(doubts)
        yield way, "FAULT: warned" if is_louder else _verdict(oracle, found, expected, rounding)


if __name__ == "__main__":
    judge_seeds(judge)
