"""Fit real data beside scikit-learn: first a small table, then half a million rows.

Both come with scikit-learn. The diabetes data is of Efron, Hastie, Johnstone and Tibshirani (2004).
The photographs are by danielbuechele and vultilion on Flickr, under CC BY 2.0.
"""

import timeit

import numpy as np
from sklearn.datasets import load_diabetes, load_sample_images
from sklearn.linear_model import LinearRegression, Ridge

import fastreg

# The columns need no scaling, and the standard errors need no second look at the data.
X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
print(fastreg.fit(X, y).summary())

# As an image codec does, predict the colour of each pixel from the 12 that come before it.
photos = np.array(load_sample_images().images)
patches = np.lib.stride_tricks.sliding_window_view(photos, (5, 5, 3), axis=(1, 2, 3))
patches = patches.reshape(-1, 25, 3)
X, Y = patches[:, :12].reshape(-1, 36).astype(float), patches[:, 12].astype(float)

model, peer = fastreg.fit(X, Y), LinearRegression().fit(X, Y)
difference = np.abs(model.coef - peer.coef_.T).max()
print(f"\n{model}\n\nIts coefficients are within {difference:.0e} of scikit-learn's.")
fits = {
    "fastreg.fit": lambda: fastreg.fit(X, Y),
    "scikit-learn's Ridge": lambda: Ridge().fit(X, Y),
    "scikit-learn's LinearRegression": lambda: LinearRegression().fit(X, Y),
}
for name, fit in fits.items():
    print(f"{name:32}{1e3 * min(timeit.repeat(fit, number=1, repeat=3)):8,.0f} ms")
