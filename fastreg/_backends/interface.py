"""What a backend offers: passes over rows, all with the same columns and scaling.

With n features and p targets, a pass sees the n + 1 + p columns ``[X, 1, Y]``. The first n + 1 are
the *design*, so parameters have n + 1 rows, with the constant term last.

Passes return *sums*, with a row per column z of interest and n + 2 entries in it: the weighted
products of z with the design and then, if z is a target or a residual, with itself. In the rows of
the design itself, only entries on and below the diagonal have a meaning.

NaN or infinity in a row of non-zero weight, or a negative weight, makes some sum non-finite.
"""

from typing import Any, NamedTuple, Protocol

from fastreg._backends.recipes import Recipe
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble
from fastreg._data.kinds.mapped import Expand
from fastreg._data.matrix import DesignMatrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

# The layers of the rule and of the state of a descent. Each is (p, n + 1).
GAIN, DECAY, DRIFT = range(3)
PARAMETERS, PENDING, VISITED = range(3)


class Minibatches(NamedTuple):
    """Some rows in the `order` of a descent, with its rule and its state."""

    order: Integers
    ends_batch: Array
    rule: Floats
    state: Floats


class Quadratic(NamedTuple):
    """The objective of a descent, in the terms of `fastreg._models.descent`.

    `offsets` are the means of ``[X, 1, Y]`` in scaled units, and `penalty` is (p, n + 1).
    """

    scaling: ShiftScale
    offsets: Floats
    weight: float
    penalty: Floats


class Trajectory(NamedTuple):
    """For each step of a run, a (p, n + 1) vector, and the gradient and the values there."""

    vectors: Floats
    grads: Floats
    values: Floats


class StepRunner(Protocol):
    """Takes runs of full-batch steps by itself, for a backend that is slow to hear back from."""

    def fixed_steps(self, count: int, point: Floats, factors: Floats, means: Floats) -> Trajectory:
        """Return a point and those that follow it at a fixed rate."""

    def conjugate_steps(
        self, count: int, grad: Floats, factors: Floats, flat_scales: Floats, depth: int
    ) -> Trajectory:
        """Return the next directions from a gradient, each conjugate to the last `depth`.

        A direction counts as flat if it curves less than its squared norm in `flat_scales`.
        """


class Backend(Protocol):
    """The passes. `threads` is the most threads to use, or None for the default.

    A backend that is slow to hear back from may have two more. `Runner` is a `StepRunner`, made
    from `Rows` and a `Quadratic`. ``centered_gram(rows)`` returns the sums of `gram` and a shift of
    its own choice, or None, as it does for rows with weights.
    """

    NAME: str

    def choose_shift(self, rows: Rows) -> Floats:
        """Return a point amid the columns ``[X, 1, Y]``, with 0 for the constant."""

    def log_weight(self, rows: Rows, threads: int | None) -> float:
        """Return the sum of the logarithms of the positive weights, of rows that have weights."""

    def rmatvec(self, x: DesignMatrix, vectors: Floats, threads: int | None) -> Floats:
        """Return ``vectors @ x``, for (k, m) vectors."""

    def extended_rmatvec(
        self, x: DesignMatrix, vectors: DoubleDouble, threads: int | None
    ) -> DoubleDouble:
        """As `rmatvec`, in double-double."""

    def gram(self, rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[Floats, int]:
        """Return the sums of all columns, and the number of rows of positive weight."""

    def extended_gram(
        self, rows: Rows, scaling: ShiftScale, threads: int | None
    ) -> tuple[DoubleDouble, int]:
        """As `gram`, in double-double and with an exact shift."""

    def residual(
        self,
        rows: Rows,
        scaling: ShiftScale,
        parameters: Floats,
        gradient: bool,
        threads: int | None,
    ) -> tuple[Floats, float]:
        """Return the sums of each column of ``Y - design @ parameters``, and the total weight.

        Without `gradient`, only the squares are filled in.
        """

    def compensated_residual(
        self,
        rows: Rows,
        scaling: ShiftScale,
        parameters: DoubleDouble,
        targets: Integers,
        threads: int | None,
    ) -> DoubleDouble:
        """Return the sums of ``Y[:, targets] - design @ parameters``. Target -1 is all zeros."""

    def predict(
        self, rows: Rows, scaling: ShiftScale, parameters: Floats, out: Any, threads: int | None
    ) -> bool:
        """Write ``design @ parameters`` to `out`, and return whether all of it is finite."""

    def forms(
        self,
        rows: Rows,
        scaling: ShiftScale,
        parameters: Floats,
        mixes: Floats,
        threads: int | None,
    ) -> Floats:
        """Return ``[z[:, :r]**2 @ mixes, z[:, r:]]`` on the host, where `mixes` has r rows.

        Here z is ``design @ parameters``, and no mix is negative. On a GPU, the caller keeps the
        rows few enough for z to exist.
        """

    def expander(self, recipe: Recipe) -> Expand:
        """Return a function from a block of rows to their float64 features, on this backend."""

    def descend(
        self, rows: Rows, scaling: ShiftScale, batches: Minibatches, threads: int | None
    ) -> None:
        """Take the steps of some minibatches, and update their `state`.

        Each row in `order` adds its design times its weighted residual to the pending sums. Where
        `ends_batch` is true, ``parameters += gain * pending - decay * parameters - drift``. Then
        the parameters are added to the visited ones, and the pending sums are cleared.

        The listed rows have a positive weight. Ctrl-C has to wait.
        """
