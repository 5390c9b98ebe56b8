"""Check fastreg on a GPU, time it beside the peers, and sweep its tiles and grids.

Usage: python benchmarks/gpu.py [--gigabytes 4] [--minutes 7] | tee results.md

It needs CuPy or PyTorch, and uses both and cuML if they are there. Each part has a share of the
time, and says so if it has to leave rows out. Times are in ms, for whole calls and warm kernels.
"""

import argparse
import operator
import statistics
import sys
import time
import traceback
from functools import partial
from unittest import mock

import gpu_peers as peers
import numpy as np
from timing import milliseconds, print_table

import fastreg
from fastreg._backends.cuda import applying, passes, residuals, tuning
from fastreg._backends.cuda.gram import choice, kernel
from fastreg._backends.cuda.sources import Feed
from fastreg._base.threads import usable_cores
from fastreg._data.read.arrays import read_rows
from fastreg._data.shift_scale import ShiftScale

PEERS = ["cuBLAS", "lstsq", "cuML"]
NARROW = 64
FIT_SHARE, FIT_RATIO, LOSS_SHARE = 0.7, 2, 0.8

CHECKED = [(5, 1, "C", "f8"), (40, 1, "C", "f4"), (37, 3, "F", "f4"), (130, 1, "C", "f8")]

# What matters most comes first, in case time runs out.
WORK = [
    *(("fit", n, {}) for n in (32, 8, 64, 256, 1000)),
    *((name, 32, {}) for name in ("loss", "gradient", "predict")),
    *(("fit", n, {"order": "F"}) for n in (32, 256)),
    ("fit", 32, {"dtype": "float32"}),
    ("fit", 100, {"p": 50}),
    *(("fit", n, {}) for n in (1, 3, 16, 47, 100, 128)),
    *(("loss", n, {}) for n in (4, 64, 1000)),
    ("loss", 32, {"order": "F"}),
]
GRID_SHARES = 0.5, 1, 2
SWEPT_WIDTHS = 64, 8, 256, 16, 100, 32
PREFETCHED_WIDTHS = 32, 4, 1000

# Rows and features of the items of a batch, and features of a descent from the rows.
ITEM_SHAPES = (64, 8), (1024, 32)
DESCENT_WIDTH, DESCENT_STEPS = 256, 32

TIMING_SECONDS = 0.15
# A peer is tried on a part of the rows first, and left at that if all would take longer than this.
TRIAL_SHARE, SLOW_SECONDS = 1 / 32, 1.5


def seconds_once(call):
    peers.synchronize()
    start = time.perf_counter()
    call()
    peers.synchronize()
    return time.perf_counter() - start


def seconds(call):
    """Return the median time of some calls, after one that may have to compile."""
    seconds_once(call)
    times = [seconds_once(call)]
    while sum(times) < TIMING_SECONDS:
        times.append(seconds_once(call))
    return statistics.median(times)


def in_time(items, deadline):
    for done, item in enumerate(items):
        if time.monotonic() > deadline:
            print(f"\nOut of time: {len(items) - done} of {len(items)} left out.")
            return
        yield item


def surviving(make_rows, items, failures):
    """Yield the rows of each item. One that fails must not cost the run its other rows."""
    for item in items:
        try:
            yield from make_rows(item)
        except Exception:
            failures.append(item)
            print(f"{item} failed:\n{traceback.format_exc()}", file=sys.stderr)


def problem(size, n, p=1, order="C", dtype="float64"):
    """Return X of about `size` bytes, and a matrix y."""
    peers.free_bytes()
    m = max(int(size / np.dtype(dtype).itemsize / (n + p)), 4 * n)
    X = peers.normal(m, n, dtype=dtype) if order == "C" else peers.normal(n, m, dtype=dtype).T
    coef, y = peers.normal(n, p, dtype=dtype), peers.normal(m, p, dtype=dtype)
    y += X @ coef
    return X, y


