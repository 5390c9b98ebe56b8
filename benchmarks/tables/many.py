"""Time many fits at once beside NumPy and polars-ds."""

import subprocess
import sys
from functools import partial

import numpy as np
import polars as pl
import polars_ds as pds
from suite.problems import gaussian
from timing import milliseconds, print_table, race, verdict

import fastreg

ITEMS, ITEM_ROWS, COLUMNS = 100_000, 64, 8
ROLLING_ROWS, WINDOW, ASSETS = 1_000_000, 252, 500
CHUNK_ROWS, STREAMED_ROWS = 100_000, 100_000_000
NAMES = [f"x{column}" for column in range(COLUMNS)]

_STREAM = f"""
import resource, numpy as np, fastreg
rng = np.random.default_rng(0)
chunks = (rng.random(({CHUNK_ROWS}, 33)) for _ in range({STREAMED_ROWS // CHUNK_ROWS}))
total = sum(fastreg.moments(cells[:, 1:], cells[:, 0]) for cells in chunks)
assert total.solve().n_rows == {STREAMED_ROWS}
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
"""


def batched():
    X, y = gaussian(ITEMS * ITEM_ROWS, COLUMNS)
    X, y = X.reshape(ITEMS, ITEM_ROWS, COLUMNS), y.reshape(ITEMS, ITEM_ROWS)

    # Neither has an intercept, which would cost the peer a copy of X. fastreg also gives errors.
    def peer():
        return np.linalg.solve(X.mT @ X, X.mT @ y[..., None])[..., 0]

    return peer, lambda: fastreg.fit_batched(X, y, fit_intercept=False).coef, np.asarray


def grouped(shuffle):
    X, y = gaussian(ITEMS * ITEM_ROWS, COLUMNS)
    keys = np.repeat(np.arange(ITEMS), ITEM_ROWS)
    keys = np.random.default_rng(0).permutation(keys) if shuffle else keys
    frame = pl.from_numpy(X, NAMES).with_columns(y=y, key=keys)

    def peer():
        return frame.group_by("key").agg(coef=pds.lin_reg(*NAMES, target="y", add_bias=True))

    def read(result):
        return np.array(result.sort("key")["coef"].to_list())[:, :COLUMNS]

    return peer, lambda: fastreg.fit_grouped(X, y, keys).coef, read


def rolling():
    X, y = gaussian(ROLLING_ROWS, COLUMNS)
    frame = pl.from_numpy(X, NAMES).with_columns(y=y)
    fits = pds.rolling_lin_reg(*NAMES, target="y", window_size=WINDOW, add_bias=True)

    def read(result):
        return np.array(result.to_series().struct[0][WINDOW - 1 :].to_list())[:, :COLUMNS]

    def ours():
        return fastreg.fit_rolling(X, y, WINDOW).coef[WINDOW - 1 :]

    return partial(frame.select, fits), ours, read


WORK = {
    "100,000 fits of 64 x 8": ("`numpy.linalg.solve`", batched, 4),
    "the same rows as 100,000 groups": ("polars-ds", partial(grouped, False), 15),
    "those groups, in random order": ("polars-ds", partial(grouped, True), None),
    "1,000,000 x 8, window 252": ("polars-ds", rolling, 4),
}


def measure(name):
    peer_name, prepare, target = WORK[name]
    peer, ours, read = prepare()
    np.testing.assert_allclose(ours(), read(peer()), atol=1e-6)
    times = race({"peer": peer, "ours": ours}, rounds=4)
    ratio = times["peer"] / times["ours"]
    aim = f"{target}, {verdict(ratio >= target)}" if target else ""
    return [name, peer_name, *map(milliseconds, times.values()), f"{ratio:.1f}", aim]


def measure_windows():
    """Yield each kind of window over the plain one. All hold about `WINDOW` rows."""
    X, y = gaussian(ROLLING_ROWS, COLUMNS)
    rng, rows, roll = np.random.default_rng(0), np.arange(ROLLING_ROWS), fastreg.fit_rolling
    times = np.datetime64("2020-01-01", "ns") + rng.integers(0, 121, len(rows)).cumsum() * 10**9
    span, plain = np.timedelta64(WINDOW, "m"), f"{WINDOW} rows"
    kinds = {
        plain: (WINDOW, {}),
        "by time": (span, {"on": times}),
        f"by group, {ASSETS} one after another": (WINDOW, {"groups": rows * ASSETS // len(rows)}),
        f"by group, {ASSETS} interleaved": (WINDOW, {"groups": rows % ASSETS}),
        "by half-life": (None, {"halflife": WINDOW}),
        "by half-life in time": (None, {"on": times, "halflife": span}),
    }
    seconds = race({name: partial(roll, X, y, own, **more) for name, (own, more) in kinds.items()})
    for name, own in seconds.items():
        ratio = own / seconds[plain]
        aim = "" if name == plain else f"1.5, {verdict(ratio <= 1.5)}"
        yield [name, milliseconds(own), f"{ratio:.2f}", aim]


def main():
    # First, since a child's peak memory starts from that of its parent.
    peak = float(subprocess.check_output([sys.executable, "-c", _STREAM]))
    print(f"{STREAMED_ROWS:,} x 32 in chunks: {peak:.0f} MB of 500, {verdict(peak < 500)}\n")
    print_table(["Work", "Peer", "Peer, ms", "fastreg, ms", "Ratio", "Target"], map(measure, WORK))
    print()
    print_table(["Windows of 1,000,000 x 8", "ms", "Over the first", "Target"], measure_windows())
