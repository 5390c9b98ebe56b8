"""Draw an event study of men's wages around their marriage.

Usage: python examples/panel.py [picture.png]

The data is that of Vella and Verbeek (1998), which comes with linearmodels.
"""

import sys

from linearmodels.datasets import wage_panel

import fastreg

wages = wage_panel.load()
wedding = wages["year"].where(wages["married"] == 1).groupby(wages["nr"]).transform("min")
# Men who never marry are in the reference period. Those who start out married have no date.
wages["since"] = (wages["year"] - wedding).clip(-4, 4).fillna(-1).astype(int)
wages = wages[wedding != 1980]
model = fastreg.fit_formula("lwage ~ C(since, contr.treatment(-1)) | nr + year", wages)
summary = model.summary(wages, cov="cluster", clusters="nr")
print(summary.wald_test(summary.names[:3]))

picture = sys.argv[1] if len(sys.argv) > 1 else "panel.png"
ax = summary.plot()
ax.set_xticks(range(8), ["≤ -4", -3, -2, 0, 1, 2, 3, "≥ 4"], rotation=0, ha="center")
ax.set(xlabel="Years since marriage", ylabel="Log wage, less that of the year before")
ax.figure.savefig(picture)
print(f"The event study is in {picture}.")
