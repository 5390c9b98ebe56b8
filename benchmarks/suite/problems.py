"""Seeded data for the benchmarks."""

from functools import partial

import numpy as np

# The test that every benchmark runs lowers this, since it measures nothing.
most_cells = np.inf


def gaussian(m, n, p=1, dtype=np.float64, order="C"):
    m = int(min(m, max(most_cells / n, 64)))
    rng = np.random.default_rng(0)
    X = rng.standard_normal((m, n), dtype)
    y = X @ rng.standard_normal((n, p), dtype) + rng.standard_normal((m, p), dtype) + 3
    return np.asarray(X, order=order), y[:, 0].copy() if p == 1 else y


def with_dummies(m, n, levels):
    X, y = gaussian(m, n)
    X[:, :levels] = np.eye(levels)[np.random.default_rng(1).integers(levels, size=len(X))]
    return X, y + X[:, 0]


def ill_conditioned(m, n, condition):
    X, y = gaussian(m, n)
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(n, n)))[0]
    return X @ (np.geomspace(1, 1 / condition, n)[:, None] * rotation), y


def on(make, *shape, **layout):
    """Return a maker of cases, which call a function with X and y of this kind, and options."""

    def case(function, **options):
        return lambda: partial(function, *make(*shape, **layout), **options)

    return case


def sparse_truth(rows, features):
    """Return columns with a correlation of 0.5 to their neighbours, of which few matter."""
    rng = np.random.default_rng(0)
    X, coef = rng.standard_normal((rows, features)), np.zeros(features)
    for column in range(1, features):
        X[:, column] = 0.5 * X[:, column - 1] + np.sqrt(0.75) * X[:, column]
    used = rng.choice(features, min(max(features // 4, 1), 20), replace=False)
    coef[used] = rng.standard_normal(len(used))
    return X, X @ coef + rng.standard_normal(rows)


def worker_panel(rows, firms=None, features=10):
    """Return X and y of workers who are seen for 10 years. X ends with the columns of labels.

    `firms` is None, "random", "chain", or "few movers": firms of Zipf sizes, where 3% of the rows
    are at a firm near the worker's own. There is a firm for every 230 rows.
    """
    import pandas as pd

    rng, row, count = np.random.default_rng(0), np.arange(rows), rows // 230
    labels = {"worker": row // 10, "year": row % 10}
    if firms == "few movers":
        shares = 1 / np.arange(1, count + 1)
        homes = rng.choice(count, rows // 10, p=shares / shares.sum())[labels["worker"]]
        moves = rng.integers(-5, 6, rows) * (rng.random(rows) < 0.03)
        labels["firm"] = np.clip(homes + moves, 0, count - 1)
    elif firms:
        labels["firm"] = rng.integers(count, size=rows) if firms == "random" else row % count
    effects = sum(rng.standard_normal(own.max() + 1)[own] for own in labels.values())
    columns = {f"x{at}": rng.standard_normal(rows) + 0.5 * effects for at in range(features)}
    y = sum(columns.values()) + effects + rng.standard_normal(rows)
    return pd.DataFrame(columns | labels), y
