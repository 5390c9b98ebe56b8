"""The exact minimiser of a penalised and bounded fit, in rational arithmetic."""

from fractions import Fraction

import mpmath
import numpy as np

from tests.oracle import EPS, Oracle, _fractions, _ratio, _reduce, _root, shortest_solution

# A ridge of this share of each column's square, times that of the least true ridge, breaks ties.
_TIE_BREAKER = Fraction(1, 2**300)


def _exact(bound):
    return float(bound) if np.isinf(bound) else Fraction(bound)


def _step(matrix, slopes, x, free):
    step = np.full(len(x), Fraction(0))
    step[free] = shortest_solution(matrix[np.ix_(free, free)], -(matrix @ x + slopes)[free])[0]
    return step


def minimiser(matrix, xy, l1, lower, upper, start):
    """Minimise ``x' matrix x / 2 - xy' x + l1' |x|`` within bounds, by the textbook's active set.

    It ends only where the optimality conditions hold exactly, so `start` just saves time.
    """
    n, x = len(xy), start.copy()
    signs = np.array([(value > 0) - (value < 0) for value in x], object)
    free = [j for j in range(n) if x[j] and lower[j] < x[j] < upper[j] and matrix[j, j]]
    while True:
        step = _step(matrix, signs * l1 - xy, x, free)
        rooms = {}
        for j in (j for j in free if step[j]):
            end = upper[j] if step[j] > 0 else lower[j]
            end = min(max(0, lower[j]), upper[j]) if l1[j] and signs[j] * step[j] < 0 else end
            if not isinstance(end, float):
                rooms[j] = (end - x[j]) / step[j]
        first = min(rooms, key=rooms.get, default=None)
        if first is not None and rooms[first] <= 1:
            x = x + rooms[first] * step
            free.remove(first)
            continue
        x = x + step
        grad, gains = matrix @ x - xy, []
        for j in set(range(n)) - set(free):
            above, below = (1 if x[j] >= 0 else -1), (1 if x[j] > 0 else -1)
            gains += [(-grad[j] - above * l1[j], j, above)] * (x[j] < upper[j])
            gains += [(grad[j] + below * l1[j], j, below)] * (x[j] > lower[j])
        gain, j, sign = max(gains, default=(0, 0, 0))
        if gain <= 0:
            return x
        free.append(j)
        signs[j] = sign


class LassoOracle(Oracle):
    """With an `l1_ratio` of None, alpha is that of ridge."""

    def __init__(
        self, X, y, l1_ratio=1.0, penalty_factor=None, bounds=None, standardize=False, **common
    ):
        super().__init__(X, y, **common)
        n, (lower, upper) = self.n, bounds or (None, None)
        self.lower, self.upper = (
            [_exact(v) for v in np.broadcast_to(end if side is None else side, n).astype(float)]
            for side, end in ((lower, -np.inf), (upper, np.inf))
        )
        units = np.full(n, Fraction(1))
        # As in StandardScaler, a spread below the rounding of the mean counts as none.
        varies = self.centred[:n] > (self.uncentred - self.centred)[:n] * Fraction(EPS / 2) ** 2
        for j in np.flatnonzero(varies & standardize):
            with mpmath.workprec(300):
                mantissa, exponent = _root(self.centred[j] / self.weight).man_exp
            units[j] = int(mantissa) * Fraction(2) ** exponent
        factors = _fractions(np.broadcast_to(1.0 if penalty_factor is None else penalty_factor, n))
        factors = factors * (1 if l1_ratio is None else self.weight)
        ratio = Fraction(l1_ratio or 0)
        self._l1, self._l2 = factors * ratio * units, factors * (1 - ratio) * units**2
        self._start = np.array([min(max(Fraction(0), a), b) for a, b in self._ends()], object)

    def _ends(self):
        return zip(self.lower, self.upper, strict=True)

    def _matrix(self, alpha):
        return self.products[: self.n, : self.n] + np.diag(Fraction(alpha) * self._l2)

    def solve(self, alpha=0.0, target=0):
        n, column, matrix = self.n, self.n + target, self._matrix(alpha)
        xx, xy = self.products[:n, :n], self.products[:n, column]
        ridges, squares = Fraction(alpha) * self._l2, matrix.diagonal()
        least = min((ridges[ridges > 0] / squares[ridges > 0]).tolist(), default=1)
        share = _TIE_BREAKER / 2 ** int(1 / least).bit_length()
        strict = matrix + np.diag(np.where(ridges > 0, 0, squares * share))
        l1 = Fraction(alpha) * self._l1
        coef = minimiser(strict, xy, l1, self.lower, self.upper, self._start)
        rss = self.products[column, column] - 2 * coef @ xy + coef @ xx @ coef
        self.coef = coef
        return coef, self.means[column] - self.means[:n] @ coef, rss

    def errors_at(self, alpha, target, coef, intercept, r2=1.0, rss=np.inf):
        """Return the errors of one fit. The exact coefficients are then in `self.coef`."""
        assert all(a <= value <= b for value, (a, b) in zip(coef, self._ends(), strict=True))
        self._start = _fractions(coef)
        found = np.array([*coef, intercept, r2, rss if rss < np.inf else 0.0])
        errors = self._errors(found, alpha, target)
        return errors if rss < np.inf else (*errors[:2], 0.0, 0.0)

    def objective(self, alpha, target, coef):
        """Return it, less a constant, in units of half the rss."""
        xy = self.products[: self.n, self.n + target]
        return (
            coef @ self._matrix(alpha) @ coef / 2
            - xy @ coef
            + Fraction(alpha) * self._l1 @ abs(coef)
        )

    def excess(self, alpha, target, coef):
        """Return the root of the objective's excess in two measures.

        The first is relative to y and the terms of `coef`, and the second to the cells in the terms
        of the exact coefficients.
        """
        coef, squares, n = _fractions(coef), self.products.diagonal(), self.n
        above = self.objective(alpha, target, coef) - self.objective(alpha, target, self.coef)
        sizes = squares[n + target] + coef**2 @ squares[:n], self.coef**2 @ self.uncentred[:n]
        return [_ratio(max(above, 0), size) for size in sizes]

    def is_unique(self, alpha, coef):
        """Return whether the columns that either answer uses are independent."""
        used = np.flatnonzero((self.coef != 0) | (coef != 0))
        return len(_reduce(self._matrix(alpha)[np.ix_(used, used)], len(used))) == len(used)
