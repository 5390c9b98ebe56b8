"""Compare descent with the closed form on the raw diabetes data.

Usage: python examples/descent.py [file for the picture, by default descent.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

import fastreg

X, y = load_diabetes(return_X_y=True, scaled=False)
exact = fastreg.fit(X, y)
least = exact.loss(X, y)

try:
    fastreg.fit_gd(X, y, learning_rate=0.01)
except ValueError as error:
    print(error, end="\n\n")

runs = {
    "rate 1e-5": fastreg.fit_gd(X, y, learning_rate=1e-5, max_iter=10_000, tol=0),
    "auto": fastreg.fit_gd(X, y),
    "auto, batches of 32": fastreg.fit_gd(X, y, batch_size=32),
}

print(f"{'':<20} {'steps':>6} {'loss':>8}  converged  worst coefficient is off by")
_, ax = plt.subplots(layout="constrained")
for name, model in runs.items():
    error = np.abs(model.coef / exact.coef - 1).max()
    ending = f"{model.n_iter:>6} {model.losses[-1]:>8.1f}  {model.converged!s:<9}"
    print(f"{name:<20} {ending}  {error:.0e}")
    model.plot(ax, label=name)
print(f"{'closed form':<27} {least:>8.1f}")

ax.axhline(least, color="black", linestyle=":", label="closed form")
ax.set(xscale="log", xlabel="step or epoch", title="Descent on the raw diabetes data")
ax.legend()
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "descent.png")
