"""What a `LinearFit` holds, and how that is saved."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._arrays import Floats, Integers
from fastreg._backends.interface import Frame
from fastreg._double_double import DoubleDouble
from fastreg._features.binding import names_of
from fastreg._inputs.options import Options
from fastreg._models.problem import About
from fastreg._solvers.solution import INTERCEPT, R2, RSS, Plane, Solution
from fastreg._solvers.sums import Sums


class LinearFields(NamedTuple):
    """`log_weight` is the sum of the logarithms of the weights, or NaN if it was not kept.

    `has_options` is false for a fit that was saved with none but `alpha`.
    """

    solution: Solution
    options: Options
    backend: str
    log_weight: float
    about: About
    has_options: bool = True

    @property
    def plane(self) -> Plane:
        """The model."""
        return self.solution.plane

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """Those of X's columns, or of their features."""
        return names_of(self.about.features, self.about.names, len(self.plane.coef))

    @property
    def alphas(self) -> Floats:
        """The penalty of each target."""
        return np.broadcast_to(self.options.alpha, self.solution.table.shape[1])

    @property
    def distinct_alphas(self) -> tuple[Floats, Integers]:
        """The different penalties, and which of them each target has."""
        return np.unique(self.alphas, return_inverse=True)

    @property
    def df_resid(self) -> int:
        """The rows that are left over after the parameters."""
        return self.solution.n_rows - self.solution.rank - self.options.fit_intercept


def state_of_sums(sums: Sums) -> dict[str, Any]:
    """Return sums as built-in types and arrays."""
    words = DoubleDouble.exactly(sums.values).words.copy()
    design = words[:, : sums.features + 1]
    design[:] = np.tril(design)  # Passes leave junk above the diagonal.
    return {
        "sums": words,
        "shift": sums.frame.shift,
        "scale": sums.frame.scale,
        "weight_scale": sums.frame.weight_scale,
        "n_rows": sums.n_rows,
        "unit": sums.unit,
        "exposure": sums.exposure,
    }


def restore_sums(state: dict[str, Any]) -> Sums:
    """Undo `state_of_sums`."""
    frame = Frame(state["shift"], state["scale"], state["weight_scale"])
    return Sums(
        DoubleDouble(state["sums"]), frame, state["n_rows"], state["unit"], state["exposure"]
    )


def state_of(fields: LinearFields) -> dict[str, Any]:
    """Return a fit as built-in types and arrays."""
    solution, options, (coef, origin, level) = fields.solution, fields.options, fields.plane
    table = solution.table
    settings = {name: getattr(options, name) for name in _SAVED_OPTIONS}
    return {
        "coef": coef.copy(),
        "origin": origin.copy(),
        "level": level.copy(),
        "intercept": table[INTERCEPT].copy(),
        "rss": table[RSS].copy(),
        "r2": table[R2].copy(),
        "alpha": options.alpha.copy(),
        "rank": solution.rank,
        "dependent": solution.dependent,
        "n_rows": solution.n_rows,
        "condition": solution.condition,
        "solver": solution.solver,
        "backend": fields.backend,
        "options": settings if fields.has_options else None,
        "moments": solution.sums and state_of_sums(solution.sums),
        "log_weight": fields.log_weight,
        **fields.about.state(),
    }


_SAVED_OPTIONS = "fit_intercept", "rank_tolerance", "standardize"
_MISSING_FROM_FORMAT_1 = {"options": None, "moments": None, "log_weight": np.nan}


def restore(state: dict[str, Any]) -> LinearFields:
    """Undo `state_of`, of this version or an earlier one."""
    state = _MISSING_FROM_FORMAT_1 | state
    table = np.vstack([state[name] for name in ("coef", "level", "intercept", "rss", "r2")])
    names = ("origin", "rank", "n_rows", "condition", "solver", "dependent")
    sums = state["moments"] and restore_sums(state["moments"])
    solution = Solution(table, *(state[name] for name in names))._replace(kept=sums)
    options = Options(state["alpha"], True, "auto", 0.0)._replace(**state["options"] or {})
    facts = state["backend"], state["log_weight"], About.restore(state)
    return LinearFields(solution, options, *facts, state["options"] is not None)
