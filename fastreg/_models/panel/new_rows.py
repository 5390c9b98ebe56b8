"""Predictions and residuals of a panel's fit, for rows whose levels may be new."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.choice import BackendName, name_for_host_work
from fastreg._backends.cuda.runtime import presence
from fastreg._base.arrays import Array, Floats
from fastreg._base.warnings import warn_caller
from fastreg._data.options import Missing, is_dropping
from fastreg._data.read.arrays import read_features, read_rows
from fastreg._data.rows import Rows
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._models.common import evaluation
from fastreg._models.common.evaluation import ScoreSums
from fastreg._models.common.missing_rows import leaving_out, refuse_no_rows
from fastreg._models.common.reading import complete_rows
from fastreg._models.inference.leverage import row_statistics
from fastreg._models.panel.columns import Columns
from fastreg._models.panel.effects import UNSEEN, places_among
from fastreg._models.panel.fields import PanelFields
from fastreg._models.panel.reading import check_alignment, without_unlabelled

_UNSEEN = "have a level that no fitted row has, as the singletons that a fit drops do"
_APART = "join levels that no chain of fitted rows connects, so their effects have no definite sum"


class _NewRows(NamedTuple):
    """The labelled rows, the total of their effects, and which rows have none, by the cause."""

    rows: Rows
    totals: Floats | float
    lacking: dict[str, Array]


def fitted_codes(
    fields: PanelFields, columns: Columns, rows: Rows, missing: Missing
) -> tuple[Rows, Array]:
    """Return the labelled rows, and each one's place among the fitted levels of each factor."""
    assert fields.effects
    codes = np.empty((len(fields.roles.absorbed), columns.count), np.int32)
    for out, at, levels in zip(codes, fields.roles.absorbed, fields.effects.levels, strict=True):
        keys, own, first = columns.levels(at)
        rows = without_unlabelled(columns, at, own < first, rows, missing)[0]
        places = np.append(places_among(levels, keys), UNSEEN).astype(np.int32)
        places.take(np.subtract(own, first, dtype=np.int64, casting="unsafe"), out=out, mode="wrap")
    return rows, codes


def _with_effects(fields: PanelFields, columns: Columns, rows: Rows, missing: Missing) -> _NewRows:
    if not fields.roles.regressors:
        rows = rows.without_x()
    if not (effects := fields.effects):
        return _NewRows(rows, 0.0, {})
    rows, codes = fitted_codes(fields, columns, rows, missing)
    totals, is_unseen, is_apart = effects.at(codes)
    is_present = True if rows.weights is None else rows.weight_vector() > 0
    return _NewRows(rows, totals, {_UNSEEN: is_unseen & is_present, _APART: is_apart & is_present})


def _columns(fields: PanelFields, X: Any) -> tuple[Columns, Any]:
    """Return all columns of a later X, and its regressors."""
    roles = fields.roles
    columns = Columns(X).arranged_as(roles, sorted([*roles.regressors, *roles.absorbed]))
    return columns, columns.take(roles.regressors)


class Lacking(NamedTuple):
    """Among some rows, how many have no effects and which is the first, by the cause."""

    length: int
    causes: dict[str, tuple[int, int]]

    @classmethod
    def of(cls, new: _NewRows) -> "Lacking":
        """Count the marked rows."""
        marked = {cause: own for cause, own in new.lacking.items() if own.any()}
        causes = {cause: (int(own.sum()), int(own.argmax())) for cause, own in marked.items()}
        return cls(len(new.rows.x), causes)

    def merged(self, later: "Lacking") -> "Lacking":
        """Return those of these rows and of the ones that follow."""
        causes = dict(self.causes)
        for cause, (count, first) in later.causes.items():
            before, first = causes.get(cause, (0, self.length + first))
            causes[cause] = before + count, first
        return Lacking(self.length + later.length, causes)

    def warn(self, consequence: str) -> None:
        """Warn of each cause."""
        for cause, (count, first) in self.causes.items():
            warn_caller(
                f"{count:,} row(s), from row {first} on, {cause}. {consequence}", RuntimeWarning
            )


