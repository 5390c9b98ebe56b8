"""`Problem`: rows joined with their backend. Solvers reach the data through it alone."""

from typing import NamedTuple, Protocol

import numpy as np

from fastreg._backends.choice import BackendName, choose_backend, is_pinned_to_host
from fastreg._backends.interface import Backend
from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers
from fastreg._base.tolerances import EXTENDED_UNIT, PLAIN_UNIT, POLISHED_CELLS
from fastreg._data.options import check_count
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale, unit_scales
from fastreg._linalg.gram import Gram

_FEWER_COLUMNS = "Use fewer columns"


def is_worth_polishing(count: int, n: int, p: int) -> bool:
    """Return whether rows are so few that their fit may as well get every digit."""
    return count * (n + 1) * p <= POLISHED_CELLS


class Mapping(Protocol):
    """What a `Problem` needs of a feature map."""

    @property
    def width(self) -> int:
        """The number of features."""

    def applied(self, rows: Rows, backend: Backend) -> Rows:
        """Return rows with the features in place of X."""


class Problem(NamedTuple):
    """Rows, and who passes over them. `fastreg._backends.interface` describes the passes."""

    rows: Rows
    backend: Backend
    threads: int | None

    @classmethod
    def of(
        cls, rows: Rows, backend: BackendName, threads: object, features: Mapping | None = None
    ) -> "Problem":
        """Join rows with a caller's `backend` and `threads` arguments, which this checks."""
        chosen = choose_backend(backend, rows, features.width if features else 0)
        if rows.device and is_pinned_to_host(backend):
            rows = rows.on_host()
        if features:
            rows = features.applied(rows, chosen)
        return cls(rows, chosen, check_count("threads", threads))

    def with_rows(self, rows: Rows) -> "Problem":
        """Return other rows with the same backend."""
        return Problem(rows, self.backend, self.threads)

    def of_targets(self, part: slice) -> "Problem":
        """Return the rows with some of the targets."""
        y = self.rows.y
        is_whole = len(range(y.shape[1])[part]) == y.shape[1]
        return self if is_whole else self.with_rows(self.rows._replace(y=y.slice_columns(part)))

    @property
    def is_worth_polishing(self) -> bool:
        """The function of that name, for these rows."""
        return is_worth_polishing(*self.rows.x.shape, self.rows.y.shape[1])

    def centering(self) -> ShiftScale:
        """Return a shift to a point amid the data, with no scales."""
        return ShiftScale(self.backend.choose_shift(self.rows), unit_scales(self.rows.width))

    def gram(self, scaling: ShiftScale | None = None, extended: bool = False) -> Gram:
        """Make one pass, in float64 or double-double, by default about `centering`.

        No cell is checked: a bad one shows in the result.
        """
        rows, backend, threads = self
        remedy = f"{_FEWER_COLUMNS}, pass precision='double'" if extended else _FEWER_COLUMNS
        rows.check_work_matrix(rows.width, rows.x.shape[1] + 2, remedy, 1 + extended)
        at_once = None if scaling or extended else getattr(backend, "centered_gram", None)
        if at_once and (found := at_once(rows)):
            return Gram(
                found[0], ShiftScale(found[1], np.ones(rows.width)), len(rows.x), PLAIN_UNIT
            )
        scaling = scaling or self.centering()
        sum_up = backend.extended_gram if extended else backend.gram
        values, n_rows = sum_up(rows, scaling, threads)
        unit = EXTENDED_UNIT if extended else PLAIN_UNIT
        return Gram(values, scaling, n_rows, unit, None, rows.subtracted)

    def matvec(self, vectors: Floats) -> Floats:
        """Return X times each of (k, n) vectors, as (k, m)."""
        parameters = np.vstack([vectors.T, np.zeros(len(vectors))])
        identity = ShiftScale.identity(self.rows.without_y())
        return self.quadratic_forms(identity, parameters, np.empty((0, 0))).T

    def rmatvec(self, vectors: Numbers) -> Numbers:
        """Return X' times each of (k, m) vectors, as (k, n) and in their precision."""
        if isinstance(vectors, DoubleDouble):
            return self.backend.extended_rmatvec(self.rows.x, vectors, self.threads)
        return self.backend.rmatvec(self.rows.x, vectors, self.threads)

    def residual(
        self, scaling: ShiftScale, parameters: Floats, gradient: bool = False
    ) -> tuple[Floats, float]:
        """Return the products of the residuals with the design and themselves, and the weight."""
        return self.backend.residual(self.rows, scaling, parameters, gradient, self.threads)

    def compensated_residual(
        self, scaling: ShiftScale, parameters: DoubleDouble, targets: Integers
    ) -> DoubleDouble:
        """Return those products in double-double, for some targets. Target -1 is all zeros."""
        rows, backend, threads = self
        return backend.compensated_residual(rows, scaling, parameters, targets, threads)

    def quadratic_forms(self, scaling: ShiftScale, parameters: Floats, mixes: Floats) -> Floats:
        """With z for ``design @ parameters``, return ``[z[:, :r]**2 @ mixes, z[:, r:]]``."""
        return self.backend.forms(Rows.of(self.rows.x), scaling, parameters, mixes, self.threads)

    def log_weight(self) -> float:
        """Return the sum of the logarithms of the positive weights."""
        weights = self.rows.weights
        if weights is None or weights.dtype == bool:
            return 0.0
        return self.backend.log_weight(self.rows, self.threads)
