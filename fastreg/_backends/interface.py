"""What a backend offers: passes over rows, all in the same column order and the same frame.

With n features and p targets, a pass sees the n + 1 + p columns ``[X, 1, Y]``. The first n + 1 are
the *design*, so parameters have n + 1 rows, with the constant term last.

Passes return *sums*, with a row per column z of interest and n + 2 entries in it: the weighted
products of z with the design and then, if z is a target or a residual, with itself. In the rows of
the design itself, only entries on and below the diagonal have a meaning.

NaN or infinity in a row of non-zero weight, or a negative weight, makes some sum non-finite.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from fastreg._backends.recipes import Recipe
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

# The layers of the rule and of the state of a descent. Each is (p, n + 1).
GAIN, DECAY, DRIFT = range(3)
PARAMETERS, PENDING, VISITED = range(3)


class Quadratic(NamedTuple):
    """The objective of a descent, in the terms of `fastreg._models.descent`.

    `offsets` are the means of ``[X, 1, Y]`` in the frame, and `penalty` is (p, n + 1).
    """

    scaling: ShiftScale
    offsets: Floats
    weight: float
    penalty: Floats


class Trajectory(NamedTuple):
    """For each step of a run, a (p, n + 1) vector, and the objective's slope and values there."""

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
        """Return the next directions from a slope, each conjugate to the last `depth` of any run.

        A direction counts as flat if it curves less than its squared norm in `flat_scales`.
        """


class Backend(Protocol):
    """The passes. `threads` is the most threads to use, or None for the default.

    A backend may also have a class `StepRunner`, which is made from `Rows` and a `Quadratic`.
    """

    NAME: str

    def moments(self, rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[Floats, int]:
        """Return the sums of all columns, and the number of rows of positive weight."""

    def extended_moments(
        self, rows: Rows, scaling: ShiftScale, threads: int | None
    ) -> tuple[DoubleDouble, int]:
        """As `moments`, in double-double and with an exact shift."""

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
        self, rows: Rows, scaling: ShiftScale, parameters: Floats, out: Array, threads: int | None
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

        Here z is ``design @ parameters``. The caller keeps the rows few enough for z to exist.
        """

    def expander(self, recipe: Recipe) -> Callable[[Array], Array]:
        """Return a function from a block of rows to their float64 features, on this backend."""

    def descend(
        self,
        rows: Rows,
        scaling: ShiftScale,
        order: Integers,
        ends_batch: Array,
        rule: Floats,
        state: Floats,
        threads: int | None,
    ) -> None:
        """Take the steps of some minibatches, and update `state`.

        Each row in `order` adds its design times its weighted residual to the pending sums. Where
        `ends_batch` is true, ``parameters += gain * pending - decay * parameters - drift``. Then
        the parameters are added to the visited ones, and the pending sums are cleared.

        The rows must be native or on a GPU, and those listed have a positive weight. Ctrl-C has
        to wait.
        """
