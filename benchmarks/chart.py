"""Draw the README's chart from the tables in docs/performance.md."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"

# The first cell of a row in the manual, the job, and its peer.
JOBS = [
    ("1,000,000 x 32", "Linear regression, 1,000,000 x 32", "the fastest of five"),
    ("40,000 x 1,000", "Linear regression, 40,000 x 1,000", "the fastest of five"),
    ("1,000,000 x 1,000, 1% filled", "Sparse ridge, 1,000,000 x 1,000", "scikit-learn"),
    ("HC3", "Fit with HC3 errors, 200,000 x 100", "statsmodels"),
    ("5 folds", "Ridge, 5 folds, 200,000 x 100", "scikit-learn"),
    ("One lasso, 1,000,000 x 32", "Lasso, 1,000,000 x 32", "the fastest of five"),
    ("5 folds, 100 alphas, 200,000 x 100", "Lasso, 5 folds, 200,000 x 100", "scikit-learn"),
    ("and random firms", "Three fixed effects, 1,000,000 x 10", "pyfixest"),
    ("1,000,000 x 8, window 252", "Rolling fits, 1,000,000 x 8", "polars-ds"),
    ("100,000 fits of 64 x 8", "100,000 fits of 64 x 8", "NumPy"),
    ("exact RBF, 6,000 rows", "Kernel ridge, 6,000 rows", "scikit-learn"),
]


def ratios():
    """Return the first ratio that the manual has for each name."""
    found = {}
    for table in (DOCS / "performance.md").read_text("utf-8").split("\n\n"):
        lines = [[cell.strip() for cell in line.split("|")] for line in table.splitlines()]
        if "Ratio" in lines[0]:
            for cells in lines[2:]:
                found.setdefault(cells[1], float(cells[lines[0].index("Ratio")].replace(",", "")))
    return found


if __name__ == "__main__":
    found, figure = ratios(), Figure(figsize=(8.5, 4), layout="constrained")
    axes, times = figure.subplots(), [found[row] for row, _, _ in JOBS]
    for place, (ratio, (_, job, peer)) in enumerate(zip(times, JOBS, strict=True)):
        axes.barh(job, ratio - 1, left=1, color="#0b6bcb" if ratio >= 1 else "#c0392b")
        label = f"  {ratio:.{3 if ratio >= 100 else 2}g}, {peer}"
        axes.text(max(ratio, 1), place, label, va="center", fontsize=9)
    axes.set(xscale="log", xlim=(min(1, *times) * 0.9, 5 * max(times)))
    axes.set_xlabel("Times as fast as the peer (logarithmic)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=110)
