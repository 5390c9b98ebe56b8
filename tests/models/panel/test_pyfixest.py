"""Coefficients, errors and p-values against pyfixest, on real data from linearmodels."""

import numpy as np
import pytest
from linearmodels.datasets import card, jobtraining, munnell, wage_panel
from numpy.testing import assert_allclose

import fastreg

pytestmark = pytest.mark.filterwarnings("ignore:::pyfixest", "ignore:.*singleton fixed effect")

# Effects are in alphabetical order, since in any other pyfixest 0.60 mistakes which are nested.
MODELS = [
    (wage_panel, "lwage ~ expersq + union + married | nr + year", ["nr", "year"], None),
    (wage_panel, "lwage ~ expersq + union | nr + occupation + year", ["nr", "occupation"], "hours"),
    (wage_panel, "lwage ~ married | nr | hours ~ union + expersq", ["nr", "year"], None),
    (jobtraining, "lscrap ~ grant + lemploy | fcode + year", ["fcode"], None),
    (jobtraining, "lscrap ~ lsales | fcode + year | hrsemp ~ grant", ["fcode"], "employ"),
    (munnell, "GSP ~ P_CAP + PC + EMP + UNEMP | STATE + YR", ["STATE", "YR"], None),
    (card, "lwage ~ exper + black + smsa | educ ~ nearc2 + nearc4", ["age"], "weight"),
]


@pytest.mark.parametrize(("source", "formula", "clusters", "weights"), MODELS)
@pytest.mark.long
def test_it_agrees(source, formula, clusters, weights):
    pyfixest, data = pytest.importorskip("pyfixest"), source.load()
    model = fastreg.fit_formula(formula, data, sample_weight=weights, missing="drop")
    demeaner = pyfixest.MapDemeaner(fixef_tol=1e-10)
    kinds = [({}, "iid"), ({"cov": "HC1"}, "hetero")] + [
        ({"cov": "cluster", "clusters": own}, {"CRV1": "+".join(own)})
        for own in (clusters[:1], clusters)
    ]
    for options, vcov in kinds:
        peer = pyfixest.feols(formula, data, vcov=vcov, weights=weights, demeaner=demeaner)
        found, expected = (
            model.summary(data, **options).to_frame(),
            peer.tidy().rename({"Intercept": "intercept"}),
        )
        assert model.n_rows == peer._N
        expected = expected.loc[found.index, ["Estimate", "Std. Error", "Pr(>|t|)"]]
        # pyfixest takes p-values from 1, which leaves the small ones no digits.
        assert_allclose(found["p"], expected.iloc[:, 2], rtol=1e-6, atol=1e-15)
        assert_allclose(found[["coef", "stderr"]], expected.iloc[:, :2], rtol=1e-6)
    if isinstance(model, fastreg.FixedEffectsFit):
        assert np.array([model.r2, model.r2_within]) == pytest.approx([peer._r2, peer._r2_within])
