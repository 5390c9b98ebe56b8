"""Fit a Parquet file that need not fit in memory, a batch at a time.

Usage: python examples/parquet.py [FILE TARGET FEATURE ...]
Without arguments it writes a file of made-up rides, and fits that.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

import fastreg

BATCH_ROWS = 100_000


def write_rides(path):
    """Write fares of 3 + 2.5 a mile + 0.4 a minute, of which 1% are missing."""
    rng = np.random.default_rng(0)
    schema = pa.schema({name: pa.float64() for name in ("fare", "miles", "minutes")})
    with pq.ParquetWriter(path, schema) as writer:
        for _ in range(20):
            miles, minutes = rng.exponential([[3], [12]], (2, BATCH_ROWS))
            fares = 3 + 2.5 * miles + 0.4 * minutes + rng.normal(size=BATCH_ROWS)
            with_gaps = pa.array(fares, mask=rng.random(BATCH_ROWS) < 0.01)
            writer.write_table(pa.table([with_gaps, miles, minutes], schema=schema))


def moments_of_batches(path, target, features):
    """Yield the moments of each batch of rows."""
    with pq.ParquetFile(path) as file, tqdm(total=file.metadata.num_rows, unit="row") as bar:
        for batch in file.iter_batches(BATCH_ROWS, columns=[target, *features]):
            yield fastreg.moments(batch.select(features), batch[target], missing="drop")
            bar.update(len(batch))


def report(path, target, *features):
    """Print the fit of all rows."""
    model = sum(moments_of_batches(path, target, features)).solve()
    print(f"{model.summary()}\n{model.n_dropped:,} rows had a missing value.")


if len(sys.argv) > 1:
    report(*sys.argv[1:])
else:
    with tempfile.TemporaryDirectory() as folder:
        write_rides(rides := Path(folder, "rides.parquet"))
        report(rides, "fare", "miles", "minutes")
