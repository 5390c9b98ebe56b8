"""`fit` and `LinearFit`, with the loss and projections."""
