"""Where a message advises some code, doing just that gives the right answer."""

import re

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import GroupKFold, LeaveOneOut

import fastreg
from fastreg.sklearn import RidgeCV

X = np.array([[0.0, 1], [1, 0], [2, 2], [5, 1], [3, 7], [4, 4]])
COEF = [2, -1]
Y = X @ COEF + 1
NOISY = Y + np.array([0.1, -0.2, 0, 0.3, -0.1, 0.2])


def advice(call, pattern):
    """Return the part of a refusal that a pattern's group matches. Warnings count as refusals."""
    with pytest.raises((TypeError, ValueError, Warning)) as refusal:
        call()
    found = re.search(pattern, str(refusal.value))
    assert found, refusal.value
    return found[1]


def follow(call, pattern, **names):
    """Return the value of the expression that a refusal advises."""
    return eval(advice(call, pattern), {"np": np, "numpy": np, **vars(fastreg), **names})


def options(call, pattern):
    """Return the keyword arguments that a refusal advises."""
    return eval(f"dict({advice(call, pattern)})", {"Nystroem": fastreg.Nystroem})


@pytest.mark.parametrize("dtype", ["m8[D]", "m8[M]", "m8[ns]", "M8[D]", "M8[s]", "M8[ns]"])
def test_dates_and_durations_keep_their_gaps(dtype):
    days = np.array([0, "NaT", 2, 3], dtype[:2] + ("[M]" if "[M]" in dtype else "[D]"))
    times, y = days.astype(dtype), [1, 3, 5, 7]
    pattern = r"(?:Pass|as in) (.*timedelta64\(1, '\w'\))"
    x = follow(lambda: fastreg.fit(times, y, missing="drop"), pattern, X=times)
    model = fastreg.fit(x, y, missing="drop")
    assert (*model.coef, model.intercept) == pytest.approx((2, 1))
    later = follow(lambda: model.predict(times[2:]), pattern, X=times[2:])
    assert_allclose(model.predict(later), [5, 7])


def test_records():
    import numpy.lib.recfunctions  # noqa: F401

    records = np.rec.fromarrays([X[:, 0].astype("i2"), X[:, 1]]).view(np.ndarray)
    convert = follow(lambda: fastreg.fit(records, Y), r"with (numpy\S+)\.$")
    assert_allclose(fastreg.fit(convert(records), Y).coef, COEF)


def test_shapes():
    turned = follow(lambda: fastreg.fit(X.T, Y), r"pass (\S+)\.$", X=X.T)
    targets = follow(lambda: fastreg.fit(X, Y[None]), r"pass (\S+)\.$", y=Y[None])
    model = fastreg.fit(turned, targets)
    assert_allclose(model.coef[:, 0], COEF)
    shape = follow(lambda: model.predict(X[0]), r"pass shape (\(.*\))", n=2)
    assert_allclose(model.predict(X[0].reshape(shape)), [Y[:1]])


def test_shapes_of_batches():
    columns = np.c_[Y, -Y, Y]
    y = follow(lambda: fastreg.fit_batched(X, columns), r"pass (\S+)\.$", y=columns)
    assert_allclose(fastreg.fit_batched(X, y).coef, np.outer([1, -1, 1], COEF))
    stack = follow(lambda: fastreg.fit_batched(X.T, 3 * X.T), r"pass (X\[.*\])", X=X.T)
    assert_allclose(fastreg.fit_batched(stack, 3 * X.T).coef, [[3], [3]])


@pytest.mark.parametrize("x_library", ["pandas", "xarray"])
@pytest.mark.parametrize("y_library", ["pandas", "xarray"])
def test_misaligned_rows(x_library, y_library):
    rows = {"day": np.arange(6) + 10}
    frame, y = xr.DataArray(X, rows, ["day", "band"]), xr.DataArray(Y, rows)[::-1]
    frame = frame.to_pandas() if x_library == "pandas" else frame
    y = y.to_pandas() if y_library == "pandas" else y
    by_label = follow(lambda: fastreg.fit(frame, y), r"Pass (\S+) to match", X=frame, y=y)
    assert_allclose(fastreg.fit(frame, by_label).coef, COEF)
    by_position = follow(lambda: fastreg.fit(frame, y), r"or (\S+) to match", y=y)
    assert_allclose(fastreg.fit(frame, by_position).coef, fastreg.fit(X, Y[::-1]).coef)


def test_renamed_columns_of_a_data_array():
    old, new = (xr.DataArray(X, {"b": list(names)}, ["a", "b"]) for names in ("uv", "wz"))
    model = fastreg.fit(old, Y)
    plain = follow(lambda: model.predict(new), r"pass (\S+), and", X=new)
    assert_allclose(model.predict(plain), Y, atol=1e-12)