class Predictions(NamedTuple):
    """Those of each of some chunks."""

    parts: list[Array]
    lacking: Lacking

    def merged(self, later: "Predictions") -> "Predictions":
        """Return those of these rows and of the ones that follow."""
        return Predictions(self.parts + later.parts, self.lacking.merged(later.lacking))


class Errors(NamedTuple):
    """The sums of the rows that have effects, if any has, and the rows that were left out."""

    sums: ScoreSums | None
    is_vector: bool
    lacking: Lacking
    n_skipped: int

    def merged(self, later: "Errors") -> "Errors":
        """Return those of these rows and of the ones that follow."""
        a, b = self.sums, later.sums
        left_out = self.lacking.merged(later.lacking), self.n_skipped + later.n_skipped
        return Errors(a.merged(b) if a and b else a or b, self.is_vector, *left_out)

    def checked(self, fields: PanelFields, missing: Missing) -> ScoreSums:
        """Return the sums of all rows, and warn of any left out that are not the singletons."""
        if self.sums is None:
            if self.n_skipped:
                raise ValueError(
                    "No row has effects to be scored with. Pass rows with fitted levels."
                )
            refuse_no_rows(is_dropping(missing))
        fitted = fields.effects and (fields.effects.n_singletons, fields.slopes.solution.n_rows)
        if (self.n_skipped, self.sums.of_y.n_rows) != fitted:
            self.lacking.warn("They are left out.")
        return self.sums


def predictions(
    fields: PanelFields,
    data: tuple[Any, Any, Any],
    missing: Missing,
    backend: BackendName,
    threads: int | None,
) -> Predictions:
    """Return those of `Model.predict`, with the effects."""
    X = data[0]
    columns, x = _columns(fields, X)
    rows = read_features(x, None, fields.metadata.names, may_be_empty=True)
    new, dtype = _with_effects(fields, columns, rows, missing), rows.prediction_dtype
    problem = Problem.of(new.rows._replace(weights=None), name_for_host_work(backend), threads)
    values = evaluation.predictions(problem, fields.predictor, False, is_dropping(missing))
    values = np.add(values, new.totals, dtype=np.float64).astype(dtype, copy=False)
    values = values[:, 0] if fields.metadata.is_vector else values
    values = read_features(X).deliver(values) if presence.is_on_gpu(X) else values
    return Predictions([values], Lacking.of(new))


@np.errstate(all="ignore")
def errors(
    fields: PanelFields,
    data: tuple[Any, Any, Any],
    missing: Missing,
    backend: BackendName,
    threads: int | None,
) -> Errors:
    """Return what the mean squared errors and R² are made of."""
    (X, y, sample_weight), backend = data, name_for_host_work(backend)
    check_alignment(*data)
    columns, x = _columns(fields, X)
    rows, is_vector = read_rows(x, y, sample_weight, fields.metadata.names)
    new = _with_effects(fields, columns, complete_rows(rows, missing, backend, threads)[0], missing)
    rows, skipped = new.rows, np.arange(0)
    if fields.effects:
        rows, skipped = leaving_out(rows, np.logical_or(*new.lacking.values()))
    left_out = Lacking.of(new), len(skipped)
    if not rows.count_present():
        return Errors(None, is_vector, *left_out)
    problem = Problem.of(rows, backend, threads)
    fields.predictor.check_targets(rows)
    of_rows = row_statistics(problem, fields.predictor, [])
    of_y = recenter_and_rescale(problem.with_rows(rows.without_x()))
    scale, weights = of_y.scaling.scale[1:], of_rows.weights * of_y.scaling.weight_scale
    residuals = np.where(weights > 0, (of_rows.values - new.totals) * scale, 0.0)
    rss = np.einsum("ij,ij,ij->j", weights, residuals, residuals)
    return Errors(ScoreSums(of_y, rss), is_vector, *left_out)
