"""Seeded hard problems, each judged against the exact oracle.

The test suite runs a slice. For thousands: python -m tests.sweep [count] [first seed]
"""

import sys
import warnings
from collections import Counter
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import fastreg
from tests.oracle import EPS, Oracle

# A fit may not warn below this scaled condition number.
QUIET_CONDITION = 1e9

# Columns may be dropped only if a combination of them is within this many eps of zero.
RANK_MARGIN = 64


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    alpha: np.ndarray
    options: dict


def _conditioned(rng, m, n):
    """Build from an SVD, with a condition of up to 1e15."""
    k = min(m, n)
    left, right = (np.linalg.qr(rng.normal(size=(side, k)))[0] for side in (m, n))
    digits = rng.uniform(0, 15) * rng.choice([0.4, 1, 1])
    spread = np.linspace(0, 1, k) if rng.random() < 0.5 else np.arange(k) >= rng.integers(1, k + 1)
    return left * 10.0 ** (-digits * spread) @ right.T * np.sqrt(m)


def _dependent(rng, m, n):
    """Make whole numbers with exact dependences: copies, sums, constants and dummies."""
    limits = 50 * 10 ** (rng.integers(0, 11, n) * (rng.random() < 0.3))
    X = rng.integers(-limits, limits, (m, n)).astype(float)
    if n > 2 and rng.random() < 0.4:
        levels = rng.integers(2, n + 1)
        X[:, :levels] = np.eye(levels)[rng.integers(levels, size=m)]
    for column in rng.integers(n, size=rng.integers(1, 4)):
        terms = rng.integers(-2, 3, n) * (rng.random(n) < 0.4)
        terms[column] = 0
        X[:, column] = X @ terms + rng.integers(-3, 4) * rng.integers(2)
    return X


def _features(rng, m, n):
    kind = rng.choice(["conditioned", "dependent", "int64", "float32"], p=[0.6, 0.26, 0.07, 0.07])
    if kind == "int64":
        spans = 10 ** rng.integers(1, 15, n)
        return rng.integers(0, spans, (m, n)) + rng.integers(0, 2, n) * 1_700_000_000 * 10**9
    X = _dependent(rng, m, n) if kind == "dependent" else _conditioned(rng, m, n)
    if rng.random() < 0.4:
        X += np.round(10 ** rng.uniform(0, 9 if kind != "float32" else 3, n)) * rng.integers(
            2, size=n
        )
    if kind == "float32":
        return X.astype(np.float32)
    return np.ldexp(X, np.round(rng.uniform(-1, 1, n) * rng.choice([0, 10, 60, 560])).astype(int))


def _targets(rng, X, p):
    cells = (X - X[0]).astype(float)
    cells /= np.maximum(np.abs(cells).max(axis=0), 1e-300)
    slopes = rng.normal(size=(X.shape[1], p))
    signal = cells @ (slopes * (rng.random(slopes.shape) < rng.choice([0, 0.5, 1, 1, 1])))
    noise = rng.normal(size=signal.shape) * rng.choice([0, 1e-14, 1e-10, 1e-6, 1e-2, 1, 1], p)
    y = signal + noise + rng.choice([0, 0, 3, 1e4, 1e9], p)
    return y * 10.0 ** (rng.uniform(-1, 1, p) * rng.choice([0, 5, 100]))


def make_problem(seed):
    rng = np.random.default_rng(seed)
    if rng.random() < 0.12:
        m, n = rng.integers(1, 9), rng.integers(5, 27)
    else:
        m, n = rng.choice([12, 30, 100, 700, 3000]) + rng.integers(9), rng.integers(1, 11)
    X, p = _features(rng, m, n), rng.choice([1, 1, 1, 3])
    y = _targets(rng, X, p)
    weights = None
    if rng.random() < 0.35:
        weights = 10 ** (rng.uniform(-1, 1, m) * rng.choice([1, 4, 12])) * (rng.random(m) < 0.9)
        weights[rng.integers(m)] = 1.0
        weights *= 10.0 ** rng.choice([0, 0, -60, 60])
    typical = np.clip(float(np.abs(X[:, rng.integers(n)] - X[0, 0]).max()), 1e-100, 1e100)
    alpha = typical**2 * 10 ** rng.uniform(-20, 4, p) * (rng.random(p) < 0.25)
    options = {"sample_weight": weights, "fit_intercept": bool(rng.random() < 0.8)}
    return Problem(X, y, alpha, options)


