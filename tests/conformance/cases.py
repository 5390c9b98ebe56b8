"""Drawing a case, and its data, from a seed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import fastreg
from tests.conformance import sizes
from tests.conformance.calls import FUNCTIONS, Given
from tests.conformance.kinds import GPU_KINDS, KINDS, draw_columns

SIZES, _ALL_KINDS = sizes.all_sizes(), KINDS | GPU_KINDS

# The emulator is slow, so cases on a GPU have at most this many cells times columns.
_MOST_EMULATED_WORK = 3e7

# More RBF features of a few columns may be so nearly dependent that their own rounding, which
# differs by backend, is above the tolerances. Those of a narrower or a Laplacian kernel are not.
_MOST_SMOOTH_FEATURES = 64

# Calls that read X in many ways come up most, and so does one that few kinds suit.
_ODDS = {"fit": 5, "fit_cv": 4, "fit_gd": 2, "moments": 2, "jit.fit": 8}


def _in_turn(options, seed, stream):
    """Return each option once in every run of seeds, in an order that differs by run."""
    run, place = divmod(seed, len(options))
    return list(options)[np.random.default_rng([stream, run]).permutation(len(options))[place]]


class Case(NamedTuple):
    """`gaps` is how extra rows are made absent, and `budget` caps the sizes of blocks."""

    seed: int
    function: str
    kind: str
    shape: tuple
    backend: str
    threads: int
    is_weighted: bool
    fit_intercept: bool
    gaps: str | None
    map: str | None
    budget: int | None

    @property
    def is_lazy(self):
        return _ALL_KINDS[self.kind].is_lazy


def takes_kind(function, name):
    kind = _ALL_KINDS[name]
    takes, dtype = function.takes, np.dtype(kind.dtypes[0])
    is_for_sklearn = not (kind.is_lazy or kind.family == "gpu" or dtype.kind == "V")
    return (
        ("levels" in takes or not kind.has_levels)
        and ("only arrays" not in takes or kind.family == "array")
        and ("only frames" not in takes or kind.family == "frame")
        and ("what scikit-learn takes" not in takes or is_for_sklearn)
        and ("what Numba takes" not in takes or name in ("C", "F", "strided", "float32", "int64"))
        and ("distinct rows" not in takes or (dtype.kind == "f" and kind.family != "sparse"))
    )


def _draw_function(rng, name, shape, needs_backend):
    suitable = [
        own
        for own, function in FUNCTIONS.items()
        if takes_kind(function, name)
        and function.affords(*shape)
        and ("backends" in function.takes or not needs_backend)
    ]
    odds = np.array([_ODDS.get(own.split(",")[0], 1) for own in suitable])
    return str(rng.choice(suitable, p=odds / odds.sum()))


def _draw_gaps(rng, takes, kind):
    holds_nan = np.dtype(kind.dtypes[0]).kind in "fV"
    ways = ["NaN in X"] * (holds_nan and bool(takes & {"gaps", "gaps in X"}))
    ways += ["NaN in y", "weight 0"] * ("gaps" in takes)
    return str(rng.choice(ways)) if ways and rng.random() < 0.3 else None


def draw(seed, on_gpu=False):
    """Return a case. `on_gpu` puts X there, or streams it there from any other container."""
    rng = np.random.default_rng([seed, on_gpu])
    name, (m, n, p) = _in_turn(KINDS, seed, 0), _in_turn(SIZES, seed, 1).shape(rng)
    backend = str(rng.choice(["auto", "blas", "cpu", "cpu"]))
    if on_gpu:
        name, backend = (_in_turn(GPU_KINDS, seed // 3, 2), "auto") if seed % 3 else (name, "cuda")
        m = min(m, max(12, int(_MOST_EMULATED_WORK / (n + p + 30) ** 2)))
    function = _draw_function(rng, name, (m, n, p), backend == "cuda")
    takes = FUNCTIONS[function].takes
    is_mapped = "maps" in takes and n > 2 and m > 8 and rng.random() < 0.25
    # A part of the cells, or where that is quick a part of the rows.
    budgets = None, m * n // 4 + 16, m // 3 + 16 if n < 32 and not on_gpu else m * n // 9 + 16
    if "iteratively" in function:  # Hundreds of passes can afford only a few blocks each.
        budgets = [own and max(own, m * (n + p) // 4) for own in budgets]
    return Case(
        seed,
        function,
        name,
        (m, n, p),
        backend if "backends" in takes else "auto",
        threads=int(rng.integers(1, 4)),
        is_weighted=bool(rng.random() < 0.4),
        fit_intercept=bool(rng.random() < 0.75),
        gaps=_draw_gaps(rng, takes, _ALL_KINDS[name]),
        map=str(rng.choice(["polynomial", "fourier", "nystroem", "own"])) if is_mapped else None,
        budget=budgets[rng.integers(3)],
    )


class Squashed:
    """A user's own map."""

    def transform(self, X):
        return np.c_[X[:, 1:], np.sin(X[:, 0]), np.cos(X[:, 0])]


