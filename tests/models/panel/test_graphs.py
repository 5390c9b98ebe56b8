"""Panels of every kind of connection, with slopes that are known by construction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg._linalg.absorb import equations, sparse_factor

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
    orders, splu = [], sparse_factor.splu
    monkeypatch.setattr(sparse_factor, "_affordable", lambda widths, rows: widths < 4)
    monkeypatch.setattr(
        sparse_factor, "splu", lambda a, *b, **c: orders.append(a.shape[0]) or splu(a, *b, **c)
    )
    check("core and tail", rng, others)
    assert 2300 < orders[0] < 2450


def test_steps_alone_serve_where_the_schur_complement_is_too_dense(monkeypatch, rng):
    monkeypatch.setattr(sparse_factor, "_ENTRIES_PER_ROW", 1e-4)
    monkeypatch.delattr(sparse_factor, "splu")
    check("grid", rng, 0)


def test_stopping_short_is_warned_of(monkeypatch, rng):
    monkeypatch.setattr(equations, "_MOST_STEPS", 2)
    X, y, weights, *_ = panel("chain", rng, 0)
    with pytest.warns(fastreg.AccuracyWarning, match="vouch for . digits.*fixed effects"):
        fastreg.fit_fixed_effects(X, y, [0, 1], sample_weight=weights)
