"""A fit with more dummies than one slab of the residual pass has columns, against statsmodels.

The data are the wages of 545 young men over 8 years (Vella and Verbeek, 1998), from linearmodels.
"""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from linearmodels.datasets import wage_panel
from numpy.testing import assert_allclose

import fastreg


@pytest.fixture(scope="module")
def panel():
    table = wage_panel.load()
    X = table[["expersq", "union", "married", "nr", "year"]]
    # Polars has categories only of text. Padding keeps them in the order of the numbers.
    X = X.assign(**{name: X[name].map("{:05}".format).astype("category") for name in X.columns[3:]})
    dummies = sm.add_constant(pd.get_dummies(X, drop_first=True).astype(float))
    model = sm.OLS(table["lwage"], dummies)
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": table["nr"]})
    return X, table["lwage"].to_numpy(), model.fit(), clustered


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pl.from_pandas, pa.table])
def test_it_agrees_with_statsmodels(panel, backend, convert):
    frame, y, classical, clustered = panel
    X, on = convert(frame), {"backend": backend}
    model = fastreg.fit(X, y, **on)
    assert len(model.coef) == 554
    assert (model.r2, model.score(X, y, **on)) == pytest.approx([classical.rsquared] * 2, rel=1e-10)
    assert_allclose(model.predict(X, **on), classical.fittedvalues, atol=1e-9)
    assert_allclose(model.summary().stderr, classical.bse, rtol=1e-8)
    errors = model.summary(X, y, cov="cluster", clusters=X["nr"], **on).stderr
    # The dummy of a man who differs in no regressor's mean from the first has no clustered error.
    exists = clustered.bse > 1e-6 * classical.bse
    assert_allclose(errors, clustered.bse.where(exists), rtol=1e-6)
