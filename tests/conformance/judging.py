"""Running a case beside its plain arrays, and comparing all that the two give."""

import functools
import re
import warnings
import zlib

import numpy as np

from fastreg._saving.result import Result
from tests.conformance import cases, sizes
from tests.conformance.calls import EXCUSED, FUNCTIONS, METHODS, NOT_ON_CHUNKS, REDUCING

# Relative to the largest entry of a value. The promise is 1e-10 by the norm of scaled coefficients,
# and 1e-8 of rss, on which most other values rest.
_COEFFICIENT_TOLERANCE, _TOLERANCE, _FLOAT32_TOLERANCE = 1e-9, 2e-8, 1e-6

# Values that have no promise may be ill-conditioned, as a test with one degree of freedom is. They
# may differ by some times what a change in the last digits of the plain X does, up to a limit.
_NUDGES, _TIMES_THE_CHANGE, _MOST_EXCUSED = (2.0**-44, 2.0**-45, 2.0**-46), 30, 1e-5

# NumPy's least squares lose up to twice the digits of the condition number.
_ERROR_PER_SQUARED_CONDITION = 256 * 2.0**-53

# Above this many features, each method is slow, and a case calls only some.
_MOST_FEATURES_FOR_ALL_METHODS = 30


def public_members(kind):
    return [name for name in dir(kind) if name[0] != "_" or name in ("__add__", "__mul__")]


def _outcomes(path, call, given, seed):
    """Yield the path, the value and the warnings of a call, and then of all that its result gives.

    A refusal counts as a value, and a result as its class.
    """
    rng = np.random.default_rng([seed, zlib.crc32(repr(path).encode())])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = call(given, rng)
        except (TypeError, ValueError) as error:
            value = error
    messages = {f"{own.category.__name__}: {own.message}" for own in caught}
    yield path, (type(value) if isinstance(value, Result) else value, messages)
    for name in public_members(type(value)) if isinstance(value, Result) else ():
        if name in EXCUSED:
            continue
        if isinstance(getattr(type(value), name), property):
            read = functools.partial(lambda name, *_: getattr(value, name), name)
        elif given.shape[1] <= _MOST_FEATURES_FOR_ALL_METHODS or rng.random() < 0.5:
            read = functools.partial(METHODS[name], value)
        else:
            continue
        yield from _outcomes((*path, name), read, given, seed)


def outcomes(case, given):
    return dict(_outcomes((case.function,), FUNCTIONS[case.function].call, given, case.seed))


def _on_host(value):
    if hasattr(value, "copy_to_host"):
        from tests.backends.cuda.placing import to_host

        return to_host(value)
    return np.asarray(value)


def _error(found, expected, kept):
    """Return the largest error over the largest value. Other shapes or gaps make it infinite."""
    if isinstance(expected, dict):  # Its keys come from the container.
        found, expected = ((0, *own.values()) for own in (found, expected))
    if expected is None:
        return 0.0 if found is None else np.inf
    if isinstance(expected, tuple):
        return max(_error(*pair, kept) for pair in zip(found, expected, strict=True))
    found, expected = _on_host(found), _on_host(expected)
    for axis in range(min(found.ndim, expected.ndim, 2)):
        if expected.shape[axis] == len(kept) < found.shape[axis]:
            found = found.take(kept, axis)
    rounding = _FLOAT32_TOLERANCE * (found.dtype == np.float32)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    is_finite = np.isfinite(expected)
    if found.shape != expected.shape or (np.isfinite(found) != is_finite).any():
        return np.inf
    if not np.array_equal(found[~is_finite], expected[~is_finite], equal_nan=True):
        return np.inf
    # The noise in y is about 1. Far below that is only rounding, as in the rss of a perfect fit.
    size = np.abs(expected[is_finite]).max(initial=1e-3)
    return np.abs(found[is_finite] - expected[is_finite]).max(initial=0) / size - rounding


def _squared_condition(plain):
    X = plain.X - plain.X.mean(axis=0) * plain.fit_intercept
    norms = np.linalg.norm(X, axis=0)
    values = np.linalg.svd(X / np.where(norms > 0, norms, 1), compute_uv=False)
    return (values[0] / values[values > 1e-12 * values[0]][-1]) ** 2 if values[0] else 1.0


