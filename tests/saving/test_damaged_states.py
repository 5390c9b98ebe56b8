"""A saved result with one altered entry is refused, and never read past its end."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest

import fastreg
from fastreg._saving.result import Result, Savable

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(13, 4)), columns=list("abcd"))
LEVELS = X.assign(ward=pd.Categorical(list("uvw") * 4 + ["u"]))
PANEL = LEVELS.assign(bed=np.arange(13) % 6)
WIDE = pd.DataFrame(RNG.normal(size=(13, 23)), columns=range(100, 123))
Y = pd.DataFrame(RNG.normal(size=(13, 3)), columns=list("xyz"))

MAKERS = {
    "linear": lambda: fastreg.fit(LEVELS, Y, alpha=[1, 2, 3]),
    "wide": lambda: fastreg.fit(WIDE, Y),
    "mapped": lambda: fastreg.fit(X, Y, alpha=1, features=fastreg.Nystroem(5)),
    "moments": lambda: fastreg.moments(LEVELS[:7], Y[:7]) + fastreg.moments(LEVELS[7:], Y[7:]),
    "descent": lambda: fastreg.fit_gd(X, Y),
    "bayes": lambda: fastreg.fit_bayes(X, Y, alpha=1),
    "wide bayes": lambda: fastreg.fit_bayes(WIDE, Y, alpha=1),
    "kernel": lambda: fastreg.fit_kernel(X, Y),
    "linear kernel": lambda: fastreg.fit_kernel(X, Y, kernel="linear"),
    "precomputed": lambda: fastreg.fit_kernel(np.eye(13), Y, kernel="precomputed"),
    "selection": lambda: fastreg.fit_cv(
        X, Y, alphas=[1, 2], features=[None, fastreg.Polynomial(1)]
    ),
    "lasso": lambda: fastreg.fit_lasso(LEVELS, Y, alpha=[0.1, 0.2, 0.3]),
    "lasso path": lambda: fastreg.lasso_path(X, Y, alphas=[0.1, 0.2]),
    "bounded": lambda: fastreg.fit(X, Y, alpha=1, bounds=(0, None), penalty_factor=[0, 1, 2, 3]),
    "fixed effects": lambda: fastreg.fit_fixed_effects(PANEL, Y, ["ward", "bed"]),
    "instruments": lambda: fastreg.fit_iv(LEVELS, Y, endogenous="a", instruments=["b", "ward"]),
    "grouped": lambda: fastreg.fit_grouped(X, Y, np.arange(13) % 3, alpha=1),
    "rolling": lambda: fastreg.fit_rolling(X, Y, 8),
    "by time": lambda: fastreg.fit_rolling(X, Y, 8, on=range(13), groups=np.arange(13) % 2),
    "summary": lambda: fastreg.fit(X, Y).summary(),
    "robust summary": lambda: fastreg.fit(X, Y).summary(X, Y, cov="HC1"),
    "joint test": lambda: fastreg.fit(X, Y).summary().wald_test(["a", "b"]),
    "contrast": lambda: fastreg.fit(X, Y).summary().contrast({"a": 1, "b": -1}),
    "influence": lambda: fastreg.fit(X, Y).influence(X, Y),
    "polynomial": lambda: fastreg.Polynomial(2, ["a", "b"]).bind(X),
    "fourier": lambda: fastreg.RandomFourier(6).bind(X),
    "nystroem": lambda: fastreg.Nystroem(5).bind(X),
}

# No other entry says how many steps, folds or absent rows there were, or the dtype of users' data.
FREE_LENGTHS = {"losses", "fold_errors", "dual", "groups"}
FREE_DTYPES = {"keys", "labels", "groups", "x", "landmarks", "levels"}

# These are text or positions, of which any number may be right.
FREE_TUPLES = {"notes", "dependent"}


def altered_arrays(name, array, rng):
    for axis in range(array.ndim):
        if not (axis == 0 and name in FREE_LENGTHS):
            yield np.delete(array, rng.integers(array.shape[axis]), axis)
            yield np.append(array, array.take([0], axis), axis)
    yield from (array[None], array[..., None], array[0], array.tolist())
    if name not in FREE_DTYPES:
        others = ("f8", "f4", "i8", "i4", "?", "c16", "U3")
        yield from (np.zeros(array.shape, dtype) for dtype in others if dtype != array.dtype)
    if name not in ("keys", "labels", "groups", "levels"):
        yield array.astype(object)


def alterations(name, value, rng):
    """Yield copies of a part of a state, each with one thing wrong."""
    if isinstance(value, np.ndarray):
        yield from altered_arrays(name, value, rng)
    elif isinstance(value, Result):
        yield from (Forged(value, state) for state in alterations(name, value.__getstate__(), rng))
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield from (value | {key: other} for other in alterations(key, entry, rng))
            if entry is not None and name != "arguments":
                yield {own: value[own] for own in value if own != key}
    elif isinstance(value, tuple | list):
        for at in rng.permutation(len(value))[:5]:
            for other in alterations(name, value[at], rng):
                yield type(value)([*value[:at], other, *value[at + 1 :]])
        if value and name not in FREE_TUPLES and all(isinstance(own, str | int) for own in value):
            yield from (value[1:], value + value[:1])
    if not isinstance(value, np.ndarray):
        yield np.zeros((2, 2))
    if not isinstance(value, str):
        yield "text"


def blank(kind):
    return object.__new__(kind)


class Forged:
    """Pickles and saves as a result that has some state."""

    def __init__(self, result, state):
        self.kind, self.state = type(result), state

    def __reduce__(self):
        return blank, (self.kind,), self.state


def as_saved(value):
    """Return what `save` takes for results that it did not make."""
    if isinstance(value, Forged):
        state = as_saved(value.state)
        return type(
            value.kind.__name__, (), {"__module__": "fastreg", "__getstate__": lambda _: state}
        )()
    if isinstance(value, dict):
        return {key: as_saved(entry) for key, entry in value.items()}
    return type(value)(map(as_saved, value)) if isinstance(value, tuple | list) else value


@functools.cache
def forgeries(name):
    result = MAKERS[name]()
    states = alterations(name, result.__getstate__(), np.random.default_rng(0))
    return result, [Forged(result, state) for state in states if isinstance(state, dict)]


def test_every_class_of_result_is_altered():
    classes = {kind for kind in vars(fastreg).values() if isinstance(kind, type)}
    classes |= {getattr(fastreg, name) for name in fastreg.__all__ if name[0].isupper()}
    classes -= {fastreg._Formula}  # It is code, which no check of a state could make safe.
    made = {type(forgeries(name)[0]) for name in MAKERS}
    assert made == {kind for kind in classes if issubclass(kind, Result)}


@pytest.mark.parametrize("name", MAKERS)
def test_an_altered_pickle_is_refused(name):
    result, forged = forgeries(name)
    assert repr(pickle.loads(pickle.dumps(Forged(result, result.__getstate__())))) == repr(result)
    assert len(forged) > 20
    for forgery in forged:
        with pytest.raises(ValueError, match="is damaged"):
            pickle.loads(pickle.dumps(forgery))


@pytest.mark.parametrize("name", [n for n in MAKERS if isinstance(MAKERS[n](), Savable)])
def test_an_altered_file_is_refused(tmp_path, rng, name):
    (result, forged), path = forgeries(name), tmp_path / "altered"
    Savable.save(as_saved(Forged(result, result.__getstate__())), path)
    assert repr(fastreg.load(path)) == repr(result)
    for at in rng.permutation(len(forged))[:60]:
        Savable.save(as_saved(forged[at]), path)
        with pytest.raises(ValueError, match="damaged"):
            fastreg.load(path)


@pytest.mark.parametrize("convert", [np.asfortranarray, lambda a: a.astype(a.dtype.newbyteorder())])
def test_another_order_of_cells_or_bytes_is_no_damage(convert):
    def converted(value):
        if isinstance(value, dict):
            return {key: converted(entry) for key, entry in value.items()}
        return convert(value) if isinstance(value, np.ndarray) else value

    model = fastreg.fit(LEVELS, Y)
    loaded = pickle.loads(pickle.dumps(Forged(model, converted(model.__getstate__()))))
    np.testing.assert_array_equal(loaded.predict_interval(LEVELS), model.predict_interval(LEVELS))


def test_a_wide_posterior_of_long_doubles_opens_also_from_format_1():
    model = fastreg.fit_bayes(WIDE.to_numpy(np.longdouble), Y, alpha=1)
    state = model.__getstate__()
    wide = state["wide"] | {"x_mean": state["wide"]["x_mean"].astype(np.longdouble)}
    for saved in (model, Forged(model, state | {"format": 1, "wide": wide})):
        loaded = pickle.loads(pickle.dumps(saved))
        np.testing.assert_array_equal(loaded.predict_interval(WIDE), model.predict_interval(WIDE))
