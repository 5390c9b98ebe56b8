"""`fit_gd`, for gradient descent and minibatch SGD."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.optional import import_optional
from fastreg._base.warnings import ConvergenceWarning
from fastreg._data.kinds.store import loaded
from fastreg._data.options import Missing, check_flag, options_for
from fastreg._data.read.lazy import chunked_or_gathered
from fastreg._data.rows import Rows
from fastreg._features.binding import Map, are_same, learns_from_rows
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.common.chunked import read_any_problem
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.model import LinearModel
from fastreg._models.descent.options import DescentOptions, read_descent_options
from fastreg._models.descent.result import DescentFit
from fastreg._models.linear.result import LinearFit

Callback = Callable[[int, float], object]


def _read_start(
    init: object, rows: Rows, metadata: Metadata, fit_intercept: bool
) -> LinearPredictor | None:
    if isinstance(init, str) and init in ("random", "zeros"):
        return None
    if not isinstance(init, LinearModel):
        error = ValueError if isinstance(init, str) else TypeError
        shown = repr(init) if isinstance(init, str) else f"a {type(init).__name__}"
        raise error(f"init is {shown}. Pass 'random', 'zeros', or a result of fit_gd or fit.")
    if not are_same(init._metadata().features, metadata.features):
        raise ValueError("init was fitted on other features. Pass features=init.features.")
    predictor, shape = init._predictor(), (rows.x.shape[1], rows.y.shape[1])
    if predictor.coef.shape != shape:
        raise ValueError(
            "init has {} feature(s) and {} target(s), but the data has {} and {}. "
            "Pass a fit of the same columns.".format(*predictor.coef.shape, *shape)
        )
    if not init._metadata().names.goes_with(metadata.names):
        raise ValueError("init was fitted on other columns. Pass the same ones, in the same order.")
    return predictor if fit_intercept else LinearPredictor.of(predictor.coef, 0 * predictor.level)


@contextmanager
def _observer(
    callback: Callback | None, progress: bool, settings: DescentOptions
) -> Iterator[Callable[[int, float], bool] | None]:
    """Give one function for the callback and the bar, or None if there is neither."""
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback is {callback!r}. Pass a function of the step and the loss.")
    users_settings = np.geterr()

    def observe(step: int, loss: float) -> bool:
        if bar is not None:
            bar.set_postfix_str(f"loss={loss:.6g}", refresh=False)
            bar.update()
        with np.errstate(**users_settings):
            return callback is not None and bool(callback(step, loss))

    with ExitStack() as closing:
        bar = None
        if progress:
            tqdm = import_optional("tqdm.auto", "progress=True").tqdm
            bar = closing.enter_context(tqdm(total=settings.max_iter, unit=settings.step_name))
        yield observe if progress or callback is not None else None


def _warn_of_stopping_short(settings: DescentOptions, taken: int) -> None:
    if taken < settings.max_iter:
        remedy = "Rounding errors stop it from getting nearer. Pass a larger tol, or call fit."
    elif settings.rate is None:
        remedy = "Raise max_iter or alpha, or continue with init=<this result>."
    else:
        remedy = "Pass learning_rate='auto', or raise max_iter"
        remedy += ", or lower the rate to reduce the noise." if settings.batch_size else "."
    warnings.warn(
        f"After {taken:,} {settings.step_name}(s), descent is not within {settings.accepted:g} "
        f"of a minimiser. {remedy}",
        ConvergenceWarning,
        stacklevel=3,
    )


def fit_gd(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alpha: ArrayLike = 0.0,
    learning_rate: float | Literal["auto"] = "auto",
    batch_size: int | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    init: Literal["random", "zeros"] | DescentFit | LinearFit = "random",
    features: Map | None = None,
    seed: int = 0,
    callback: Callback | None = None,
    progress: bool = False,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> DescentFit:
    """Minimise ``loss + alpha / sum(w) * |coef|^2`` by gradient descent.

    The minimiser is that of `fit`. If it is not unique, descent finds one with the same loss.

    Parameters
    ----------
    X, y, alpha
        As in `fit`.
    learning_rate : float or "auto", default "auto"
        With a number, each step is exactly ``W <- W - learning_rate * gradient``, the intercept
        included. ``"auto"`` standardises the columns implicitly, and takes step and momentum from
        the curvature.
    batch_size : int, optional
        The most rows per step. Rows are shuffled for each epoch. By default a step takes all rows.
    max_iter : int, optional
        The most steps, 10,000 by default. With minibatches it counts epochs, 200 by default.
    tol : float, optional
        Stop within this relative distance of a minimiser, in standardised coefficients.
        0 runs exactly `max_iter`, with no warning. docs/descent.md has the defaults.
    init : {"random", "zeros"} or DescentFit or LinearFit, default "random"
        Where to start: at small random coefficients, at zeros, or at an earlier fit.
    seed : int, default 0
        For the random start and the order of the rows. The same seed gives the same bits.
    callback : callable, optional
        Called as ``callback(n_iter, loss)`` after each step or epoch. A true result ends the run,
        with no warning.
    progress : bool, default False
        Whether to show a tqdm bar.
    features, sample_weight, fit_intercept, missing, backend, threads
        As in `fit`.

    Returns
    -------
    DescentFit

    Raises
    ------
    ValueError
        If descent diverges. The message suggests a stable rate.

    Warns
    -----
    ConvergenceWarning
        If it stops short of a minimiser.

    Examples
    --------
    >>> import numpy as np, fastreg
    >>> x = np.arange(100.0, 200)
    >>> model = fastreg.fit_gd(x, 2 * x + 1)
    >>> model.coef, round(model.intercept, 9), model.converged
    (array([2.]), 1.0, True)
    """
    from fastreg._models.descent.run import minimise

    obstacle = ""
    if batch_size is not None:
        obstacle = "Minibatches need all rows at hand. Pass batch_size=None."
    elif learns_from_rows(features):
        obstacle = "features has to learn from rows. Bind it to a sample first."
    X, y, sample_weight = chunked_or_gathered(X, y, sample_weight, obstacle, learns_levels=True)
    if batch_size is not None:
        X = loaded(X, obstacle)
    problem, metadata = read_any_problem(
        X,
        y,
        features=features,
        sample_weight=sample_weight,
        fit_intercept=fit_intercept,
        missing=missing,
        backend=backend,
        threads=threads,
    )
    rows = problem.rows
    options = options_for(rows, alpha, fit_intercept)
    start = _read_start(init, rows, metadata, options.fit_intercept)
    settings = read_descent_options(
        learning_rate, batch_size, max_iter, tol, seed, init == "random", rows.count_present()
    )
    shows_bar = check_flag("progress", progress)
    with _observer(callback, shows_bar, settings) as observe, np.errstate(all="ignore"):
        fields, was_stopped = minimise(problem, metadata, options, settings, start, observe)
    if not (fields.converged or was_stopped or settings.tol == 0):
        _warn_of_stopping_short(settings, len(fields.losses))
    return DescentFit._of(fields)
