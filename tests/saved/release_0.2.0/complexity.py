"""Fit the same points too simply, well and too closely, beside the curve that tells them apart.

Usage: python examples/complexity.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fastreg

rng = np.random.default_rng(0)
x, grid = rng.uniform(-1, 1, 40), np.linspace(-1, 1, 400)
y = np.sin(4 * x) + 0.25 * rng.normal(size=len(x))

# With no penalty, the degree alone decides how closely a curve can follow the points.
maps = [fastreg.Polynomial(degree) for degree in (1, 2, 3, 4, 5, 7, 9, 12, 15, 18)]
selection = fastreg.fit_cv(x, y, features=maps, alphas=[0], cv="loo")
print(selection)

figure, axes = plt.subplots(1, 4, figsize=(15, 4), layout="constrained")
shown = {"Underfitted": maps[0], "Well fitted": selection.model.features, "Overfitted": maps[-1]}
for ax, (title, features) in zip(axes, shown.items(), strict=False):
    ax.plot(grid, np.sin(4 * grid), color="grey", linestyle="--", label="truth")
    ax.plot(grid, fastreg.fit(x, y, features=features).predict(grid), color="C2", label="fit")
    ax.scatter(x, y, s=12, color="black")
    ax.set(title=f"{title}: degree {features.degree}", xlabel="x", ylim=(-2, 2))
axes[0].legend()
selection.plot(axes[-1]).set_title("Leaving one row out")

picture = sys.argv[1] if len(sys.argv) > 1 else "complexity.png"
figure.savefig(picture, dpi=80)
print(f"The picture is in {picture}.")
