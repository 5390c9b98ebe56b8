"""The direct solver: a Cholesky factor, its rank, and refinement until the tolerance is met."""
