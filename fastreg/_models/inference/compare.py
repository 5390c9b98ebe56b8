"""`compare`, which sets summaries side by side."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fastreg._data.to_frame import Library, as_frame
from fastreg._models.inference.summary import Summary, SummaryFields

# A row is told from others of its name by a number, since a model's names may repeat.
_Cells = dict[tuple[str, int], str]


def _number(value: float) -> str:
    """Return four digits, or all of a whole part that is not huge."""
    if np.isnan(value):
        return "-"
    return f"{value:.0f}" if 999.95 <= abs(value) < 1e9 else f"{value:#.4g}"


def _parameters(fields: SummaryFields, target: int) -> _Cells:
    seen, cells = Counter[str](), {}
    columns = (own[:, target] for own in (fields.params, fields.errors, fields.is_free))
    for name, coef, error, is_free in zip(fields.names, *columns, strict=True):
        seen[name] += 1
        text = "not identified" if is_free else f"{_number(coef)} ({_number(error)})"
        cells[name, seen[name]] = text
    return cells


def _footer(fields: SummaryFields, target: int, effects: Iterable[str], has_within: bool) -> _Cells:
    statistics = fields.all_statistics
    cells = {f"{name} effects": "yes" if name in fields.absorbed else "no" for name in effects}
    cells |= {"rows": f"{fields.n_rows:,}", "R2": _number(statistics["r2"][target])}
    if has_within:
        cells["within R2"] = _number(statistics["r2_within"][target])
    cells["errors"] = fields.covariance.replace("standard errors for ", "").replace(
        " standard errors", ""
    )
    return {(label, 0): text for label, text in cells.items()}


def _read(summaries: object) -> Iterator[tuple[str, SummaryFields, int]]:
    """Yield the title, the fields and the target of each column."""
    if isinstance(summaries, Mapping):
        titled = [(str(title), own) for title, own in summaries.items()]
    else:
        listed = summaries if isinstance(summaries, Iterable) else [summaries]
        titled = [(f"({number})", own) for number, own in enumerate(listed, 1)]
    if not titled:
        raise ValueError("summaries is empty. Pass at least one summary.")
    for title, own in titled:
        if not isinstance(own, Summary):
            raise TypeError(
                f"Model {title} is of type {type(own).__name__}, and not a Summary. Pass what "
                "summary() returns for each model of fastreg, since that chooses its errors."
            )
        for target, name in enumerate((fields := own._fields).targets):
            yield f"{title} {name}" if len(fields.targets) > 1 else title, fields, target


def compare(
    summaries: Iterable[Summary] | Mapping[Any, Summary], *, library: Library = "pandas"
) -> Any:
    """Set models side by side, as in the table of a paper.

    Parameters
    ----------
    summaries : list of Summary, or dict from titles to Summary
        Those of a list get the titles (1), (2) and so on.
    library : {"pandas", "polars", "pyarrow"}, default "pandas"

    Returns
    -------
    DataFrame or Table
        Of text, with a column for each model, or for each of its targets if it has several. A row
        has a parameter with its standard error in brackets, and is empty where a model lacks it.
        Then come the absorbed effects, the rows, R² and the kind of errors. The column ``name``
        labels the rows, and in pandas is the index.

    Examples
    --------
    >>> import fastreg
    >>> x, y = [0, 1, 2, 3], [0, 1, 1, 3]
    >>> model = fastreg.fit(x, y)
    >>> table = fastreg.compare({"OLS": model.summary(), "HC3": model.summary(x, y, cov="HC3")})
    >>> table.loc["x0"].tolist()
    ['0.9000 (0.2646)', '0.9000 (0.4252)']
    """
    models = list(_read(summaries))
    titles = Counter(title for title, _, _ in models)
    if (commonest := titles.most_common(1)[0])[1] > 1:
        raise ValueError(
            f"Several columns would have the title {commonest[0]!r}. Give the models distinct "
            "titles, and the columns of y distinct names."
        )
    effects = dict.fromkeys(name for _, fields, _ in models for name in fields.absorbed)
    has_within = any(np.isfinite(own.all_statistics["r2_within"]).any() for _, own, _ in models)
    parameters = [_parameters(fields, target) for _, fields, target in models]
    footers = [_footer(fields, target, effects, has_within) for _, fields, target in models]
    rows = dict.fromkeys(row for cells in (*parameters, *footers) for row in cells)
    columns = {
        title: [upper.get(row) or lower.get(row, "") for row in rows]
        for title, upper, lower in zip(titles, parameters, footers, strict=True)
    }
    key = "name"
    while key in titles:
        key += "_"
    return as_frame(library, {key: [label for label, _ in rows]}, columns, "compare()")
