"""Time `fit` at shapes that no other table names, to find where it lags.

It lags if a width costs much more over the floor than its neighbours do, if "auto" picks the slower
backend, or if a peer is faster. Only the peers that are fastest somewhere take part.
"""

import functools
import itertools
import time
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import floor
import numpy as np
from peers import peers_for
from timing import PAUSE_SECONDS, median_seconds, print_table

import fastreg

CELLS, MOST_CELLS, MOST_PRODUCTS = 32_000_000, 100_000_000, 1e10
ROUNDS, ROUND_SECONDS = 4, 0.05
MOST_OVER_NEIGHBOURS, MOST_OVER_BEST_BACKEND = 1.3, 1.15
BACKENDS = "blas", "cpu"

# A contender this many times slower than fastreg gets no further rounds.
OUT_OF_REACH = 2

# A point this small takes its floor from the last larger one.
FEW_CELLS = 1_000_000


class Point(NamedTuple):
    """A shape, and its `place` along the `axis` of a chart, on one of its lines."""

    axis: str
    line: str
    place: object
    m: int
    n: int
    p: int = 1
    layout: str = "C"
    dtype: str = "float64"
    is_weighted: bool = False

    def __str__(self):
        kind = f"{self.p} target(s), {self.layout}, {self.dtype}{', weights' * self.is_weighted}"
        return f"{self.m:,} x {self.n}, {kind}"


def tall(n, p=1):
    return int(max(4 * n, min(CELLS / (n + p), MOST_PRODUCTS / n / (n + 2 * p)))) | 1


def points():
    for n in [*range(1, 71), 80, 99, 128, 129, 200, 255, 256, 400, 513, 1000, 2000]:
        yield Point("Features", "", n, tall(n), n)
    for n, half_decades in itertools.product((1, 8, 32, 200), range(2, 15)):
        if n + 1 < (m := round(10 ** (half_decades / 2))) <= MOST_CELLS // (n + 1):
            yield Point("Rows", f"{n} features", m, m, n)
    for n, p in itertools.product((8, 100), (1, 2, 3, 5, 10, 30, 100, 300, 1000)):
        yield Point("Targets", f"{n} features", p, tall(n, p), n, p)
    dtypes = "float64", "float32", "int64", "int32", "int8", "bool"
    kinds = [*itertools.product(("C", "F"), dtypes), ("strided", "float64"), ("strided", "float32")]
    for n, is_weighted, kind in itertools.product((4, 32, 200), (False, True), kinds):
        line = f"{n} features{', weights' * is_weighted}"
        yield Point("Layout and dtype", line, " ".join(kind), tall(n), n, 1, *kind, is_weighted)


@functools.cache
def cells_of(dtype):
    """Return random cells that all points share, since drawing takes longer than fitting."""
    if dtype == "float64":
        return np.random.default_rng(0).normal(size=MOST_CELLS)
    cells = cells_of("float64")[: 2 * CELLS + 1000]
    return cells > 0 if dtype == "bool" else (20 * cells).astype(dtype)


def problem(point):
    m, n, step = point.m, point.n, 1 + (point.layout == "strided")
    cells = cells_of(point.dtype)[: step * m * n : step]
    X = cells.reshape(m, n, order="F" if point.layout == "F" else "C")
    floats = np.result_type(X, 1.0)
    y = np.add(cells_of("float64")[-m * point.p :].reshape(m, -1), X[:, :1], dtype=floats)
    weights = np.linspace(0.5, 2, m, dtype=floats) if point.is_weighted else None
    return X, y[:, 0] if point.p == 1 else y, weights


def contenders(X, y, weights):
    fit = partial(fastreg.fit, X, y, sample_weight=weights)
    peers = peers_for(X, ["by hand", "intelex", *["lstsq"] * (X.size < 100_000)], weights)
    ours = {backend: partial(fit, backend=backend) for backend in BACKENDS}
    return ours | {name: partial(peer, X, y) for name, peer in peers.items()}


