"""The levels of fixed effects: singletons, cross-tabulations, and products with those."""
