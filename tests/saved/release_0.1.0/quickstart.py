"""Fit the diabetes and Linnerud data sets that scikit-learn bundles."""

import numpy as np
from sklearn.datasets import load_diabetes, load_linnerud

import fastreg

# One target. The columns need no scaling.
X, y = load_diabetes(return_X_y=True, scaled=False)
train, test = slice(350), slice(350, None)
model = fastreg.fit(X[train], y[train])
print(f"Diabetes\n{model}")
print(f"R2 on held-out rows: {model.score(X[test], y[test]):.3f}")

# The same rows in chunks, as if they did not fit in memory.
chunks = np.array_split(np.arange(350), 5)
total = sum(fastreg.moments(X[rows], y[rows]) for rows in chunks)
print(f"Chunks give the same fit: {np.allclose(total.solve().coef, model.coef, rtol=1e-10)}")

# Three targets, with a ridge penalty for each.
exercise, body = load_linnerud(return_X_y=True)
ridge = fastreg.fit(exercise, body, alpha=[1.0, 10.0, 100.0])
print(f"\nLinnerud\n{ridge}")
print(f"Weight, waist and pulse for the first row: {ridge.predict(exercise[:1]).round(1)}")