def _from_chunks(X, y, alpha, sample_weight, **options):
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    order = np.argsort(X[:, 0]) if len(X) % 2 else np.arange(len(X))
    chunks = [rows for rows in np.array_split(order, 3) if weights[rows].any()]
    parts = (fastreg.moments(X[c], y[c], sample_weight=weights[c], **options) for c in chunks)
    return sum(parts).solve(alpha=alpha)


def _iteratively(X, y, **options):
    """Fit by conjugate gradients, and take the rank from a direct fit."""
    model = fastreg.fit(X, y, solver="iterative", **options)
    with warnings.catch_warnings(action="ignore"):
        rank = fastreg.fit(X, y, **options).rank
    names = "coef", "intercept", "rss", "r2", "alpha", "solver"
    return SimpleNamespace(rank=rank, **{name: getattr(model, name) for name in names})


def _as_item(call):
    """Fit as the last of many. With too few rows for that, fit alone."""

    def run(X, y, alpha, **options):
        fits = call(X, y, alpha=alpha, **options)
        if fits.status[-1] == fastreg.Status.TOO_FEW_ROWS:
            return fastreg.fit(X, y, alpha=alpha, **options)
        if fits.status[-1] == fastreg.Status.INACCURATE:
            warnings.warn("Its status is INACCURATE.", fastreg.AccuracyWarning, stacklevel=1)
        names = "coef", "intercept", "rss", "r2", "rank"
        found = {name: getattr(fits, name)[-1] for name in names}
        return SimpleNamespace(alpha=alpha, solver="many fits", **found)

    return run


def _in_batch(X, y, **options):
    return fastreg.fit_batched(X[None], y[None], **options)


# Each way to fit, and whether it must be quiet below `QUIET_CONDITION`.
WAYS = {
    "blas": (fastreg.fit, {"backend": "blas"}, True),
    "cpu": (fastreg.fit, {"backend": "cpu"}, True),
    "extended": (fastreg.fit, {"precision": "extended"}, True),
    "double": (fastreg.fit, {"precision": "double"}, False),
    "iterative": (_iteratively, {}, False),
    "chunks": (_from_chunks, {}, False),
    "batched": (_as_item(_in_batch), {}, True),
}


def judge(seed, ways=WAYS):
    """Yield each way to fit a problem with its verdict. A fault starts with "FAULT"."""
    X, y, alpha, options = make_problem(seed)
    oracle = Oracle(X, y, **options)
    rank, verdicts = oracle.rank(), {}
    for way, (run, own_options, must_be_quiet) in ways.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("error")
            warnings.simplefilter("always", fastreg.AccuracyWarning)
            model = run(X, y, alpha=alpha, **options, **own_options)
        if caught:
            is_easy = must_be_quiet and max(map(oracle.condition, alpha)) < QUIET_CONDITION
            yield way, f"FAULT: {caught[0].message}" if is_easy else "warned"
        elif model.rank != rank and not alpha.all():
            rounding = np.finfo(X.dtype).eps if X.dtype.kind == "f" else EPS
            values = oracle.singular_values(oracle.products, oracle.uncentred)
            is_noise = model.rank < rank and values[model.rank] <= RANK_MARGIN * rounding
            yield (
                way,
                "dependent up to rounding" if is_noise else f"FAULT: rank {model.rank}/{rank}",
            )
        else:
            key = model.coef.tobytes(), model.intercept.tobytes(), model.rss.tobytes(), *model.r2
            errors = verdicts[key] = verdicts.get(key) or oracle.errors(model)
            yield way, "kept" if errors.keep_promise() else f"FAULT: {errors} by {model.solver}"


def judge_seeds(verdicts_of):
    """Judge the seeds that the command line names, and exit with whether any had a fault."""
    count, first = (int(text) for text in [*sys.argv[1:], *["3000", "0"][len(sys.argv) - 1 :]])
    tally = Counter()
    for seed in range(first, first + count):
        for way, verdict in verdicts_of(seed):
            tally[way, verdict.partition(":")[0]] += 1
            if verdict.startswith("FAULT"):
                print(seed, way, verdict, flush=True)
    for (way, verdict), times in sorted(tally.items()):
        print(f"{way:<10} {verdict:<26} {times}")
    sys.exit(any(verdict == "FAULT" for _, verdict in tally))


def main(ways):
    judge_seeds(lambda seed: judge(seed, ways))


if __name__ == "__main__":
    main(WAYS)