def _map_of(name, X, n, rng):
    """Return a map that makes about n features, and those features by other means."""
    if name == "own":
        return Squashed(), Squashed().transform(X)
    if name == "polynomial":
        a, b = X[:, 0], X[:, 1]
        return fastreg.Polynomial(2, [0, 1]), np.c_[a, b, a * a, a * b, b * b, X[:, 2:]]
    gamma = 1 / X.var(axis=0).mean()
    waves, landmarks = fastreg.RandomFourier(n, gamma), fastreg.Nystroem(n, gamma=gamma / 8)
    if n > _MOST_SMOOTH_FEATURES:
        waves = fastreg.RandomFourier(n, gamma * n / 8)
        landmarks = fastreg.Nystroem(n, "laplacian", gamma**0.5 / 4)
    # At its own landmarks, some of a map's features are only rounding.
    others = rng.normal(X.mean(axis=0), X.std(axis=0), (n, X.shape[1]))
    bound = (waves if name == "fourier" else landmarks).bind(others)
    return bound, bound.transform(X)


def _draw_table(case, kind, function, rng):
    """Return X as a dictionary of columns, and as float64 with explicit dummies."""
    m, n, _ = case.shape
    n = {"own": n - 1, "polynomial": max(2, n - 3), None: n}.get(case.map, 8 + n % 5)
    skips_first = case.fit_intercept if function.dummies is None else function.dummies != "all"
    dummies = min(n - 2, n // 2 + 1, m // 6 - 1) if kind.has_levels else 0
    if kind.has_many_levels:
        dummies = min(n - 2 - n // 16, m // 3 - 1)
    dummies = min(dummies, n - 5) if "labels" in function.takes else dummies
    drawn = draw_columns(kind, rng, m, n - max(dummies, 0))
    if "labels" in function.takes:
        for at, count in ((1, min((m - n) // 4, 100)), (2, 3)):
            drawn[at] = rng.integers(count, size=m).astype(drawn[at].dtype)
        # An instrument has to move the first column.
        drawn[3][::2] = drawn[0][::2] > np.median(drawn[0].astype(np.float64))
    columns = {f"c{at}": column for at, column in enumerate(drawn)}
    plain = [column.astype(np.float64) for column in drawn]
    if dummies > 0:
        levels = [f"level {at:04}" for at in range(dummies + skips_first)]
        codes = rng.permutation(np.arange(m) % len(levels))
        columns["kind"] = pd.Categorical.from_codes(codes, levels)
        plain += [codes == at for at in range(skips_first, len(levels))]
    return columns, np.column_stack(plain).astype(np.float64)


def make(case):
    """Return the data of a case, the same as plain arrays, and where those rows lie in it."""
    rng, function = np.random.default_rng([case.seed, 7]), FUNCTIONS[case.function]
    kind, (m, n, p) = _ALL_KINDS[case.kind], case.shape
    columns, X = _draw_table(case, kind, function, rng)
    features, X = _map_of(case.map, X, n, rng) if case.map else (None, X)
    spreads = np.where(X.std(axis=0) > 0, X.std(axis=0), 1) * np.sqrt(X.shape[1])
    y = (X - X.mean(axis=0)) / spreads @ rng.normal(size=(X.shape[1], p))
    y = y + rng.normal(3, 1, size=(m, p))
    y = y[:, 0] if p == 1 and rng.random() < 0.8 else y
    weights = rng.uniform(0.5, 2, m) if case.is_weighted else None
    shared = (m, X.shape[1], p), case.fit_intercept, bool(case.gaps)
    on_blas = {"backend": "blas"} if "backends" in function.takes else {}
    plain = Given(X, X, y, weights, np.arange(m), y, weights, *shared, on_blas)

    is_missing = np.zeros(m, bool)
    if case.gaps:
        is_missing = rng.permutation(np.arange(m + m // 8 + 1) >= m)
    rows = np.maximum(np.cumsum(~is_missing) - 1, 0)
    columns, y = {name: column[rows] for name, column in columns.items()}, y[rows]
    weights = None if weights is None else weights[rows]
    if case.gaps == "weight 0":
        weights, y[is_missing] = ~is_missing * (1 if weights is None else weights), 1e6
    elif case.gaps:
        (columns["c0"] if case.gaps == "NaN in X" else y)[is_missing] = np.nan

    if kind.family == "frame":
        table = pd.DataFrame(columns)
        held, again = kind.hold(table, rng), kind.hold(table.iloc[:, ::-1].assign(note=1), rng)
    else:
        first = columns["c0"]
        held = again = kind.hold(np.column_stack([*columns.values()]).astype(first.dtype), rng)
    hold = kind.hold_other if kind.hold_other and rng.random() < 0.7 else lambda own, rng: own
    others = hold(y, rng), None if weights is None else hold(weights, rng)
    common = {"backend": case.backend, "threads": case.threads} if on_blas else {}
    common |= {"missing": "drop"} if case.gaps and "NaN" in case.gaps else {}
    given = Given(held, again, *others, rows, y, weights, *shared, common, features)
    return given, plain, np.flatnonzero(~is_missing)
