"""Choose a ridge penalty for a quadratic model of diabetes, and draw the error curves.

Usage: python examples/selection.py [picture.png]

The data is that of Efron, Hastie, Johnstone and Tibshirani (2004), which comes with scikit-learn.
"""

import sys

from sklearn.datasets import load_diabetes

import fastreg

measures, progression = load_diabetes(return_X_y=True)
selection = fastreg.fit_cv(measures, progression, features=fastreg.Polynomial(2), standardize=True)
print(selection)

picture = sys.argv[1] if len(sys.argv) > 1 else "selection.png"
selection.plot().figure.savefig(picture)
print(f"The curves are in {picture}.")