def check_answers(rows, n, p, order, dtype):
    """Hold each kernel to the `blas` backend, and to the same bits twice."""
    rng = np.random.default_rng(n)
    X = np.array(rng.normal(5.0, 1.0, (rows + 4 * n, n)), dtype, order=order)
    y, weights = X @ rng.normal(size=(n, p)) + rng.normal(size=(len(X), p)), rng.random(len(X))
    y, weights = y.astype(dtype), weights.astype(dtype)  # Mixed dtypes have kernels of their own.

    def answers(X, y, weights, backend):
        options = {"sample_weight": weights, "backend": backend}
        model = fastreg.fit(X, y, backend=backend)
        return [
            model.coef,
            fastreg.fit(X, y, precision="extended", **options).coef,
            fastreg.gradient(X, y, model.coef + 1, **options)[0],
            fastreg.fit_gd(X, y, batch_size=64, max_iter=1, tol=0, **options).coef,
            peers.to_host(model.predict(X, backend=backend)),
        ]

    on_gpu = [
        peers.to_gpu(X) if order == "C" else peers.to_gpu(X.T).T,
        *map(peers.to_gpu, (y, weights)),
    ]
    runs = [answers(*arrays, "cuda") for arrays in (on_gpu, on_gpu, (X, y, weights))]
    for expected, first, second, streamed in zip(
        answers(X, y, weights, "blas"), *runs, strict=True
    ):
        tolerance = (1e-6 if expected.dtype == np.float32 else 1e-9) * np.abs(expected).max()
        np.testing.assert_allclose([first, streamed], [expected] * 2, rtol=0, atol=tolerance)
        np.testing.assert_array_equal(first, second)


def peer_seconds(name, make_calls, X, y, expected):
    """Return the best time of a peer, and the text of its cell."""
    try:
        part = max(int(len(X) * TRIAL_SHARE), 2 * X.shape[1])
        trials = make_calls(X[:part], y[:part])[name]
        projected = [seconds(call) * len(X) / part for call in trials]
        calls = zip(make_calls(X, y)[name], projected, strict=True)
        if not (times := {call: seconds(call) for call, guess in calls if guess < SLOW_SECONDS}):
            return min(projected), f"about {milliseconds(min(projected))}"
        best = min(times, key=times.get)
        found = peers.to_host(best())
    except Exception as error:  # Such as a lack of memory, or too many rows for 32 bits.
        print(f"{name} failed: {error!r:.200}", file=sys.stderr)
        return np.inf, "failed"
    is_right = np.allclose(found, expected, atol=1e-2 * np.abs(expected).max())
    return times[best], milliseconds(times[best]) + ("" if is_right else ", wrong")


def contest(size, bandwidth, work):
    name, n, options = work
    X, y = problem(size, n, **options)
    ours, theirs = lambda: fastreg.fit(X, y).coef, peers.fits
    if name != "fit":
        model = fastreg.fit(X[: 2 * n], y[: 2 * n], fit_intercept=False)
        theirs = partial(peers.evaluations, name, coef=peers.to_gpu(model.coef.copy()))
        ours = {
            "loss": lambda: fastreg.loss(X, y, model.coef),
            "gradient": lambda: fastreg.gradient(X, y, model.coef)[0],
            "predict": lambda: model.predict(X),
        }[name]
    found = peers.to_host(ours())
    expected = peers.to_host(theirs(peers.as_float64(X), peers.as_float64(y))["cuBLAS"][0]())
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-9)

    own = seconds(ours)
    rivals = {peer: peer_seconds(peer, theirs, X, y, found) for peer in theirs(X, y)}
    ratio = min(rival for rival, _ in rivals.values()) / own
    share = (X.nbytes + y.nbytes) / own / bandwidth
    target = ""
    if name == "loss":
        target = f"{LOSS_SHARE:.0%}", share >= LOSS_SHARE
    elif name == "fit" and n <= NARROW:
        target = f"{FIT_SHARE:.0%} and {FIT_RATIO}", share >= FIT_SHARE and ratio >= FIT_RATIO
    elif name == "fit" and "dtype" not in options:
        target = "1 over cuBLAS", rivals["cuBLAS"][0] >= own
    return [
        ", ".join(
            [name, f"{len(X):,} x {n:,}", *(f"{key} {value}" for key, value in options.items())]
        ),
        *(rivals[peer][1] if peer in rivals else "" for peer in PEERS),
        milliseconds(own),
        f"{share:.0%}",
        f"{ratio:.2f}",
        target and f"{target[0]}, {'met' if target[1] else 'missed'}",
    ]


