"""The exact answer to a least-squares problem, in rational arithmetic, and errors against it."""

from fractions import Fraction
from typing import NamedTuple

import mpmath
import numpy as np

from tests.reference import Exact

EPS = 2.0**-52


def _fractions(values):
    return Exact.of(values).fractions()


def _reduce(matrix, unknowns):
    """Bring a matrix to reduced row echelon form in place, and return its pivot columns."""
    pivots = []
    for column in range(unknowns):
        top = len(pivots)
        for row in top + np.flatnonzero(matrix[top:, column] != 0)[:1]:
            matrix[[top, row]] = matrix[[row, top]]
            pivot_row = matrix[top, column:] / matrix[top, column]
            matrix[:, column:] -= np.outer(matrix[:, column], pivot_row)
            matrix[top, column:] = pivot_row
            pivots.append(column)
    return pivots


def shortest_solution(matrix, side):
    """Return the shortest x with ``matrix @ x = side``, and the rank."""
    n, table = len(matrix), np.column_stack([matrix, side])
    rank = len(_reduce(table, n))
    rows, values = table[:rank, :n], table[:rank, n]
    if rank == n:
        return values, rank
    if rank == 0:
        return np.full(n, Fraction(0)), rank
    return rows.T @ shortest_solution(rows @ rows.T, values)[0], rank


def _root(fraction):
    """Return a square root whose exponent has no limit."""
    return mpmath.sqrt(mpmath.mpf(fraction.numerator) / fraction.denominator)


class Errors(NamedTuple):
    """As docs/accuracy.md measures them: the promise is 1e-10, and 1e-8 for rss and r2."""

    coef: float
    intercept: float
    rss: float
    r2: float

    def keep_promise(self):
        return all(
            error <= most for error, most in zip(self, (1e-10, 1e-10, 1e-8, 1e-8), strict=True)
        )


class Oracle:
    """The exact moments of a problem, and its exact fits."""

    def __init__(self, X, y, sample_weight=None, fit_intercept=True):
        X, y = (np.reshape(array, (len(array), -1)) for array in (X, y))
        weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight)
        kept, self.n = weights > 0, X.shape[1]
        columns = Exact.join([Exact.of(part[kept]) for part in (X, y, np.ones((len(X), 1)))])
        sums = ((columns * Exact.of(weights[kept, None])).T @ columns).fractions()
        self.weight, self.uncentred = sums[-1, -1], sums.diagonal()[:-1]
        self.centred = self.uncentred - sums[-1, :-1] ** 2 / self.weight
        self.means = sums[-1, :-1] / self.weight * fit_intercept
        self.products = sums[:-1, :-1] - np.outer(self.means, self.means) * self.weight

    def rank(self):
        return len(_reduce(self.products[: self.n, : self.n].copy(), self.n))

    def condition(self, alpha=0.0):
        """Return the scaled condition number of what is independent, penalty included."""
        products = self.products[: self.n, : self.n] + np.diag([Fraction(alpha)] * self.n)
        values = self.singular_values(products, products.diagonal())
        rank = self.n if alpha else self.rank()
        with np.errstate(divide="ignore"):
            return values[0] / values[rank - 1] if rank else 1.0

    def singular_values(self, products, squares):
        """Return those of the columns with some products, divided by some squared norms."""
        used = [j for j in range(self.n) if squares[j]]
        with mpmath.workprec(300):
            roots = {j: _root(squares[j]) for j in used}
            cells = [
                [mpmath.mpmathify(products[i, j]) / roots[i] / roots[j] for j in used] for i in used
            ]
            values = mpmath.eigsy(mpmath.matrix(cells), eigvals_only=True) if used else []
            found = sorted((float(abs(value) ** 0.5) for value in values), reverse=True)
        return np.array(found + [0.0] * (self.n - len(used)))

    def solve(self, alpha=0.0, target=0):
        """Return the coefficients, intercept and rss of one target, as fractions."""
        n, column = self.n, self.n + target
        xx, xy = self.products[:n, :n], self.products[:n, column]
        coef, _ = shortest_solution(xx + np.diag([Fraction(alpha)] * n), xy)
        rss = self.products[column, column] - 2 * coef @ xy + coef @ xx @ coef
        return coef, self.means[column] - self.means[:n] @ coef, rss

    def errors(self, model):
        """Return the worst errors of a model over its targets."""
        targets = len(self.products) - self.n
        found = np.vstack([model.coef.reshape(self.n, -1), model.intercept, model.r2, model.rss])
        alphas = np.broadcast_to(model.alpha, targets)
        each = [self._errors(found[:, k], float(alphas[k]), k) for k in range(targets)]
        return Errors(*np.max(each, axis=0).tolist())

    def _errors(self, found, alpha, target):
        n, squares = self.n, self.products.diagonal()
        coef, intercept, rss = self.solve(alpha, target)
        size = max(coef**2 @ squares[:n], squares[n + target] / 10**6)
        wrong = (_fractions(found[:n]) - coef) ** 2 @ squares[:n]

        # The intercept inherits the coefficients' error through the means, and is then rounded.
        reach = sum(self.means[j] ** 2 / squares[j] for j in range(n) if squares[j])
        inherited = size * (reach + 1 / self.weight) + intercept**2 / 10**10
        wrong_intercept = (Fraction(found[n]) - intercept) ** 2

        # Computing y from X would leave residuals of this size by rounding alone.
        noise = Fraction(12 * EPS) ** 2 * (
            self.uncentred[n + target] + coef**2 @ self.uncentred[:n]
        )
        is_in_range = 1e-300 < rss < 1e300
        has_digits = rss > noise and is_in_range
        rss_error = float(abs(Fraction(found[-1]) - rss) / rss) if has_digits else 0.0
        if rss <= noise < 1e300 and found[-1] > max(4 * noise, 1e-300):
            rss_error = np.inf

        spread, r2 = self.centred[n + target], found[-2]
        r2_error = 0.0 if r2 in (0, 1) else np.inf
        if spread:
            wrong_rss = max(abs((1 - Fraction(r2)) * spread - rss) - 4 * noise, 0)
            r2_error = float(wrong_rss / max(spread, rss))
        return _ratio(wrong, size), _ratio(wrong_intercept, inherited), rss_error, r2_error


def _ratio(squared_error, squared_size):
    if not squared_error:
        return 0.0
    return float(_root(squared_error / squared_size)) if squared_size else np.inf
