"""Panels of every kind of connection, with slopes that are known by construction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg._backends.cpu.levels import zero_table
from fastreg._linalg.absorb import equations, sparse_factor
from fastreg._linalg.absorb.factors import Factors

WORKERS = 6000


def firms_of(graph, rng):
    """Return the two firms of each worker."""
    workers = np.arange(WORKERS)
    chain, mixed = workers // 2 + [[0], [1]], rng.integers(600, size=(2, WORKERS))
    grid = rng.integers(40, size=(2, WORKERS))
    return {
        "random": mixed,
        "chain": chain,
        "grid": np.array(
            [grid[0] * 50 + grid[1], grid[0] * 50 + grid[1] + rng.choice([1, 50], WORKERS)]
        ),
        "tree": np.array(
            [workers // 2 + 1, (workers // 2 * rng.random(WORKERS // 2).repeat(2)).astype(int)]
        ),
        "islands": np.array([workers // 3, workers // 3 ^ (rng.random(WORKERS) < 0.2)]),
        "core and tail": np.where(workers < 1200, mixed % 100, chain - 510),
    }[graph]


def panel(graph, rng, others):
    """Each worker has two rows at each firm, and the variation within is opposite in those two."""
    firms = firms_of(graph, rng).T.ravel()
    cells = [np.arange(len(firms)) // 2, firms]
    if others:
        years = rng.integers(5, size=len(firms))
        cells += [years, years * 9 + firms % 9, years + cells[0] % 4][:others]
    labels, weights = (
        np.transpose(cells).repeat(2, axis=0),
        rng.uniform(0.1, 9, len(firms)).repeat(2),
    )
    within = rng.normal(size=(len(firms), 3)).repeat(2, axis=0) * np.tile(
        [[1], [-1]], (len(firms), 1)
    )
    within[:, 2] += within[:, :2] @ [1, 2]
    given = within + sum(
        rng.normal(size=(own.max() + 1, 3)).cumsum(axis=0)[own] for own in labels.T
    )
    expected = fastreg.fit(within[:, :2], within[:, 2], sample_weight=weights, fit_intercept=False)
    errors = expected.summary(within[:, :2], within[:, 2], cov="HC0", sample_weight=weights).stderr
    return np.c_[labels, given[:, :2]], given[:, 2], weights, expected, errors


def check(graph, rng, others):
    X, y, weights, expected, errors = panel(graph, rng, others)
    model = fastreg.fit_fixed_effects(X, y, range(2 + others), sample_weight=weights)
    assert_allclose([*model.coef, model.rss], [*expected.coef, expected.rss], rtol=1e-10)
    assert_allclose(model.summary(X, y, cov="HC0", sample_weight=weights).stderr, errors, rtol=1e-8)
    assert model.score(X, y, sample_weight=weights) == pytest.approx(model.r2, rel=1e-10)


@pytest.mark.parametrize("others", [0, 1, 3])
@pytest.mark.parametrize("graph", ["random", "chain", "grid", "tree", "islands", "core and tail"])
def test_every_graph_converges(graph, rng, others):
    check(graph, rng, others)


@pytest.mark.parametrize("others", [0, 1])
def test_a_factor_of_only_the_narrow_levels(monkeypatch, rng, others):
    monkeypatch.setattr(sparse_factor, "_affordable", lambda widths, rows: widths < 4)
    monkeypatch.setattr(equations, "_MOST_STEPS", 100)  # The tail has 2,400 levels.
    check("core and tail", rng, others)


def test_steps_alone_serve_where_the_schur_complement_is_too_dense(monkeypatch, rng):
    monkeypatch.setattr(sparse_factor, "_ENTRIES_PER_ROW", 1e-4)
    check("grid", rng, 0)


def check_within_cells(labels, rng, weights=None):
    """Give each cell two rows that vary oppositely. An `AccuracyWarning` fails the test too."""
    within = np.kron(rng.normal(size=(len(labels[0]), 2)), [[1], [-1]])
    labels = np.transpose(labels).repeat(2, axis=0)
    weights = None if weights is None else weights.repeat(2)
    effects = sum(100 * rng.normal(size=(own.max() + 1, 3))[own] for own in labels.T)
    X = np.c_[labels, within[:, 0] + effects[:, 0], effects[:, 1]]
    y = within[:, 1] + effects[:, 2]
    model = fastreg.fit_fixed_effects(X, y, range(labels.shape[1]), sample_weight=weights)
    expected = fastreg.fit(within[:, :1], within[:, 1], sample_weight=weights, fit_intercept=False)
    assert_allclose([*model.coef, model.rss], [*expected.coef, 0, expected.rss], rtol=1e-9)


@pytest.mark.parametrize("spread", [0.5, 3])
def test_a_mixed_core_with_tails_and_islands(monkeypatch, rng, spread):
    monkeypatch.setattr(sparse_factor, "_LEAST_ROWS", 1)
    monkeypatch.setattr(sparse_factor, "_PRODUCTS_PER_ROW", 20)
    monkeypatch.setattr(equations, "_MOST_STEPS", 150)
    homes = rng.integers(4000, size=WORKERS)
    firms = np.c_[homes, np.where(rng.random(WORKERS) < 0.8, rng.permutation(homes), homes)].ravel()
    weights = np.exp(spread * rng.normal(size=WORKERS)).repeat(2)
    check_within_cells([np.arange(2 * WORKERS) // 2, firms], rng, weights)


def test_a_chain_beside_a_factor_that_makes_the_schur_complement_too_dense(monkeypatch, rng):
    monkeypatch.setattr(sparse_factor, "_LEAST_ROWS", 1)
    monkeypatch.setattr(equations, "_MOST_STEPS", 40)
    rows = np.arange(20_000)
    check_within_cells([rows // 10, (rows + 5) // 20, rng.integers(900, size=len(rows))], rng)


@pytest.mark.parametrize("seed", [0, 59, 68])
def test_redundancies_that_no_pair_shows(seed):
    rng, rows = np.random.default_rng(seed), np.arange(150)
    period, cohort = (rows + rng.integers(4, size=150)) // 6, rng.integers(12, size=150)
    check_within_cells([rows // 3, period, cohort, period + cohort], rng)


def test_steps_stop_at_errors_of_the_sums_that_no_effects_explain(monkeypatch, rng):
    steps, solver = [], equations.conjugate_gradients
    monkeypatch.setattr(
        equations, "conjugate_gradients", lambda *a: (steps.append(0) or own for own in solver(*a))
    )
    monkeypatch.setattr(sparse_factor, "_ENTRIES_PER_ROW", 1e-4)
    firms = np.unique(firms_of("grid", rng).T.ravel(), return_inverse=True)[1]
    codes = np.array([np.arange(len(firms)) // 2, WORKERS + firms], np.int32)
    factors = Factors(codes, [WORKERS, firms.max() + 1], None, False)
    sums = zero_table(factors.starts[-1], 1)
    sums[:, 0] = np.bincount(codes.ravel(), np.tile(rng.normal(size=len(firms)), 2))
    sums[WORKERS:, 0] += 1e-10
    left, _ = equations.LevelEquations(factors, factors.counts * 1.0, 1).solve(sums, np.ones(1))
    assert len(steps) < 600
    assert left < 1e-5


def test_stopping_short_is_warned_of(monkeypatch, rng):
    monkeypatch.setattr(equations, "_MOST_STEPS", 2)
    X, y, weights, *_ = panel("chain", rng, 0)
    with pytest.warns(fastreg.AccuracyWarning, match="vouch for . digits.*fixed effects"):
        fastreg.fit_fixed_effects(X, y, [0, 1], sample_weight=weights)