def grid_cells(call, rows, bandwidth):
    """Yield the time of a pass over float64 rows, and its share of the bandwidth, on each grid."""
    for grid_share in GRID_SHARES:
        with mock.patch.object(tuning, "GRID_SHARE", grid_share):
            taken = seconds(call)
        yield f"{milliseconds(taken)}, {8 * (rows.x.size + rows.y.size) / taken / bandwidth:.0%}"


def tile_rows(size, bandwidth, n):
    """Time the moments pass alone, in the chosen shape and in its neighbours."""
    rows, _ = read_rows(*problem(size, n), None)
    fastest, chosen = (
        choice.fastest_shape(rows.device, rows),
        choice.staged_shape(rows.device, rows),
    )
    shapes = {chosen, tuning.shape_for(rows.width, tuning.PLAIN_SHAPES)}
    if rows.device.has_fp64_tensor_cores:
        method = choice.tensor_method(rows.device.capability)
        shapes |= {shape._replace(method=method) for shape in tuning.TENSOR_SHAPES.values()}
    if chosen.slots > 1:
        shapes.add(chosen._replace(slots=chosen.slots // 2, depth=chosen.depth * 2))
    expected = kernel.sum_moments(rows, ShiftScale.identity(rows), chosen)[0].rounded()
    staged = sorted({shape._replace(cell_size=8) for shape in shapes})
    direct = {fastest, fastest._replace(vector=1)} if fastest != chosen else set()
    for shape in sorted(direct) + staged:
        call = partial(kernel.sum_moments, rows, ShiftScale.identity(rows), shape)
        found = call()[0].rounded()
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-13 * np.abs(expected).max())
        if shape in direct:
            name = f"direct, {8 * shape.vector}-byte loads"
        else:
            kind = "tensor" if shape.method >= tuning.TENSOR else "plain"
            name = f"{kind} {shape.side}, {shape.slots} x {shape.depth} loads"
        is_chosen = shape == (fastest if direct else chosen._replace(cell_size=8))
        yield [str(n), name + " (chosen)" * is_chosen, *grid_cells(call, rows, bandwidth)]


def prefetch_rows(size, bandwidth, n):
    """Time the residual pass alone, with its prefetch and without."""
    rows, _ = read_rows(*problem(size, n), None)
    feed, sums = Feed.of(rows, ShiftScale.identity(rows)), set()
    for shape in (tuning.ONE_TARGET, tuning.ONE_TARGET._replace(prefetches=False)):
        model = applying.model_of(feed, np.ones((1, 1, n + 1)), shape)
        call = partial(residuals.sum_residuals, feed, model, shape, False)
        sums.add(f"{call().squares.rounded()[0]:.9g}")
        assert len(sums) == 1
        name = "residual, prefetch " + ("on (chosen)" if shape.prefetches else "off")
        yield [str(n), name, *grid_cells(call, rows, bandwidth)]


def batch_routes(size, m, n):
    X, y = problem(size / 8, n)
    count = max(1, len(X) // m)
    items = X[: count * m].reshape(count, -1, n), y[: count * m].reshape(count, -1)
    call = partial(fastreg.fit_batched, *items)
    return (
        "fit_batched, {:,} x {:,} x {}".format(*items[0].shape),
        call,
        partial(call, backend="cpu"),
    )


def descent_routes(size, rate):
    """Return both routes. That of the host makes the same passes on the GPU, and waits for each."""
    X, y = problem(size, DESCENT_WIDTH)

    def descend(runner):
        with (
            mock.patch("fastreg._models.descent.run._moments_are_cheaper", return_value=False),
            mock.patch.object(passes, "Runner", runner),
        ):
            return fastreg.fit_gd(X, y, learning_rate=rate, max_iter=DESCENT_STEPS, tol=0)

    name = f"{DESCENT_STEPS} steps of rate {rate}, {len(X):,} x {DESCENT_WIDTH}"
    return name, partial(descend, passes.Runner), partial(descend, None)


def minibatch_routes(size, batch_size):
    X, y = problem(size / 8, 32)
    call = partial(
        fastreg.fit_gd, X, y, learning_rate=0.01, batch_size=batch_size, max_iter=1, tol=0
    )
    return (
        f"an epoch, {len(X):,} x 32, batches of {batch_size:,}",
        call,
        partial(call, backend="cpu"),
    )


def route_rows(make_routes):
    """Time work on the device beside its simpler route by the host. X is on the GPU for both."""
    name, *calls = make_routes()
    np.testing.assert_allclose(*(call().coef for call in calls), rtol=1e-6, atol=1e-6)
    on_device, by_host = map(seconds, calls)
    yield [name, milliseconds(on_device), milliseconds(by_host), f"{by_host / on_device:.2f}"]


def routes(size):
    return [
        *(partial(batch_routes, size, *shape) for shape in ITEM_SHAPES),
        *(
            partial(descent_routes, size / part, rate)
            for part in (400, 4)
            for rate in (0.1, "auto")
        ),
        *(partial(minibatch_routes, size, batch_size) for batch_size in (256, 16_384)),
    ]


def other_rows(size):
    X, y = problem(size / 8, 32)
    on_host = peers.to_host(X), peers.to_host(y)
    shape = f"{len(X):,} x 32"
    calls = {
        f"fit, {shape}, double-double": partial(fastreg.fit, X, y, precision="extended"),
        f"fit, {shape}, streamed from the host": partial(fastreg.fit, *on_host, backend="cuda"),
        # These are all but only the host's share of a call.
        "fit, 1,000 x 32": partial(fastreg.fit, X[:1000], y[:1000]),
        "loss, 1,000 x 32": partial(fastreg.loss, X[:1000], y[:1000], np.ones(32)),
    }
    for threads in sorted({usable_cores(), *(2**k for k in range(usable_cores().bit_length()))}):
        calls[f"fit, {shape}, cpu, {threads} thread(s)"] = partial(
            fastreg.fit, *on_host, backend="cpu", threads=threads
        )
    return list(calls.items())


def main(gigabytes, minutes):
    start, size = time.monotonic(), min(gigabytes * 1e9, peers.free_bytes() / 5)

    def until(share):
        return start + share * 60 * minutes

    fastreg.show_config()
    checked_rows = int(min(20_001, size / 1e3))
    for case in CHECKED:
        check_answers(checked_rows, *case)
    print("\nThe answers agree with those of the blas backend, and repeat bit for bit.")

    source, copy = peers.normal(2, int(size / 16))
    bandwidth = 2 * source.nbytes / seconds(partial(peers.copy_into, copy, source))
    del source, copy
    print(f"A copy moves {bandwidth / 1e9:,.0f} GB/s, counting reads and writes.\n")
    header = ["Work", *PEERS, "fastreg", "Of bandwidth", "Ratio", "Target"]
    work, failures = in_time(WORK, until(0.5)), []
    print_table(header, surviving(lambda item: [contest(size, bandwidth, item)], work, failures))
    print()
    header = ["Features", "Kernel", *(f"Grid x {share}" for share in GRID_SHARES)]
    sweeps = [partial(prefetch_rows, size, bandwidth, n) for n in PREFETCHED_WIDTHS]
    sweeps += [partial(tile_rows, size, bandwidth, n) for n in SWEPT_WIDTHS]
    print_table(header, surviving(operator.call, in_time(sweeps, until(0.7)), failures))
    print()
    header = ["Work", "On the device", "By the host", "Ratio"]
    print_table(header, surviving(route_rows, in_time(routes(size), until(0.9)), failures))
    print()
    timed = in_time(other_rows(size), until(1))
    rows = surviving(lambda item: [[item[0], milliseconds(seconds(item[1]))]], timed, failures)
    print_table(["Work", "fastreg"], rows)
    print(f"\nThis took {(time.monotonic() - start) / 60:.1f} minutes.")
    return len(failures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=4, help="the size of X and y")
    parser.add_argument("--minutes", type=float, default=7, help="when to start the last row")
    arguments = parser.parse_args()
    if not (peers.cupy or peers.torch):
        sys.exit("This needs CuPy, or PyTorch with CUDA. Install one of them.")
    sys.exit(main(**vars(arguments)))