def measure(listed):
    """Return each point's best times. A round covers all points, so that drift hits them alike."""
    results, floor_times = {point: {} for point in listed}, {}
    for _, (point, best) in itertools.product(range(ROUNDS), results.items()):
        X, y, weights = problem(point)
        model = fastreg.fit(X, y, sample_weight=weights)
        for name, call in contenders(X, y, weights).items():
            if best.get(name, 0) > OUT_OF_REACH * best.get("auto", np.inf):
                continue
            if name not in best:
                coef = getattr(answer := call(), "coef", answer)
                np.testing.assert_allclose(coef, model.coef, atol=1e-2, err_msg=f"{name}, {point}")
            best[name] = min(best.get(name, np.inf), median_seconds(call, ROUND_SECONDS))
            if name != "cpu" or point.n > 200:  # Which leaves no BLAS threads spinning.
                time.sleep(PAUSE_SECONDS / 2)
        best["auto"] = best[model.backend]
        if X.size > FEW_CELLS or not floor_times:
            floor_times = {
                name: median_seconds(call, ROUND_SECONDS) for name, call in floor.calls().items()
            }
            time.sleep(PAUSE_SECONDS / 2)
        least = floor.seconds(floor_times, [X, y, weights], floor.fit_operations(X, y))
        best["floor"] = min(best.get("floor", np.inf), least)
    return results


def lags(results):
    """Return, for each target, the ratio of each point, and the most that it may be."""
    widths = [point for point in results if point.axis == "Features"]
    costs = [results[point]["auto"] / results[point]["floor"] for point in widths]
    neighbours = {
        point: costs[at] / np.mean(costs[max(at - 1, 0) : at] + costs[at + 1 : at + 2])
        for at, point in enumerate(widths)
    }

    def over(is_rival):
        return {
            point: own["auto"] / min(own[name] for name in own if is_rival(name))
            for point, own in results.items()
        }

    return {
        "A width over its neighbours": (neighbours, MOST_OVER_NEIGHBOURS),
        "`auto` over the best backend": (over(BACKENDS.__contains__), MOST_OVER_BEST_BACKEND),
        "fastreg over the fastest peer": (
            over(lambda name: name not in (*BACKENDS, "auto", "floor")),
            1,
        ),
    }


def draw(results, path):
    from matplotlib.figure import Figure

    charts = defaultdict(lambda: defaultdict(dict))
    for point, own in results.items():
        charts[point.axis][point.line][point.place] = own["auto"] / own["floor"]
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    for axes, (axis, lines) in zip(figure.subplots(2, 2).flat, charts.items(), strict=True):
        is_named = axis == "Layout and dtype"
        for label, line in lines.items():
            axes.plot(list(line), list(line.values()), "o" if is_named else ".-", label=label)
        axes.set(xlabel=axis, ylabel="Time over the floor", ylim=(0, None))
        axes.axhline(1, color="grey", linewidth=0.8)
        axes.tick_params("x", rotation=90 * is_named)
        if not is_named:
            axes.set_xscale("log")
        if axis == "Rows":
            axes.set(ylim=(0.5, None), yscale="log")
        if len(lines) > 1:
            # Little lies below the floor, so a long legend hides least there.
            place = {"loc": "lower center", "ncols": 3} if is_named else {}
            axes.legend(frameon=False, fontsize=8, **place)
    figure.savefig(path, dpi=90)


def main(picture=None):
    results = measure(points())
    rows, misses = [], []
    for name, (ratios, most) in lags(results).items():
        missed = {point: ratio for point, ratio in ratios.items() if ratio > most}
        figures = f"{np.median([*ratios.values()]):.2f}", f"{max(ratios.values()):.2f}", f"{most}"
        rows.append([name, *figures, f"{len(missed)} of {len(ratios)}"])
        misses += [f"- {name}: {ratio:.2f} at {point}" for point, ratio in missed.items()]
    print_table(["Time of", "Median", "Worst", "Target", "Points that miss"], rows)
    print("", *misses, sep="\n")
    if picture:
        draw(results, picture)
