"""What every cross-validation does, whichever model it fits: try the candidates, and choose."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.limits import check_work_matrix, max_bytes
from fastreg._base.warnings import AccuracyWarning, warn_caller
from fastreg._data.names import Names
from fastreg._data.options import check_flag, read_alphas, read_seed
from fastreg._data.penalties import WrongLength
from fastreg._data.read.indexes import check_index
from fastreg._data.read.lazy import computed, is_dask, refusal
from fastreg._data.rows import Rows
from fastreg._features.binding import check_map
from fastreg._models.common.chunked import check_is_bound
from fastreg._models.cv.candidates import Candidate
from fastreg._models.cv.diagnosis import ErrorTable, diagnose
from fastreg._models.cv.folds import Folds, needs_rows, read_folds
from fastreg._models.cv.held_out import HeldOut
from fastreg._models.cv.result import Selection, SelectionFields
from fastreg._models.cv.rules import choose
from fastreg._models.cv.validation import Curves

_MAX_ERROR = 1e-4


class Trials(NamedTuple):
    """The maps and the alphas that were tried, and the errors of each map."""

    candidates: list[Candidate]
    alphas: Floats
    curves: list[Curves]


def _fold_errors(held_out: list[HeldOut]) -> Floats | None:
    """Return the (folds, maps, alphas, p) errors, if they were kept."""
    kept = [each.errors for each in held_out if each.errors is not None]
    if not kept:
        return None
    return np.stack(kept, axis=1) if len(kept) > 1 else kept[0][:, None]


def read_cv(X: Any, cv: Any, features: Any) -> Any:
    """Return `cv` in memory, after the checks that need no pass over the rows."""
    if is_dask(X):
        if needs_rows(cv):
            remedy = "Or pass a number of folds, or a label for each row."
            raise refusal("X", "cv='loo', a splitter or a list of splits", remedy)
        for given in features if isinstance(features, list | tuple) else [features]:
            check_is_bound(given)
    check_index(X, "cv", cv := computed(cv))
    return cv


class Search:
    """The checked arguments of a call that say what to try, on which folds, and how to choose.

    `grid` is None for the default alphas, and `folds` for leaving one row out.
    """

    def __init__(
        self,
        rows: Rows,
        *,
        alphas: Any,
        cv: Any,
        features: Any = None,
        shuffle: bool = True,
        seed: int = 0,
        rule: str = "min",
        per_target: bool = False,
    ) -> None:
        self.grid, is_list = read_alphas(alphas), isinstance(features, list | tuple)
        self.maps = list(features) if is_list else [features]
        if not self.maps:
            raise ValueError("features is an empty list. Pass at least one map, or None.")
        for given in self.maps:
            check_map(given)
        if rule not in ("min", "1se"):
            raise ValueError(f"rule is {rule!r}. Pass 'min' or '1se'.")
        self._features, self._rule = self.maps if is_list else features, rule
        self._per_target, seed = check_flag("per_target", per_target), read_seed(seed)
        self.folds: Folds | None = read_folds(
            cv, rows, seed if check_flag("shuffle", shuffle) else None
        )
        if rule == "1se" and self.folds and len(self.folds.tests_on) < 2:
            raise ValueError(
                "rule='1se' needs the spread of at least 2 splits. Pass more, or 'min'."
            )

    def candidates(self, *shared: Any) -> list[Candidate]:
        """Read the rows through each map. `shared` are the other arguments of a `Candidate`."""
        try:
            return [Candidate(given, *shared) for given in self.maps]
        except WrongLength as error:
            if len(self.maps) == 1:
                raise
            raise ValueError(
                f"{error} All maps in features share it, so if they differ in width, pass a single "
                "number or make a call for each map."
            ) from None

    def trials(
        self, candidates: list[Candidate], alphas: Floats, wants_row_errors: bool = True
    ) -> Trials:
        """Find the errors. Only ``"loo"`` can do without keeping those of each fold."""
        first = candidates[0]
        cells = len(candidates) * len(alphas) * first.problem.rows.y.shape[1]
        if self.folds:
            check_work_matrix(len(self.folds.tests_on), cells, "Use fewer alphas or folds")
        are_few = 8 * first.validation.count * cells <= max_bytes()
        keeps_errors = bool(self.folds) or (wants_row_errors and are_few)
        return Trials(
            candidates, alphas, [each.curves(alphas, keeps_errors) for each in candidates]
        )

    def selection(
        self,
        trials: Trials,
        names: Names,
        refit: Callable[[Candidate, Floats], Any],
    ) -> Selection:
        """Choose, and `refit` all rows."""
        (candidates, alphas, curves), held_out = trials, [each.held_out for each in trials.curves]
        train = np.array([each.train for each in curves])
        validation = np.array([each.means for each in held_out])
        with np.errstate(all="ignore"):
            (place, chosen), _ = choices = choose(alphas, held_out, self._rule, self._per_target)
            # Only ridge's default grid goes down to where the penalty no longer matters.
            options, is_default = candidates[place].options, self.grid is None
            reach = is_default and options.l1_ratio is None, is_default
            has_penalty = options.penalty_factor is None or bool(options.penalty_factor.any())
            facts = reach, has_penalty, curves[place].is_empty
            table = ErrorTable(alphas, train, validation, curves[0].variances, *facts)
            diagnosis = diagnose(table, *choices, names.targets)
        if (error := max(each.error for each in held_out)) > _MAX_ERROR:
            warn_caller(
                f"The errors at small alphas may have only {int(-np.log10(min(error, 1)))} correct "
                "digit(s), since some training rows have columns that are too close to dependent. "
                "Drop or combine such columns, or check for huge rows, weights or offsets.",
                AccuracyWarning,
            )
        errors = train, validation, _fold_errors(held_out)
        model = refit(candidates[place], alphas[chosen])
        return Selection._of(
            SelectionFields(model, alphas, self._features, place, *errors, diagnosis)
        )
