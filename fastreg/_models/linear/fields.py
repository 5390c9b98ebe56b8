"""What a `LinearFit` holds, and how that is saved."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble
from fastreg._data.options import Options
from fastreg._data.shift_scale import ShiftScale
from fastreg._features.binding import names_of
from fastreg._linalg.gram import Gram
from fastreg._linalg.solution import (
    INTERCEPT,
    LEVEL,
    R2,
    RSS,
    UNKNOWN_RANK,
    LinearPredictor,
    Solution,
)
from fastreg._models.common.metadata import Metadata
from fastreg._saving.state import ANY, State, is_index, require


class LinearFields(NamedTuple):
    """`log_weight` is the sum of the logarithms of the weights, or NaN if it was not kept.

    A fit that `is_lean` has nothing for inference: no Gram matrix, and no option but `alpha`.
    One on demeaned rows has lost `n_absorbed` degrees of freedom to the fixed effects.
    One that `forgets` is of moments that were multiplied by a factor.
    """

    solution: Solution
    options: Options
    backend: str
    log_weight: float
    metadata: Metadata
    is_lean: bool = False
    n_absorbed: int = 0
    forgets: bool = False

    @property
    def predictor(self) -> LinearPredictor:
        """The model."""
        return self.solution.predictor

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """Those of X's columns, or of their features."""
        return names_of(self.metadata.features, self.metadata.names, len(self.predictor.coef))

    @property
    def alphas(self) -> Floats:
        """The penalty of each target, which is 0 if no feature has a share of it."""
        if (factors := self.options.penalty_factor) is not None and not factors.any():
            return np.zeros(self.solution.table.shape[1])
        alpha = self.options.alpha
        return alpha.repeat(self.solution.table.shape[1] // len(alpha))

    @property
    def is_on_bound(self) -> Array:
        """Which targets have a coefficient on a bound. Slack bounds are not kept."""
        table, bounds = self.solution.table, self.options.bounds
        if bounds is None:
            return np.zeros(table.shape[1], bool)
        found: Array = (table[:LEVEL] == bounds[..., None]).any(axis=(0, 1))
        return found

    @property
    def is_ols(self) -> Array:
        """Which targets have neither a penalty nor an active bound."""
        found: Array = self.alphas == 0
        return found if self.options.bounds is None else found & ~self.is_on_bound

    @property
    def distinct_alphas(self) -> tuple[Floats, Integers]:
        """The different penalties, and which of them each target has."""
        return np.unique(self.alphas, return_inverse=True)

    @property
    def df_resid(self) -> int:
        """The rows that are left over after the parameters."""
        return (
            self.solution.n_rows - self.solution.rank - self.options.fit_intercept - self.n_absorbed
        )

    @property
    def rank(self) -> int | None:
        """The rank, if the solver found it."""
        return None if self.solution.rank == UNKNOWN_RANK else self.solution.rank

    def lean(self) -> "LinearFields":
        """Return these without the Gram matrix."""
        return self._replace(solution=self.solution._replace(kept=None), is_lean=True)


def state_of_gram(gram: Gram) -> dict[str, Any]:
    """Return a Gram matrix as built-in types and arrays, under the keys that files have."""
    words = DoubleDouble.exactly(gram.values).words.copy()
    design = words[:, : gram.features + 1]
    design[:] = np.tril(design)  # Passes leave junk above the diagonal.
    return {
        "sums": words,
        "shift": gram.scaling.shift,
        "scale": gram.scaling.scale,
        "weight_scale": gram.scaling.weight_scale,
        "n_rows": gram.n_rows,
        "unit": gram.unit,
        "exposure": gram.error_scale,
    }


def restore_gram(state: State, n: int, p: int) -> Gram:
    """Undo `state_of_gram`."""
    width = n + 1 + p
    values = DoubleDouble(state.array("sums", 2, width, n + 2))
    shift, scale = state.array("shift", width), state.array("scale", width)
    scaling = ShiftScale(shift, scale, state.number("weight_scale"))
    error_scale = state.array("exposure", width) if state.has("exposure") else None
    return Gram(values, scaling, state.count("n_rows"), state.number("unit"), error_scale)


def restore_predictor(state: State, n: int = ANY, p: int = ANY) -> LinearPredictor:
    """Return the predictor whose fields are entries of a state."""
    n, p = (coef := state.array("coef", n, p)).shape
    state.fill_in(remainder=np.zeros(p))
    level, remainder = state.array("level", p), state.array("remainder", p)
    return LinearPredictor(coef, state.array("origin", n), level, remainder)


def state_of(fields: LinearFields) -> dict[str, Any]:
    """Return a fit as built-in types and arrays."""
    solution, options = fields.solution, fields.options
    table = solution.table
    settings = {name: getattr(options, name) for name in _SAVED_OPTIONS}
    return {
        **{name: values.copy() for name, values in fields.predictor._asdict().items()},
        "intercept": table[INTERCEPT].copy(),
        "rss": table[RSS].copy(),
        "r2": table[R2].copy(),
        "alpha": options.alpha.copy(),
        "rank": fields.rank,
        "dependent": solution.dependent,
        "n_rows": solution.n_rows,
        "condition": solution.condition,
        "solver": solution.solver,
        "backend": fields.backend,
        "options": None if fields.is_lean else settings,
        "moments": solution.gram and state_of_gram(solution.gram),
        "log_weight": fields.log_weight,
        **fields.metadata.state(),
    }


_SAVED_OPTIONS = "fit_intercept", "rank_tolerance", "standardize"


def _restore_options(state: State, p: int) -> Options:
    require(len(alpha := state.array("alpha", ANY)) in (1, p), "alpha")
    if not state.has("options"):
        return Options(alpha, True, "auto", 0.0)
    saved = state.part("options")
    options = Options(alpha, saved.flag("fit_intercept"), "auto", saved.number("rank_tolerance"))
    return options._replace(standardize=saved.flag("standardize"))


def restore(state: State) -> LinearFields:
    """Undo `state_of`, of this version or an earlier one."""
    state.fill_in(options=None, moments=None, log_weight=np.nan)
    coef, origin, level, remainder = restore_predictor(state)
    (n, p), dependent = coef.shape, state.of_type("dependent", tuple)
    require(all(is_index(column, n) for column in dependent), "dependent")
    solution = Solution(
        np.vstack([coef, level, *(state.array(name, p) for name in ("intercept", "rss", "r2"))]),
        np.concatenate([origin, [0.0], remainder]),
        state.count("rank", n) if state.has("rank") else UNKNOWN_RANK,
        state.count("n_rows"),
        state.number("condition"),
        state.of_type("solver", str),
        dependent,
        kept=restore_gram(state.part("moments"), n, p) if state.has("moments") else None,
    )
    is_lean = not state.has("options")
    require(is_lean or state.has("rank"), "rank")
    facts = state.of_type("backend", str), state.number("log_weight"), Metadata.restore(state, n, p)
    return LinearFields(solution, _restore_options(state, p), *facts, is_lean)


def state_of_penalties(fields: LinearFields) -> dict[str, Any]:
    """Return what only `fit` adds to `state_of`."""
    return {name: getattr(fields.options, name) for name in ("penalty_factor", "bounds")}


def restore_penalties(state: State, fields: LinearFields) -> LinearFields:
    """Undo `state_of_penalties`."""
    state.fill_in(penalty_factor=None, bounds=None)
    n = len(fields.predictor.coef)
    factors = state.array("penalty_factor", n) if state.has("penalty_factor") else None
    bounds = state.array("bounds", 2, n) if state.has("bounds") else None
    return fields._replace(options=fields.options._replace(penalty_factor=factors, bounds=bounds))