def test_gaps():
    y, keys = np.where(np.arange(6) == 2, np.nan, Y), [1, 1, None, 1, 1, 1]
    dropping = options(lambda: fastreg.fit(X, y), r"if you pass (\S+)\.$")
    assert_allclose(fastreg.fit(X, y, **dropping).coef, COEF)
    dropping = options(lambda: fastreg.fit_grouped(X, Y, keys), r"fit with (\S+)\.$")
    assert_allclose(fastreg.fit_grouped(X, Y, keys, **dropping).coef, [COEF])


def test_keys_of_two_columns():
    table = pd.DataFrame({"firm": [0, 0, 0, 0, 1, 1], "year": [0, 0, 1, 1, 1, 1]})
    columns = {"first": table["firm"], "second": table["year"]}
    x, y = [0, 1] * 3, [0, 1, 0, 2, 0, 3]
    keys = follow(lambda: fastreg.fit_grouped(x, y, table), r"as (list.*) gives", **columns)
    assert_allclose(fastreg.fit_grouped(x, y, keys).coef[:, 0], [1, 2, 3])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_categorical_target(library):
    text = [str(value) for value in Y]
    y = (
        pd.Series(text, dtype="category")
        if library == "pandas"
        else pl.Series(text).cast(pl.Categorical)
    )
    assert advice(lambda: fastreg.fit(X, y), "(to text and then to a numeric type)")
    y = y.astype(str).astype(float) if library == "pandas" else y.cast(pl.String).cast(pl.Float64)
    assert_allclose(fastreg.fit(X, y).coef, COEF)


def test_robust_errors():
    model, names = fastreg.fit(X, NOISY), {"X": X, "y": NOISY}
    summary = follow(
        lambda: model.summary(cov="HC3"), r"Call (.*)\.$", summary=model.summary, **names
    )
    assert_allclose(summary.stderr, model.summary(X, NOISY, cov="HC3").stderr)
    kind = options(lambda: model.summary(X, NOISY, lags=0), r"Pass (\S+) with it")
    found = model.summary(X, NOISY, lags=0, **kind)
    assert_allclose(found.stderr, model.summary(X, NOISY, cov="HC0").stderr)


def test_a_constant_column():
    with_ones = np.c_[np.ones(6), X]
    note = re.search(
        r"pass (fit_intercept=\w+)", " ".join(repr(fastreg.fit(with_ones, NOISY).summary()).split())
    )
    summary = fastreg.fit(with_ones, NOISY, **eval(f"dict({note[1]})")).summary()
    assert_allclose(summary.stderr, fastreg.fit(X, NOISY).summary().stderr)


def test_folds():
    groups = [0, 0, 1, 1, 2, 2]
    assert advice(lambda: fastreg.fit_cv(X, NOISY, cv=GroupKFold(3)), "(pass their labels as cv)")
    splits = list(GroupKFold(3).split(X, groups=groups))
    by_labels, by_splits = (fastreg.fit_cv(X, NOISY, alphas=[1], cv=cv) for cv in (groups, splits))
    assert_allclose(by_labels.validation_error, by_splits.validation_error)

    alphas, single = [100, 1e-3], {"cv": LeaveOneOut()}
    for pattern in (r"Pass (\S+) to leave", r"or (\S+)\.$"):
        advised = options(lambda: RidgeCV(alphas, **single).fit(X, NOISY), pattern)
        assert RidgeCV(alphas, **single | advised).fit(X, NOISY).alpha_ == 1e-3


def test_predicting_groups():
    fits = fastreg.fit_grouped(X, Y, [7] * 6)
    names = {"predict": fits.predict, "X": X, "groups": [7] * 6}
    assert_allclose(follow(lambda: fits.predict(X), r": (.*)\.$", **names), Y, atol=1e-12)


def test_maps():
    unbound = fastreg.Nystroem(6, gamma=0.1)
    steps = advice(lambda: unbound.transform(X), r"Call (\S+)\.$")
    z = eval(f"unbound{steps}", {"unbound": unbound, "X": X})
    assert_allclose(np.square(z).sum(axis=1), 1)

    init = fastreg.fit(X, Y, features=fastreg.Polynomial(1))
    same = follow(lambda: fastreg.fit_gd(X, Y, init=init), r"Pass features=(\S+)\.$", init=init)
    assert_allclose(fastreg.fit_gd(X, Y, init=init, features=same).coef, COEF)

    parts = slice(3), slice(3, None)

    def add(features):
        return sum(fastreg.moments(X[part], Y[part], features=features) for part in parts)

    bound = follow(lambda: add(unbound), r"features = (\S+), and", features=unbound, X=X)
    expected = fastreg.fit(X, Y, alpha=1, features=bound)
    assert_allclose(add(bound).solve(alpha=1).predict(X), expected.predict(X))


