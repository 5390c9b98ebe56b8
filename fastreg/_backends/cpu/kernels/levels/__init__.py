"""The levels of fixed effects: their singletons, their cross-tabulations and products with those."""