def _is_documented(case, path, message):
    """Return whether the manual has a refusal or a warning that a plain array does not get."""
    text, name = str(message), path[-1]
    if case.is_lazy and "is a Dask collection" in text:
        if any(option in text for option in NOT_ON_CHUNKS):
            return True
        dask = "reduces" if name in REDUCING else "refuses"
        dask = FUNCTIONS[name].dask if len(path) == 1 else dask
        return dask == ("gathers" if "is gathered" in text else "refuses")
    if case.kind.startswith(("h5py", "zarr")) and "loaded from its store" in text:
        return case.function == "fit_gd, fixed steps"
    if name == "save" and case.map == "own":
        return "cannot be saved" in text
    if name == "leverage" and case.gaps == "NaN in y":
        return "Only influence, and not leverage, sees the gaps" in text
    return case.is_lazy and "DataFrame is highly fragmented" in text  # Dask's own warning.


def _words(message):
    """Return a message without its numbers, which count rows or digits."""
    return re.sub(r"[\d,.]*\d(e[+-]\d+)?", "#", repr(message))


def faults_of(case):
    """Return what is wrong with a case, in words."""
    given, plain, kept = cases.make(case)
    function, faults = FUNCTIONS[case.function], []
    unread = *function.unread, *("n_dropped", "keys") * bool(case.gaps)
    if case.is_lazy and not case.fit_intercept and plain.shape[0] < plain.shape[1]:
        unread += (("summary", "r2"),)  # The manual says that only moments keep enough for this.
    expected = outcomes(case, plain)
    with sizes.budgets_of(case.budget):
        found = outcomes(case, given)

    @functools.cache
    def nudged():
        changed = (plain.X * (1 + nudge) for nudge in _NUDGES)
        return [outcomes(case, plain._replace(X=X, again=X)) for X in changed]

    def is_close(error, path):
        is_promised = path[-1] == "coef" and not case.map
        if error <= (function.tolerance or (_COEFFICIENT_TOLERANCE if is_promised else _TOLERANCE)):
            return True
        if is_promised or error > _MOST_EXCUSED:
            return False
        change = max(_error(own[path][0], expected[path][0], ()) for own in nudged())
        return error <= _TIMES_THE_CHANGE * change

    # A path is lacking on one side only below a refusal, which is judged by itself.
    for path in (
        path for path in expected if path in found and {path[-1], path[-2:]}.isdisjoint(unread)
    ):
        (value, messages), (wanted, wanted_messages), label = (
            found[path],
            expected[path],
            ".".join(path),
        )
        if isinstance(value, Exception) and _is_documented(case, path, value):
            continue
        messages = {own for own in messages if not _is_documented(case, path, own)}
        if {*map(_words, messages)} != {*map(_words, wanted_messages)}:
            faults.append(f"{label} warns {messages}, and not {wanted_messages}")
        if isinstance(value, Exception | type) or isinstance(wanted, Exception | type):
            if _words(value) != _words(wanted):
                faults.append(f"{label} gives {value!r:.300}, and not {wanted!r:.300}")
        elif not is_close(error := _error(value, wanted, kept), path):
            faults.append(f"{label} is off by {error:.1e}")
    return faults + _faults_of_plain_fit(case, plain, expected)


def _centred(cells, weights):
    """Leave a constant column at exactly 0. The rounding of its mean would be fitted as data."""
    differences = cells - cells[0]
    return differences - np.average(differences, 0, weights)


def _faults_of_plain_fit(case, plain, expected):
    """Hold the plain side to NumPy, since a fault in shared code would show on both sides."""
    if case.function != "fit, by default":
        return []
    weights = np.ones(len(plain.X)) if plain.weights is None else plain.weights
    roots, y = np.sqrt(weights)[:, None], plain.y.reshape(len(weights), -1)
    X, y = (
        roots * (_centred(own, weights) if plain.fit_intercept else own) for own in (plain.X, y)
    )
    coef = np.linalg.lstsq(X, y, rcond=1e-12)[0]
    error = _error(expected[case.function, "coef"][0].reshape(coef.shape), coef, ())
    if (
        error <= _COEFFICIENT_TOLERANCE
        or error <= _ERROR_PER_SQUARED_CONDITION * _squared_condition(plain)
    ):
        return []
    return [f"The plain fit is off by {error:.1e} from lstsq"]