@pytest.mark.parametrize("wrap", [da.from_array, lambda a: dd.from_pandas(pd.DataFrame(a), 2)])
def test_dask(wrap):
    lazy, unbound = wrap(X), fastreg.Nystroem(6, gamma=0.1)
    call = lambda features: fastreg.fit(lazy, Y, alpha=1, features=features)  # noqa: E731
    pattern = r"as in (features\S+) for a " + ("frame" if hasattr(lazy, "head") else "Dask array")
    bound = follow(
        lambda: call(unbound), pattern.replace("as in ", "(?:as in|or) "), features=unbound, X=lazy
    )
    assert_allclose(call(bound).predict(X), fastreg.fit(X, Y, alpha=1, features=bound).predict(X))
    whole = follow(lambda: fastreg.fit_cv(lazy, Y, cv="loo"), r"Pass (\S+) if", X=lazy)
    assert_allclose(fastreg.fit_cv(whole, Y, alphas=[0], cv=3).model.coef, COEF)


def test_levels_that_differ_by_chunk():
    frame, y = pd.DataFrame({"k": list("aabbcc")}), np.array([1, 1, 2, 2, 5, 5])

    def add(dtype):
        return sum(fastreg.moments(frame[at].astype(dtype), y[at]) for at in np.s_[:3, 3:])

    name = advice(lambda: add("category"), r"pandas' (\w+)")
    total = add(getattr(pd, name)(list("abc")))
    assert_allclose(total.solve().coef, [1, 4])
    advised = options(lambda: total.solve(fit_intercept=False), r"Pass (\S+) to moments")
    assert_allclose(fastreg.moments(frame.astype("category"), y, **advised).solve().coef, [1, 2, 5])


def test_precision(rng):
    x, other = rng.normal(size=(2, 5000))
    close, y = np.c_[x, x + 2e-6 * other], x + other
    best = fastreg.fit(close, y, precision="extended")
    advised = options(lambda: fastreg.fit(close, y, precision="double"), r"Pass (\S+) to let")
    assert_allclose(fastreg.fit(close, y, **advised).coef, best.coef, rtol=1e-9)
    plain = fastreg.moments(close, y, precision="double")
    advised = options(plain.solve, r"moments with (\S+)\.$")
    assert_allclose(fastreg.moments(close, y, **advised).solve().coef, best.coef, rtol=1e-9)


def test_the_digits_of_standard_errors(rng):
    x, other, y = rng.normal(size=(3, 5000))
    close = np.c_[x, x + 8e-6 * other]
    advised = options(fastreg.fit(close, y).summary, r"Fit with (\S+)\.$")
    expected = fastreg.fit(np.c_[x, close[:, 1] - x], y).summary().stderr[2]
    assert fastreg.fit(close, y, **advised).summary().stderr[2] == pytest.approx(expected, rel=1e-9)


def test_descent():
    rate = float(
        advice(lambda: fastreg.fit_gd(X, Y, learning_rate=1), r"learning_rate=([\d.e-]+\d)")
    )
    assert_allclose(fastreg.fit_gd(X, Y, learning_rate=rate).coef, COEF, rtol=1e-4)
    slow = {"learning_rate": 1e-9, "max_iter": 5}
    advised = options(lambda: fastreg.fit_gd(X, Y, **slow), r"Pass (\S+), or raise")
    assert_allclose(fastreg.fit_gd(X, Y, **slow | advised).coef, COEF)


def test_limits(rng, monkeypatch):
    x = rng.uniform(0, 3, 1500)
    monkeypatch.setenv("FASTREG_MAX_BYTES", "17e6")
    advised = options(lambda: fastreg.fit_kernel(x, np.sin(x)), r"fit with (\S+) or so")
    assert_allclose(
        fastreg.fit(x, np.sin(x), alpha=1e-9, **advised).predict([1]), np.sin([1]), 1e-4
    )
    wide = rng.normal(size=(50, 40))
    advised = options(
        lambda: fastreg.fit(wide, x[:50], features=fastreg.Polynomial(4)), r"fit_kernel with (\S+),"
    )
    assert fastreg.fit_kernel(wide, x[:50], alpha=1e-9, **advised).score(wide, x[:50]) > 1 - 1e-9

    monkeypatch.setenv("FASTREG_MAX_BYTES", "plenty")
    example = advice(lambda: fastreg.fit_kernel(x, x), r"such as (\S+)\.$")
    monkeypatch.setenv("FASTREG_MAX_BYTES", example)
    assert fastreg.fit_kernel(x, np.sin(x)).score(x, np.sin(x)) > 0.999


def test_broken_sparse_indices():
    broken = sparse.csr_array(X)
    broken.indices[-1] = 9
    check = advice(lambda: fastreg.fit(X, Y).predict(broken), r"with (\w+)\(\)")
    with pytest.raises(ValueError, match="indices"):
        getattr(broken, check)()
