"""The methods of a fitted model."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import fastreg

from .base import Calls
from .problems import gaussian


def of_a_fit(use):
    def case():
        X, y = gaussian(300_000, 32)
        return partial(use, fastreg.fit(X, y), X, y)

    return case


def save_and_load(model, *_):
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.npz"))
        return fastreg.load(path)


def clustered(model, X, y):
    return model.summary(X, y, cov="cluster", clusters=np.arange(len(X)) % 100)


def two_way(model, X, y):
    clusters = np.random.default_rng(0).integers(0, [30_000, 20], (len(X), 2))
    return model.summary(X, y, cov="cluster", clusters=clusters)


def of_a_summary(use):
    return lambda: partial(use, fastreg.fit(*gaussian(2000, 200)).summary())


class Methods(Calls):
    cases = {
        "predict": of_a_fit(lambda model, X, _: model.predict(X)),
        "predict one row": of_a_fit(lambda model, X, _: model.predict(X[:1])),
        "score": of_a_fit(lambda model, X, y: model.score(X, y)),
        "predict_interval": of_a_fit(lambda model, X, _: model.predict_interval(X)),
        "leverage": of_a_fit(lambda model, X, _: model.leverage(X)),
        "influence": of_a_fit(lambda model, X, y: model.influence(X, y)),
        "summary": of_a_fit(lambda model, *_: model.summary()),
        "HC3": of_a_fit(lambda model, X, y: model.summary(X, y, cov="HC3")),
        "HAC": of_a_fit(lambda model, X, y: model.summary(X, y, cov="HAC", lags=5)),
        "cluster": of_a_fit(clustered),
        "two-way clusters": of_a_fit(two_way),
        "wald_test": of_a_summary(lambda summary: summary.wald_test(summary.names[1:])),
        "contrast": of_a_summary(lambda summary: summary.contrast({"x0": 1, "x1": -1})),
        "compare": of_a_summary(lambda summary: fastreg.compare([summary] * 5)),
        "save and load": of_a_fit(save_and_load),
    }
