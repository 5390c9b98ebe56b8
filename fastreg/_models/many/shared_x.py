"""Items that share X and the weights are the targets of one fit, which factors X once."""

import numpy as np

from fastreg._backends.choice import BackendName
from fastreg._backends.items import STATUSES, Batch, FitTable, Rules
from fastreg._base.arrays import Integers, runs
from fastreg._base.status import Status
from fastreg._data.rows import Rows
from fastreg._models.many.hard_items import fit_one

# The solver of `fit` takes as long to start as C does for this many products. With fewer features,
# its work for each target is more than the sums and the factor that it saves.
_LEAST_SAVED_PRODUCTS, _LEAST_FEATURES = 1 << 23, 4

# The targets of one fit have at most this many products with the features.
_MOST_PRODUCTS = 1 << 22


def _as_items(joint: FitTable, count: int) -> FitTable:
    """Return the table of one item with the targets of `count` as that of so many items."""
    coef, errors, untestable = (
        array.reshape(array.shape[1], count, -1).swapaxes(0, 1)
        for array in (joint.coef, joint.errors, joint.untestable)
    )
    scalars = joint.scalars.reshape(len(joint.scalars), count, -1)
    return FitTable(coef, errors, joint.origins, scalars, joint.counts, untestable)


def is_worth_sharing(batch: Batch, rules: Rules) -> bool:
    """Return whether one fit is quicker. Robust errors take a pass for each target anyway."""
    (count, m, n), (x, _, weights) = batch.x.shape, batch
    is_shared = all(own is None or own.strides[0] == 0 for own in (x, weights))
    is_large = n >= _LEAST_FEATURES and (count - 1) * (m + n) * n * n >= _LEAST_SAVED_PRODUCTS
    return is_shared and is_large and not rules.is_robust


def fit_together(
    batch: Batch, rules: Rules, table: FitTable, backend: BackendName, threads: int
) -> Integers:
    """Write the fits of a batch on the host. Return the items that must be fitted one by one."""
    (count, m, n), p, first = batch.x.shape, batch.y.shape[2], batch.rows
    is_done = np.zeros(count, bool)
    for part in runs(count, max(1, _MOST_PRODUCTS // ((n + 2) * p))):
        y, listed = np.asarray(batch.y[part]), np.arange(count)[part]
        if not (is_finite := np.isfinite(y)).all():
            is_whole = is_finite.all(axis=(1, 2))
            y, listed = y[is_whole], listed[is_whole]
        if len(listed) < 2:
            continue
        options = rules.options
        if len(options.alpha) > 1:
            options = options._replace(alpha=np.tile(options.alpha, len(listed)))
        rows = Rows.of(first.x, y.swapaxes(0, 1).reshape(m, -1), first.weights)
        joint = fit_one(rows, rules._replace(options=options), backend, threads)
        if joint.counts[STATUSES, 0] != Status.INACCURATE:  # That may be of a single target.
            table.put(part if len(listed) == len(is_finite) else listed, _as_items(joint, len(y)))
            is_done[listed] = True
    return np.flatnonzero(~is_done)
