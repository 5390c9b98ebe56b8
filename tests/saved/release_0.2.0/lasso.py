"""Pick predictors of diabetes with the lasso, and draw the path of their coefficients.

Usage: python examples/lasso.py [picture.png]

The data is that of Efron, Hastie, Johnstone and Tibshirani (2004), which comes with scikit-learn.
"""

import sys

from sklearn.datasets import load_diabetes

import fastreg

measures, progression = load_diabetes(return_X_y=True, as_frame=True)
measures /= measures.std(ddof=0)  # So that the coefficients can share an axis.
model = fastreg.fit_lasso_cv(measures, progression, rule="1se").model
print(f"At alpha {model.alpha:.3g} the lasso keeps", *measures.columns[model.coef != 0])

picture = sys.argv[1] if len(sys.argv) > 1 else "lasso.png"
ax = fastreg.lasso_path(measures, progression).plot()
ax.axvline(model.alpha, color="grey", linestyle=":")
ax.figure.savefig(picture)
print(f"The path is in {picture}.")
